//go:build linux

package serve_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/hotcell-sandbox/hotcell"
	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/api"
	"github.com/hotcell-sandbox/hotcell/internal/api/operator"
	"github.com/hotcell-sandbox/hotcell/test/harness"
)

// reload has the server read a new config, and waits until it has said something of it.
func reload(t *testing.T, c *harness.Caller, s *harness.Server, config string) (said string) {
	t.Helper()
	before := s.Stderr()
	c.Write("c.toml", config)
	harness.Must(t, s.Cmd.Process.Signal(syscall.SIGHUP))
	eventually(t, "the reload", func() bool {
		said = s.Stderr()[len(before):]
		return strings.Contains(said, "reloaded") || strings.Contains(said, "stays in force")
	})
	return said
}

func TestTheOperatorsRoutesAndTheTenantsAreApart(t *testing.T) {
	c := once(t)
	s, u := serve(t, c)
	boss := as(t, s, s.NewOperatorKey())
	for _, route := range operator.Routes(nil) {
		pattern := strings.Replace(route.Pattern, "{name}", "default", 1)
		u.call(pattern, `{"name": "new"}`).expect(t, 403, "operator's key")
		(&tenant{t: t, url: s.URL}).call(pattern, `{"name": "new"}`).expect(t, 401, "X-API-Key")
	}
	for _, route := range api.Routes(nil, false) {
		if strings.Contains(route.Pattern, " ") {
			boss.call(route.Pattern, "").expect(t, 403, "a tenant's")
		}
	}
	boss.call("GET /hotcell/v1/operator/audit?tenant=default&kind=refusal", "").expect(t, 200, `"seq":`).expect(t, 200, "GET /metrics")
	boss.call("POST /hotcell/v1/tenants", `{"name": "default"}`).expect(t, 409, "exists")
	boss.call("POST /hotcell/v1/tenants", `{"name": "../x"}`).expect(t, 400, "cannot name")
	boss.call("POST /hotcell/v1/tenants", `{"name": "x", "quota": 1}`).expect(t, 400, "config")
	boss.call("DELETE /hotcell/v1/tenants/local", "").expect(t, 404, "no tenant")
}

// stall sends a request but for the end of its body. finish sends that, and waits for the reply.
func stall(t *testing.T, s *harness.Server, route string, headers ...string) (finish func()) {
	t.Helper()
	method, path, _ := strings.Cut(route, " ")
	body, sender := io.Pipe()
	r, err := http.NewRequestWithContext(t.Context(), method, s.URL+path, body)
	harness.Must(t, err)
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	var replied sync.WaitGroup
	replied.Go(func() {
		if response, err := http.DefaultTransport.RoundTrip(r); err == nil {
			_ = response.Body.Close()
		}
	})
	_, err = io.WriteString(sender, `{"command": ["true"]`)
	harness.Must(t, err)
	return func() {
		_, _ = io.WriteString(sender, "}") // the server may have hung up
		_ = sender.Close()
		replied.Wait()
	}
}

