//go:build linux

package broker_test

import (
	"bufio"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/hotcell-sandbox/hotcell"
	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
	"github.com/hotcell-sandbox/hotcell/test/harness"
)

const (
	web       = "https://public.lab.test"
	useSecret = `curl -sS -H "Authorization: $TOKEN" ` + web
)

func digest(value string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(value))) }

func TestAnOperationNeedsNoNetworkAndGivesNone(t *testing.T) {
	t.Parallel()
	harness.EachTier(t, func(t *testing.T, c *harness.Caller) {
		t.Parallel()
		w := newWorld(t, c)
		script := strings.Join([]string{
			"curl -sS $HOTCELL_BROKER/", read("read"), read("write"), call("read", "", `{"note": "../n"}`), call("read", "", `{"note": "a", "note": "b"}`),
			"curl -sS $HOTCELL_BROKER/read", "head -c 300000 /dev/zero | curl -sS --data-binary @- $HOTCELL_BROKER/read",
			"! curl -s " + w.URL + "/direct && ! curl -sk " + web + " && ! curl -s http://203.0.113.10 && ! curl -s http://198.19.0.1:81 && ! env | grep -i token",
		}, "\n")
		r := w.Sh(script, flags("read")...)
		all := replies(t, r.Stdout)
		harness.Equal(t, "the exit code and the replies", fmt.Sprint(r.Code, len(all)), "0 7")
		harness.Contains(t, string(all[0].Result), `[{"name":"read","write":false,"arguments":{"additionalProperties":false`)
		harness.Contains(t, string(all[1].expect(t, "").Result), `"echo":"Bearer `+strings.Repeat("*", len(token))+`"`, `"tenant":"local"`)
		for i, part := range []string{"no grant of the operation", "goes in a path", "appears twice", "POST $HOTCELL_BROKER/NAME", "over 256 KiB"} {
			all[i+2].expect(t, part)
		}
		harness.Equal(t, "the provider's requests", w.Saw(""), 1)
		g := r.Receipt.Grants[0]
		harness.Equal(t, "the grant", fmt.Sprintln(g.Name, g.State, g.Subject, g.Audience, g.Uses, g.MaxUses, len(g.ContractSHA256)), "read closed ann "+w.URL+" 1 1000 64\n")
		harness.Equal(t, "the log", w.story("grant"), "issued, used, "+strings.Repeat("denied, ", 4))

		w.Sh(`test -z "$HOTCELL_BROKER" && ! curl -s -m 5 http://198.19.0.1/`, "--broker=broker.toml").Expect(t, 0, "")
	})
}

func TestJavaScriptOnWASM(t *testing.T) {
	w := once(t)
	w.InstallQuickJS()
	w.Tier = contract.WASM
	code := `for (const r of [hotcell.call(), hotcell.call("write", {text: "é"}, "k"), hotcell.call("write", {text: "è"}, "k"), hotcell.call("read"), hotcell.call("write", {text: "a"}, null), hotcell.call("write", {text: "b"}, null)]) console.log(JSON.stringify(r))`
	all := replies(t, w.Run(append(flags("write"), "--", "qjs", "-e", code)...).Stdout)
	for i, part := range []string{"", "", "other arguments", "no grant", "", ""} {
		all[i].expect(t, part)
	}
	harness.Equal(t, "the writes", w.Count("é"), 1)
	replies(t, w.Run("--", "qjs", "-e", code).Stdout)[1].expect(t, "has no operations")

	w.Decide(commitAndSayNothing)
	r := w.Run(append(flags("write"), "--timeout=3s", "--", "qjs", "-e", `hotcell.call("write", {text: "stuck"})`)...).Expect(t, 124, "")
	harness.Equal(t, "the effect", r.Receipt.Effects[0].State, receipt.Unknown)
}

