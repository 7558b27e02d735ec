//go:build linux

package serve_test

import (
	"bytes"
	"cmp"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/hotcell-sandbox/hotcell"
	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/api"
	"github.com/hotcell-sandbox/hotcell/internal/api/envd/proto/filesystem"
	"github.com/hotcell-sandbox/hotcell/internal/api/envd/proto/process"
	"github.com/hotcell-sandbox/hotcell/internal/store"
	"github.com/hotcell-sandbox/hotcell/test/harness"
)

// brokerFlags give a server the write "write", with a lease. Nothing listens where it goes.
func brokerFlags(t *testing.T, c *harness.Caller) []string {
	harness.Need(t, "curl")
	return []string{"--offer-operation=*", "--broker=" + c.Write("broker.toml", `
		secret.LEASED = {issue = ["echo", '{"value": "value", "id": "id"}'], revoke = ["true"]}
		operation.write = {method = "POST", url = "http://127.0.0.1:1", secret = "LEASED"}`)}
}

// makeRecords returns the ids of one each of the tenant's grants, leases and effects.
func (u *tenant) makeRecords() map[string]string {
	u.create(hotcell.Options{Operations: []string{"write"}}).run("curl -X POST $HOTCELL_BROKER/write")
	ids := map[string]string{}
	for _, kind := range []string{"grants", "leases", "effects"} {
		ids[kind] = reply{body: strings.Trim(u.call("GET /hotcell/v1/"+kind, "").body, "[]\n")}.field(u.t, "id")
	}
	return ids
}

// The routes are the server's own list, so a new one is tried without being added here.
func TestEveryRouteKeepsTenantsApart(t *testing.T) {
	c := once(t)
	s, owner := serve(t, c, append(brokerFlags(t, c), "--pool", "0", smallImage(t, c, ""))...)
	other, records := as(t, s, s.NewKey("other")), owner.makeRecords()
	run, err := owner.Run(t.Context(), hotcell.Run{Contract: contract.Contract{Command: []string{"sh", "-c", "echo private >f"}, Export: []string{"f"}}})
	harness.Must(t, err)
	left, err := owner.Artifacts(t.Context(), run.ID)
	harness.Must(t, err)

	for _, route := range api.Routes(nil, false) {
		b := owner.create(hotcell.Options{})
		secret := owner.call("POST /secrets", `{"name": "`+b.ID+`", "value": "private"}`).field(t, "secretID")
		id := b.ID
		if strings.Contains(route.Pattern, "/hotcell/") {
			id = run.ID
		}
		method, path, found := strings.Cut(route.Pattern, " ")
		if !found {
			method, path = "GET", method
		}
		template, build, volume := "base", "", owner.volume(b.ID).id
		if strings.Contains(path, "/templates") && !strings.Contains(path, "/hotcell/") || path == "/snapshots" || path == "/hotcell/v1/snapshots" {
			template = b.ID
			b.snapshot(hotcell.SnapshotOptions{Name: template, FilesOnly: true})
			build = owner.call("POST /v3/templates", `{"name": "`+template+`"}`).field(t, "buildID")
		}
		path = strings.NewReplacer("{id}", id, "{secret}", secret, "{sha256}", left[0].SHA256, "{name...}", template, "{name}", template,
			"{rest...}", "tags", "{build}", build, "{volume}", volume,
			"{grant}", records["grants"], "{lease}", records["leases"], "{effect}", records["effects"]).Replace(path)
		if records[strings.TrimPrefix(path, "/hotcell/v1/")] == "" {
			path += cmp.Or(map[string]string{"/hotcell/v1/audit": "?sandbox="}[path], "?sandbox_ids=") + b.ID
		}
		body := cmp.Or(map[string]string{
			"POST /hotcell/v1/runs": `{"command": ["true"]}`, "PUT /sandboxes/{id}/network": "{}",
			"POST /templates/tags": `{"target": "` + template + `", "tags": ["t"]}`, "DELETE /templates/tags": `{"name": "` + template + `", "tags": ["default"]}`,
			"POST /v2/templates/{name}/builds/{build}": `{"fromTemplate": "small"}`, "POST /hotcell/v1/effects/{effect}/resolve": `{"state": "failed"}`,
		}[route.Pattern], `{"timeout": 60, "name": "n", "value": "v"}`)

		t.Run(route.Pattern, func(t *testing.T) {
			for _, key := range []string{"", "e2b_" + strings.Repeat("0", 40), b.TrafficToken, b.headers()[5]} {
				request(t, method, s.URL+path, body, "X-API-Key", key).expect(t, 401, `"code":401`)
			}
			got := other.call(method+" "+path, body)
			own := owner.call(method+" "+path, body)
			named := strings.Contains(route.Pattern, "{") && !strings.Contains(path, "/base") || strings.HasSuffix(route.Pattern, "/tags")
			switch {
			case own.status >= 300 && own.status != 409:
				t.Errorf("the owner got %d %s", own.status, own.body)
			case named:
				got.expect(t, 404, `"code":404`)
			case slices.ContainsFunc([]string{b.ID, run.ID, secret, records["grants"], records["leases"], records["effects"]}, func(id string) bool { return strings.Contains(got.body, id) }):
				t.Errorf("another tenant was shown %s", got.body)
			}
		})
		_ = b.Kill(t.Context()) // one route has
	}
}