func TestErasingATenant(t *testing.T) {
	c := once(t)
	s, stays := serve(t, c)
	boss := as(t, s, s.NewOperatorKey())
	join := func() *tenant {
		return as(t, s, boss.call("POST /hotcell/v1/tenants", `{"name": "gone"}`).expect(t, 201, "e2b_").field(t, "key"))
	}
	work := func(u *tenant, mark string) (*sandbox, *hotcell.Receipt) {
		u.call("POST /secrets", `{"name": "`+mark+`", "value": "v"}`).expect(t, 201, mark)
		u.call("GET /"+mark, "").expect(t, 404, mark)
		r, err := u.Run(hotcell.WithRunID(t.Context(), mark), hotcell.Run{Contract: contract.Contract{Command: []string{"sh", "-c", "echo " + mark + " >f"}, Export: []string{"f"}}})
		harness.Must(t, err)
		b := u.create(hotcell.Options{})
		b.expect(": "+mark, 0, "")
		b.spin()
		return b, r
	}
	u := join()
	doomed, _ := work(u, "erased-canary")
	kept, receipt := work(stays, "kept-canary")
	anchor := c.CheckLog().Head
	slow := []func(){
		stall(t, s, "POST /hotcell/v1/runs", "X-API-Key", u.key, "Hotcell-Run-Id", "slow-canary"),
		stall(t, s, "POST /files?path=slow-canary", append(doomed.headers(), "Content-Type", "application/octet-stream")...),
	}
	eventually(t, "the upload to begin", func() bool { _, exit := doomed.run("ls slow-canary"); return exit.Code == 0 })

	boss.call("DELETE /hotcell/v1/tenants/gone", "").expect(t, 204, "")
	u.call("GET /sandboxes", "").expect(t, 401, "unknown")
	harness.Equal(t, "what is left of it", fmt.Sprint(len(c.Running(doomed.ID)), holders(t, c, "erased-canary"), holders(t, c, doomed.ID), c.Events("--tenant", "gone")), "0 [] [] []")
	if report := c.CheckLog("--anchor", anchor); report.Erased == 0 || strings.Contains(boss.call("GET /metrics", "").body, `"gone"`) {
		t.Errorf("got %+v, or its metrics are left", report)
	}
	kept.expect("true", 0, "")
	left, err := stays.Artifacts(t.Context(), receipt.ID)
	harness.Equal(t, "another's artifacts", fmt.Sprint(len(left), err), "1 <nil>")
	harness.Contains(t, c.Do("receipt", "verify", c.Write("kept.json", stays.call("GET /hotcell/v1/runs/"+receipt.ID+"/receipt", "").body)).Stdout, "valid: ")

	// What the first of the name still has under way is not the second's.
	u = join()
	for _, finish := range slow {
		finish()
	}
	u.call("GET /hotcell/v1/audit?kind=command,file,refusal", "").expect(t, 200, "[]")
	u.create(hotcell.Options{}).expect("true", 0, "")
	c.CheckLog()
}

func TestCeilings(t *testing.T) {
	c := once(t)
	s, free := serve(t, c, "--config", c.Write("c.toml", `
internet = true
best-effort = true
offer-host = ["10.1.2.3"]
resolve."db.lab.test" = "10.1.2.3"
template.plain = "host"
template.wide = "wide.toml"

[tenant."small-*"]
min-tier = "container"
network = ["public.lab.test"]
limits = { memory = "256MiB", timeout = "1h" }

[tenant.small-named]
images = ["plain"]

[tenant.small-open]
network = ["preset:internet"]
`), "--template", "wide="+c.Write("wide.toml", "[[network.allow]]\nhost = 'other.lab.test'"))
	u, named, open := as(t, s, s.NewKey("small-1")), as(t, s, s.NewKey("small-named")), as(t, s, s.NewKey("small-open"))
	const reach = "for host in public other db; do curl -sf $host.lab.test || printf no; done"
	free.create(hotcell.Options{Allow: []string{"db.lab.test"}}).expect(reach, 0, "hellohellohello")
	open.create(hotcell.Options{}).expect(reach, 0, "hellohellono")
	b := u.create(hotcell.Options{Allow: []string{"public.lab.test"}})
	b.expect(reach, 0, "hellonono")
	u.call("GET /sandboxes/"+b.ID, "").expect(t, 200, `"memoryMB":256`)
	for _, host := range []string{"other.lab.test", "*.lab.test", "0.0.0.0/0", "10.1.2.3", "203.0.113.10"} {
		u.call("PUT /sandboxes/"+b.ID+"/network", `{"allowOut": ["`+host+`"]}`).expect(t, 403, "policy")
		u.call("POST /v2/sandboxes", `{"network": {"allowOut": ["`+host+`"]}}`).expect(t, 403, "policy")
	}
	for _, host := range []string{"db.lab.test", "*.lab.test", "10.1.2.3"} {
		open.call("POST /v2/sandboxes", `{"network": {"allowOut": ["`+host+`"]}}`).expect(t, 403, "policy")
	}
	u.call("POST /v2/sandboxes", `{"metadata": {"hotcell.tier": "process"}}`).expect(t, 403, "min-tier")
	u.call("POST /v2/sandboxes", `{"templateID": "wide"}`).expect(t, 403, "other.lab.test")
	for more, why := range map[string]string{
		`"tier": "process"`: "min-tier", `"limits": {"memory": "257m"}`: "up to 256MiB", `"limits": {"timeout": "none"}`: "up to 1h",
		`"network": {"allow": [{"host": "preset:internet"}]}`: "preset:internet",
	} {
		u.call("POST /hotcell/v1/runs", `{"command": ["true"], `+more+`}`).expect(t, 403, why)
		free.call("POST /hotcell/v1/runs", `{"command": ["true"], `+more+`}`).expect(t, 200, `"exit_code":0`)
	}
	named.call("POST /v2/sandboxes", "").expect(t, 403, "plain")
	named.call("POST /v2/sandboxes", `{"templateID": "nothing"}`).expect(t, 404, `choose from [\"plain\"]`)
	named.call("GET /templates/aliases/wide", "").expect(t, 403, "plain")
	named.call("POST /hotcell/v1/runs", `{"command": ["true"]}`).expect(t, 403, "plain")
	named.call("POST /hotcell/v1/runs", `{"command": ["true"], "image": "plain"}`).expect(t, 200, `"memory":"256MiB"`)
}