func TestWhatARunRefuses(t *testing.T) {
	w := once(t)
	w.Caller.Write("typo.toml", "[operation.a]\nurl = 'https://a.test'\ntimeot = 5\n")
	for line, part := range map[string]string{
		"--operation read": "pass --broker FILE",
		"--broker broker.toml --operation reed --subject a":        "[blind read remove write]",
		"--broker broker.toml --operation read":                    "name the subject",
		"--broker typo.toml":                                       `typo.toml: line 3: unknown key "operation.a.timeot"; the keys there are`,
		"--broker broker.toml --operation read --grant-uses red=1": "bounds nothing",
	} {
		w.exits(125, "run "+line+" true", part)
	}
	w.Env = append(w.Env, "TOKEN=")
	w.exits(125, "run "+strings.Join(flags("read"), " ")+" true", "secret TOKEN")
	harness.Equal(t, "the grants that are active", len(list[hotcell.Grant](w, "grant", "--state=active")), 0)
}

func TestAContractOnlyLowersAGrant(t *testing.T) {
	w := once(t)
	w.declare(w.Provider.Read("twice", "TOKEN", "uses = 2"))
	script := strings.Join([]string{read("twice"), read("twice"), read("twice"), write("write", "", "a"), write("write", "", "a"), write("write", "", "b"), read("read")}, "\n")
	r := w.Sh(script, append(flags("twice", "write", "read"), "--grant-uses=twice=none", "--grant-uses=write=1", "--grant-lifetime=read=1ms")...)
	all := replies(t, r.Stdout)
	for i, part := range []string{"", "", "no uses left, of 2", "", "", "no uses left, of 1", "has expired"} {
		all[i].expect(t, part)
	}
	harness.Equal(t, "the provider's requests", w.Saw(""), 3)
	harness.Equal(t, "the state of the first", r.Receipt.Grants[0].State, receipt.Expired)
	harness.Equal(t, "the records of its expiry", strings.Count(w.story("grant"), "expired"), 1)
}

func TestASecretHasAGrant(t *testing.T) {
	w := once(t)
	const flag = "--secret=TOKEN@public.lab.test"
	r := w.Sh(strings.Repeat(useSecret+"/digest; ", 2)+"curl -s "+web, flag, "--grant-uses=TOKEN=1")
	harness.Contains(t, r.Stdout, digest(token), "no uses left, of 1\nhello")
	harness.Equal(t, "the grant's audience", r.Receipt.Grants[0].Audience, "public.lab.test")
	harness.Contains(t, w.Sh(useSecret+"/digest", flag, "--grant-lifetime=TOKEN=1ms").Stdout, "has expired")

	cmd := w.Command("run", flag, "--", "sh", "-c", "echo $TOKEN; "+useSecret+"/stream -N; echo cut; "+useSecret+"/digest")
	out, in := io.Pipe()
	cmd.Stdout = in
	wait, lines := w.Start(cmd), bufio.NewReader(out)
	placeholder, _ := lines.ReadString('\n')
	_, _ = lines.ReadString('\n') // the stream has begun
	rest := make(chan string)
	go func() { all, _ := io.ReadAll(lines); rest <- string(all) }()

	placeholder = strings.TrimSpace(placeholder)
	harness.Contains(t, w.Sh("TOKEN="+placeholder+"; "+useSecret+"/digest", flag).Stdout, digest(placeholder))
	w.exits(0, "grant revoke "+list[hotcell.Grant](w, "grant", "--state=active")[0].ID, "revoked")
	r = wait()
	harness.Must(t, in.Close())
	harness.Contains(t, <-rest, "cut\n", "the grant of TOKEN has been revoked")
	harness.Contains(t, r.Stderr, "broken off at the end of the grant")
}

func (s *server) request(route, body, key string) (int, string) {
	s.t.Helper()
	method, path, _ := strings.Cut(route, " ")
	r, err := http.NewRequestWithContext(s.t.Context(), method, s.URL+path, strings.NewReader(body))
	harness.Must(s.t, err)
	r.Header.Set("X-API-Key", key)
	reply, err := http.DefaultClient.Do(r)
	harness.Must(s.t, err)
	defer reply.Body.Close()
	text, _ := io.ReadAll(reply.Body)
	return reply.StatusCode, string(text)
}