func TestEveryRouteOfASandboxNeedsItsToken(t *testing.T) {
	s, owner := serve(t, once(t))
	b, others := owner.create(hotcell.Options{}), as(t, s, s.NewKey("other")).create(hotcell.Options{})
	routes := []string{"GET /health", "GET /files?path=/etc/passwd", "POST /files?path=/tmp/f", "GET /files?path=/etc/passwd&signature=v1_AAAA"}
	for _, file := range []protoreflect.FileDescriptor{process.File_process_process_proto, filesystem.File_filesystem_filesystem_proto} {
		service := file.Services().Get(0)
		for i := range service.Methods().Len() {
			routes = append(routes, "POST /"+string(service.FullName())+"/"+string(service.Methods().Get(i).Name()))
		}
	}
	own := b.headers()
	for _, route := range routes {
		method, path, _ := strings.Cut(route, " ")
		for _, token := range []string{"", others.headers()[5], b.TrafficToken, owner.key} {
			request(t, method, s.URL+path, "{}", slices.Concat(own, []string{"X-Access-Token", token, "X-API-Key", owner.key})...).expect(t, 401, `"code":401`)
			request(t, method, s.URL+path, "{}", "Host", b.Host(49983), "X-Access-Token", token).expect(t, 401, `"code":401`)
		}
		if got := request(t, method, s.URL+path, "{}", own...); got.status == 401 || strings.Contains(got.body, "no route") {
			t.Errorf("%s gave its owner %v", route, got)
		}
	}
	request(t, "GET", s.URL+"/contexts", "", "Host", b.Host(49999)).expect(t, 403, "trafficAccessToken")

	// A watcher's id is of no use in another sandbox.
	watcher := request(t, "POST", s.URL+filesystem.FilesystemCreateWatcherProcedure, `{"path": "/tmp"}`, own...).body
	request(t, "POST", s.URL+filesystem.FilesystemGetWatcherEventsProcedure, watcher, others.headers()...).expect(t, 404, "not_found")
	b.expect("touch /tmp/watched", 0, "")
	eventually(t, "the event", func() bool {
		return strings.Contains(request(t, "POST", s.URL+filesystem.FilesystemGetWatcherEventsProcedure, watcher, own...).body, "watched")
	})
	request(t, "POST", s.URL+filesystem.FilesystemRemoveWatcherProcedure, watcher, own...).expect(t, 200, "{}")
	request(t, "POST", s.URL+filesystem.FilesystemGetWatcherEventsProcedure, watcher, own...).expect(t, 404, "not_found")
}

