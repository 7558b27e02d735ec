//go:build linux

package broker_test

import (
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/hotcell-sandbox/hotcell"
	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/test/harness"
)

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
	w.declare(w.Read("twice", "TOKEN", "uses = 2"))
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
	w.declare(w.Read("twice", "TOKEN", "uses = 100"))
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
	s, ctx := (&server{Server: w.Serve("--config=hotcell.toml", "--pool=1"), t: t}).as("acme"), t.Context()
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
	// Until one has come from the pool, which must hand on no operation and no subject.
	w.eventually("a pooled sandbox", func() bool {
		asked, subject := time.Now(), rand.Text()
		b, err := narrow.Create(ctx, hotcell.Options{Operations: []string{"read"}, Subject: subject})
		harness.Must(t, err)
		sandbox{b, t}.ask(read("read")).expect(t, "")
		harness.Equal(t, "its requests", w.Saw("/tenants/narrow/notes/n as "+subject), 1)
		harness.Equal(t, "a plain one's broker", narrow.create("").try("echo $HOTCELL_BROKER"), "\n")
		return w.Events("--sandbox", b.ID, "--kind=lifecycle")[0].Time.Before(asked)
	})
	bound, err := s.Create(ctx, hotcell.Options{Template: "bound"})
	harness.Must(t, err)
	sandbox{bound, t}.ask(write("write", "", "x")).expect(t, "")
	harness.Equal(t, "the template's writes", w.Saw("POST /tenants/acme/notes as fixed"), 1)

	w.Caller.Write("broker.toml", w.Read("read", "TOKEN", ""))
	harness.Must(t, s.Cmd.Process.Signal(syscall.SIGHUP))
	w.eventually("the refusal", func() bool { return strings.Contains(s.Stderr(), "the operation write is not declared") })
}

func TestContainmentEndsEveryGrant(t *testing.T) {
	w := once(t)
	w.declare(leased("", "") + w.Read("lent", "LEASED", ""))
	w.serve().create("", "lent").ask(read("lent")).expect(t, "")
	w.exits(0, "contain --reason a-test")
	w.eventually("the revocation", func() bool { return len(list[hotcell.Lease](w, "lease", "--state=revoked")) == 1 })
	only(w, "grant", "closed")
	w.exits(0, "contain --lift")
}