func TestAStoredSecretHasAGrant(t *testing.T) {
	w := once(t)
	s := w.serve()
	b, key := s.create(""), s.NewKey("acme")
	s.request("POST /secrets", `{"name": "api", "value": "a stored value"}`, key)
	rules := func(more string) {
		status, text := s.request("PUT /sandboxes/"+b.ID+"/network", `{"allowOut": ["*.lab.test"], "rules": {`+more+
			`"public.lab.test": [{"transform": {"headers": {"Authorization": "${e2b.secrets.API}"}}}]}}`, key)
		harness.Equal(t, text, status, http.StatusNoContent)
	}
	rules("")
	harness.Contains(t, b.try("curl -s "+web+"/digest"), digest("a stored value"))
	_, err := s.Revoke(t.Context(), s.grant(b, "e2b.secrets.api").ID)
	harness.Must(t, err)
	rules(`"other.lab.test": [{"transform": {"headers": {"Authorization": "${e2b.secrets.api}"}}}],`)
	harness.Contains(t, b.try("curl -s "+web+"/digest"), "has been revoked")
}

func TestAPauseRenewsNoGrant(t *testing.T) {
	w := once(t)
	w.declare(w.Provider.Read("twice", "TOKEN", "uses = 2"))
	w.Caller.Write("base.toml", "operation = ['twice']")
	s, ctx := w.serve("--template=base=base.toml"), t.Context()
	b := s.create("", "read", "blind")
	b.ask(read("twice")).expect(t, "")
	first, was := b.ask(write("blind", "", "x")).expect(t, ""), s.grant(b, "twice")
	harness.Must(t, b.Pause(ctx))
	_, err := s.Revoke(ctx, s.grant(b, "read").ID)
	harness.Must(t, err)
	s.crash()

	w.Caller.Write("base.toml", "operation = ['twice']\nenv.CHANGED = 'yes'")
	w.declare(w.Provider.Read("twice", "TOKEN", "uses = 100"))
	s = w.serve("--template=base=base.toml")
	b.Sandbox, err = s.Connect(ctx, b.ID, 0)
	harness.Must(t, err)
	b.ask(read("read")).expect(t, "has been revoked")
	b.ask(read("twice")).expect(t, "")
	b.ask(read("twice")).expect(t, "no uses left, of 2")
	harness.Equal(t, "the same write's effect", b.ask(write("blind", "", "x")).Effect, first.Effect)
	now := s.grant(b, "twice")
	harness.Equal(t, "whether it has its expiry, and its hash", fmt.Sprint(now.Expires.Equal(was.Expires), now.ContractSHA256 == was.ContractSHA256), "true false")

	forks, _, err := b.Fork(ctx, 1, 0)
	harness.Must(t, err)
	twin := sandbox{forks[0], t}
	twin.ask(read("twice")).expect(t, "")
	if own := s.grant(twin, "twice"); own.ID == now.ID || own.Uses != 1 || s.grant(b, "twice").Uses != 2 {
		t.Errorf("the fork has %+v", own)
	}
}

func TestAResumeKeepsItsSubject(t *testing.T) {
	w := once(t)
	w.Caller.Write("base.toml", "operation = ['read']\nsubject = 'ann'")
	s := w.serve("--template=base=base.toml")
	b, err := s.Create(t.Context(), hotcell.Options{})
	harness.Must(t, err)
	harness.Must(t, b.Pause(t.Context()))
	s.crash()
	w.Caller.Write("base.toml", "operation = ['read']\nsubject = 'bob'")
	_, err = w.serve("--template=base=base.toml").Connect(t.Context(), b.ID, 0)
	harness.Contains(t, fmt.Sprint(err), "now has another subject")
}