func TestKeys(t *testing.T) {
	c := once(t)
	c.State += " with a space"
	s, first := serve(t, c)
	harness.Contains(t, s.Stderr(), "sandboxes fit")
	second := as(t, s, s.NewKey("default"))
	b := first.create(hotcell.Options{})
	second.call("GET /sandboxes/"+b.ID, "").expect(t, 200, b.ID)
	second.call("POST /secrets", `{"name": "n", "value": "a value to keep"}`).expect(t, 201, `"name":"n"`)

	var keys []store.Key
	harness.Must(t, json.Unmarshal([]byte(c.Start(c.Command("key", "list", "--json"))().Stdout), &keys))
	c.Start(c.Command("key", "revoke", keys[0].ID))().Expect(t, 0, "")
	first.call("GET /sandboxes", "").expect(t, 401, "revoked")
	second.call("GET /sandboxes", "").expect(t, 200, b.ID)

	harness.Must(t, filepath.WalkDir(c.State, func(path string, entry fs.DirEntry, err error) error {
		content, _ := os.ReadFile(path) // a folder has none
		for _, secret := range []string{first.key[4:], second.key[4:], "a value to keep"} {
			if bytes.Contains(content, []byte(secret)) {
				t.Errorf("%s holds %q", path, secret)
			}
		}
		// A watched scratch has the modes that its sandbox sees, beneath folders that are private.
		inside := strings.Count(strings.TrimPrefix(path, c.State), "/scratch/") >= 2
		if info, _ := entry.Info(); info != nil && info.Mode()&0o077 != 0 && !inside {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
		return err
	}))
	harness.Contains(t, c.Start(c.Command("serve", "--listen", "127.0.0.1:0"))().Stderr, "another server is using")
	s.Stop()
	if again := c.Serve(); again.Key != "" {
		t.Error("a second start made a key")
	}
}

func TestOffLoopback(t *testing.T) {
	c := once(t)
	certificate, err := authority.Issue(time.Hour, "public.lab.test")
	harness.Must(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(certificate.PrivateKey)
	harness.Must(t, err)
	flags := []string{
		"--listen", "0.0.0.0:0", "--best-effort",
		"--tls-cert", c.Write("cert.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Leaf.Raw}))),
		"--tls-key", c.Write("key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))),
	}
	s, u := serve(t, c, flags...)
	harness.Contains(t, s.URL, "https://public.lab.test:")
	u.call("POST /v2/sandboxes", "").expect(t, 404, "--template base=IMAGE")
	u.call("POST /v2/sandboxes", `{"templateID": "host"}`).expect(t, 404, "no template")
	u.call("POST /hotcell/v1/runs", `{"image": "host", "command": ["true"]}`).expect(t, 403, "--offer-image")
	s.Stop()

	s = c.Serve(append(flags, "--offer-image", "host")...)
	b := as(t, s, u.key).create(hotcell.Options{})
	b.listen()
	request(t, http.MethodGet, s.URL, "", "Host", b.Host(8000)).expect(t, 403, "trafficAccessToken")
	seen := request(t, http.MethodGet, s.URL, "", slices.Concat(b.headers(),
		[]string{"E2b-Sandbox-Port", "8000", "E2B-Traffic-Access-Token", b.TrafficToken, "X-API-Key", u.key, "X-Other", "passed"})...).expect(t, 200, "passed")
	for _, credential := range []string{u.key, b.TrafficToken, b.headers()[5]} {
		if strings.Contains(seen.body, credential) {
			t.Errorf("the workload was sent a credential:\n%s", seen.body)
		}
	}
}

func TestOffLoopbackWeakerControlsNeedAccepting(t *testing.T) {
	harness.SameOnEveryKernel(t)
	each(t, func(t *testing.T, c *harness.Caller) {
		flags := []string{"--listen", "0.0.0.0:0", "--offer-image", "host"}
		if c.UID != 0 { // whose scratch is a watched folder
			harness.Contains(t, c.Start(c.Command(append([]string{"serve"}, flags...)...))().Expect(t, 125, "").Stderr, "--best-effort")
			return
		}
		_, u := serve(t, c, flags...)
		u.call("POST /v2/sandboxes", "").expect(t, 201, "sandboxID")
		u.call("POST /v2/sandboxes", `{"metadata": {"hotcell.tier": "process"}}`).expect(t, 422, "--best-effort")
		u.call("POST /hotcell/v1/runs", `{"command": ["true"], "tier": "process", "best-effort": true}`).expect(t, 403, "--best-effort")
	})
}