func TestQuotas(t *testing.T) {
	c := once(t)
	s, free := serve(t, c, "--best-effort", "--pool", "0", "--config", c.Write("c.toml", fmt.Sprintf(`
admission.wait = "100ms"
tenant.sandboxes.quota.sandboxes = 2
tenant.memory.quota.memory = "5GiB"
tenant.cpus.quota.cpus = %d.5
tenant.many-cpus.quota.cpus = %d
tenant.disk.quota.disk = "25GiB"
tenant.creates.quota.create-rate = 0.01
`, 2*min(2, runtime.NumCPU()), 2*runtime.NumCPU())))
	for _, name := range []string{"sandboxes", "memory", "cpus", "disk"} {
		u := as(t, s, s.NewKey(name))
		b := u.create(hotcell.Options{})
		u.create(hotcell.Options{})
		u.call("POST /v2/sandboxes", "").expect(t, 429, "quota").expect(t, 429, name)
		u.call("POST /hotcell/v1/runs", `{"command": ["true"], "limits": {"disk": "6g"}}`).expect(t, 429, name)
		harness.Must(t, errors.Join(free.create(hotcell.Options{}).Kill(t.Context()), b.Kill(t.Context())))
		u.create(hotcell.Options{})
	}
	u := as(t, s, s.NewKey("creates"))
	u.create(hotcell.Options{})
	u.call("POST /v2/sandboxes", "").expect(t, 429, "creates a second")

	// A run with no limit of its own counts as the host's processors, and not as all of a larger quota.
	u = as(t, s, s.NewKey("many-cpus"))
	u.create(hotcell.Options{})
	u.call("POST /hotcell/v1/runs", `{"command": ["true"]}`).expect(t, 200, `"exit_code":0`)
}