func TestATenantIsNotToldASecretsSource(t *testing.T) {
	w := once(t)
	w.declare("[secret.TOKEN]\nfile = 'a-private-path'")
	s := w.serve()
	_, err := s.Create(t.Context(), hotcell.Options{Operations: []string{"read"}, Subject: "ann"})
	harness.Equal(t, "the refusal", fmt.Sprint(err), "the server cannot load the secret TOKEN: its log tells the operator why")
	harness.Contains(t, s.Stderr(), "a-private-path")
}

func TestAServerGivesOnlyWhatIsOffered(t *testing.T) {
	w := once(t)
	w.Caller.Write("bound.toml", "operation = ['write']\nsubject = 'fixed'")
	w.Caller.Write("hotcell.toml", "broker = 'broker.toml'\noffer-operation = ['re*']\ntemplate.bound = 'bound.toml'\n[tenant.narrow]\noperations = ['read']")
	s, ctx := (&server{Server: w.Serve("--config=hotcell.toml"), t: t}).as("acme"), t.Context()
	narrow := s.as("narrow")
	for _, c := range []struct {
		by   *server
		o    hotcell.Options
		part string
	}{
		{s, hotcell.Options{Operations: []string{"write"}, Subject: "a"}, "does not offer the operation write"},
		{s, hotcell.Options{Operations: []string{"return"}, Subject: "a"}, "does not offer the operation return"},
		{s, hotcell.Options{Operations: []string{"read"}}, "hotcell.subject"},
		{s, hotcell.Options{Operations: []string{"read"}, Subject: "a\r\nX-Subject: b"}, "printable"},
		{s, hotcell.Options{Template: "bound", Subject: "a"}, "subject of its own"},
		{narrow, hotcell.Options{Template: "bound"}, "policy does not allow the operation write"},
		{narrow, hotcell.Options{Operations: []string{"remove"}, Subject: "a"}, "policy does not allow"},
	} {
		_, err := c.by.Create(ctx, c.o)
		harness.Contains(t, fmt.Sprint(err), c.part)
		if c.o.Template == "" && c.o.Subject != "" {
			_, err = c.by.Run(ctx, hotcell.Run{Contract: contract.Contract{Command: []string{"true"}, Operation: c.o.Operations, Subject: c.o.Subject}})
			harness.Contains(t, fmt.Sprint(err), c.part)
		}
	}
	// The later ones come from the pool, which must hand on no operation and no subject.
	for i := range 4 {
		b, err := narrow.Create(ctx, hotcell.Options{Operations: []string{"read"}, Subject: fmt.Sprint("user-", i)})
		harness.Must(t, err)
		sandbox{b, t}.ask(read("read")).expect(t, "")
		harness.Equal(t, "its requests", w.Saw(fmt.Sprint("/tenants/narrow/notes/n as user-", i)), 1)
		harness.Equal(t, "a plain one's broker", narrow.create("").try("echo $HOTCELL_BROKER"), "\n")
		time.Sleep(100 * time.Millisecond)
	}
	bound, err := s.Create(ctx, hotcell.Options{Template: "bound"})
	harness.Must(t, err)
	sandbox{bound, t}.ask(write("write", "", "x")).expect(t, "")
	harness.Equal(t, "the template's writes", w.Saw("POST /tenants/acme/notes as fixed"), 1)

	w.Caller.Write("broker.toml", w.Provider.Read("read", "TOKEN", ""))
	harness.Must(t, s.Cmd.Process.Signal(syscall.SIGHUP))
	w.eventually("the refusal", func() bool { return strings.Contains(s.Stderr(), "the operation write is not declared") })
}

func TestContainmentEndsEveryGrant(t *testing.T) {
	w := once(t)
	w.declare(leased("", "") + w.Provider.Read("lent", "LEASED", ""))
	w.serve().create("", "lent").ask(read("lent")).expect(t, "")
	w.exits(0, "contain --reason a-test")
	w.eventually("the revocation", func() bool { return len(list[hotcell.Lease](w, "lease", "--state=revoked")) == 1 })
	only(w, "grant", "closed")
	w.exits(0, "contain --lift")
}