func TestTheQuotaOfStorage(t *testing.T) {
	c := once(t)
	s, u := serve(t, c, "--config", c.Write("c.toml", `tenant."*".quota.storage = "12KiB"`))
	export := func(u *tenant, script, retention string) reply {
		return u.call("POST /hotcell/v1/runs", fmt.Sprintf(`{"command": ["sh", "-c", %q], "export": ["*"], "retention": %q}`, script, retention))
	}
	export(u, "head -c 8191 /dev/urandom >f", "1h").expect(t, 200, `"exit_code":0`)
	export(u, "touch a b", "1h").expect(t, 200, `"exit_code":125`).expect(t, 200, "quota of storage")
	export(u, "touch a", "1h").expect(t, 200, `"exit_code":0`)
	export(u, "touch a", "1h").expect(t, 403, "quota of storage")
	u.call("POST /hotcell/v1/runs", `{"command": ["true"]}`).expect(t, 200, `"exit_code":0`)

	// Room that expiry has freed is free on the disk too.
	harness.LocalFiles(t)
	u = as(t, s, s.NewKey("brief"))
	export(u, "yes can''ary | head -c 12287 >f", "1s").expect(t, 200, `"exit_code":0`)
	harness.Equal(t, "the files with the first export", len(holders(t, c, "canary")), 1)
	// Not while a manifest that it cannot read keeps the server from removing any.
	newer := filepath.Join(c.State, "artifacts/v1/tenants/brief/runs/newer.json")
	harness.Must(t, os.WriteFile(newer, []byte(`{"version": 1000}`), 0o600))
	eventually(t, "a recount", func() bool {
		export(u, "touch a", "1s").expect(t, 403, "quota of storage")
		return strings.Contains(s.Stderr(), "cannot remove the artifacts")
	})
	harness.Must(t, os.Remove(newer))
	eventually(t, "room", func() bool { return export(u, "touch a", "1s").status == 200 })
	harness.Equal(t, "the files with the first export", len(holders(t, c, "canary")), 0)
}

func TestWaitingEscapesNoReload(t *testing.T) {
	c := once(t)
	s, u := serve(t, c, "--best-effort", "--config", c.Write("c.toml", "tenant.default.quota.sandboxes = 1"))
	held, boss := u.create(hotcell.Options{}), as(t, s, s.NewOperatorKey())
	var waiting sync.WaitGroup
	waiting.Go(func() {
		u.call("POST /v2/sandboxes", `{"network": {"allowOut": ["public.lab.test"]}}`).expect(t, 403, "policy")
	})
	waiting.Go(func() {
		u.call("POST /hotcell/v1/runs", `{"command": ["true"], "limits": {"memory": "256m"}, "tier": "process"}`).expect(t, 403, "min-tier")
	})
	waiting.Go(func() { u.call("POST /hotcell/v1/runs", `{"command": ["true"]}`).expect(t, 200, `"memory":"1GiB"`) })
	eventually(t, "all to wait", func() bool {
		return strings.Contains(boss.call("GET /metrics", "").body, `hotcell_queued_sandboxes{tenant="default"} 3`)
	})
	reload(t, c, s, "[tenant.default]\nquota = { sandboxes = 1, memory = '1GiB' }\nnetwork = []\nmin-tier = 'container'")
	harness.Must(t, held.Kill(t.Context()))
	waiting.Wait()
}

func TestABurstWaits(t *testing.T) {
	c := once(t)
	s, u := serve(t, c, "--max-sandboxes", "8", "--config", c.Write("c.toml", `admission.wait = "2m"`), "--template", "base="+c.Write("t.toml", "limits.disk = '64m'"), "--best-effort")
	var burst sync.WaitGroup
	for range harness.Many(500) {
		burst.Go(func() {
			b, err := u.Create(t.Context(), hotcell.Options{})
			if err == nil {
				err = b.Kill(t.Context())
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	burst.Wait()

	// Past the bound, and by the host's memory.
	reload(t, c, s, "[admission]\nqueue = 1\nwait = '2m'\nmemory-overcommit = "+fmt.Sprint(2.5*(2<<30)/hostMemory(t, s)))
	held := []*sandbox{u.create(hotcell.Options{}), u.create(hotcell.Options{})}
	burst.Go(func() { u.call("POST /v2/sandboxes", "").expect(t, 201, "sandboxID") })
	boss := as(t, s, s.NewOperatorKey())
	eventually(t, "one to wait", func() bool {
		return strings.Contains(boss.call("GET /metrics", "").body, `hotcell_queued_sandboxes{tenant="default"} 1`)
	})
	refused := u.call("POST /v2/sandboxes", "").expect(t, http.StatusTooManyRequests, "queue is full").expect(t, 429, "of memory")
	harness.Equal(t, "Retry-After", refused.header.Get("Retry-After"), "1")
	harness.Must(t, held[0].Kill(t.Context()))
	burst.Wait()
}

func hostMemory(t *testing.T, s *harness.Server) (bytes float64) {
	_, line, _ := strings.Cut(as(t, s, s.NewOperatorKey()).call("GET /metrics", "").body, "\nhotcell_capacity_memory_bytes ")
	_, err := fmt.Sscan(line, &bytes)
	harness.Must(t, err)
	return bytes
}

func TestReload(t *testing.T) {
	c := once(t)
	const tight = "admission.wait = 0\n[tenant.default.quota]\nsandboxes = 1\n"
	s, u := serve(t, c, "--best-effort", "--config", c.Write("c.toml", tight))
	b := u.create(hotcell.Options{})
	for config, why := range map[string]string{
		"pool = 1\n\n[tenant.default.quota]\nsandboxs = 5": "line 4: unknown key", "\nlog.format = 'json'": "line 2: log.format: it changes only at a start", "[admission": "line 1",
	} {
		harness.Contains(t, reload(t, c, s, config), "stays in force", why)
		u.call("POST /v2/sandboxes", "").expect(t, 429, "quota")
	}
	checked := c.Do("config", "check", c.Write("bad.toml", "\n[tenant.a]\nmin-tier = 'strong'"))
	harness.Contains(t, fmt.Sprint(checked.Code, checked.Stderr), "125", "bad.toml: line 3")

	// A pool of the old template is of no more use.
	reload(t, c, s, "")
	harness.Must(t, u.create(hotcell.Options{}).Kill(t.Context()))
	eventually(t, "the pool", func() bool { return len(built(c)) > 1 })
	c.Write("t.toml", "env.NEW = 'yes'")
	reload(t, c, s, "template.base = 't.toml'")
	u.create(hotcell.Options{}).expect("echo $NEW", 0, "yes\n")

	harness.Contains(t, reload(t, c, s, "admission.min-free-disk = '4000TiB'\ntenant.nobody.quota.cpus = 1"), "tenant=nobody")
	request(t, "GET", s.URL+"/health", "").expect(t, 503, "disk")
	u.call("POST /v2/sandboxes", "").expect(t, 503, "disk")
	u.call("POST /hotcell/v1/runs", `{"command": ["true"]}`).expect(t, 503, "disk")
	b.expect("true", 0, "")
	reload(t, c, s, "")
	request(t, "GET", s.URL+"/health", "").expect(t, 200, "ok")
	harness.Contains(t, harness.Story(c.Events("--kind", "host")), "host config-rejected, host config-reloaded")
}

// How much the other is slowed is the benchmark's to say.
func TestFloodsFailNoOtherTenant(t *testing.T) {
	harness.SameOnEveryKernel(t)
	if os.Geteuid() != 0 {
		harness.Missing(t, "root, for cgroups that bound the floods")
	}
	c := harness.New(t) // not in parallel, since it takes the whole machine
	s, quiet := serve(t, c, "--config", c.Write("c.toml", harness.NoisyPolicy))
	b := quiet.create(hotcell.Options{})
	stop, err := harness.Flood(as(t, s, s.NewKey("noisy")).Client)
	harness.Must(t, err)
	for began := time.Now(); time.Since(began) < 3*time.Second; {
		b.expect("echo served", 0, "served\n")
		fresh := quiet.create(hotcell.Options{})
		fresh.expect("true", 0, "")
		harness.Must(t, fresh.Kill(t.Context()))
	}
	for flood, rounds := range stop() {
		if rounds == 0 {
			t.Errorf("the flood of %s never reached its limit", flood)
		}
	}
}
