//go:build linux

// Package broker_test tests operations, grants, leases and effects through the built binary. It runs
// in a [netlab], against a [provider] that repeats every write that it is sent.
package broker_test

import (
	"bytes"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/hotcell-sandbox/hotcell"
	"github.com/hotcell-sandbox/hotcell/internal/verify/provider"
	"github.com/hotcell-sandbox/hotcell/test/harness"
	"github.com/hotcell-sandbox/hotcell/test/netlab"
)

// authority signs the lab's certificates.
var authority *netlab.Authority

func TestMain(m *testing.M) {
	// These wait a good deal. A flag on the command line is parsed later, and wins.
	_ = flag.Set("test.parallel", fmt.Sprint(3*runtime.NumCPU()))
	err := harness.MainInLab(m, func(dir string) (err error) {
		authority, err = netlab.StartWeb(dir)
		return err
	})
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

const (
	token = "the-real-token"
	// settle is short, and is only for tests whose provider has no write on its way.
	settle = 100 * time.Millisecond
)

// A world is a caller, with a provider whose operations are in broker.toml.
type world struct {
	*harness.Caller
	*provider.Provider
	t *testing.T
}

// once returns the world of a test that shows nothing about the caller's ids.
func once(t *testing.T) *world {
	t.Helper()
	t.Parallel()
	return newWorld(t, harness.New(t))
}

func newWorld(t *testing.T, c *harness.Caller) *world {
	t.Helper()
	harness.Need(t, "curl")
	p, err := provider.Start(token)
	harness.Must(t, err)
	t.Cleanup(p.Close)
	c.Env = append(c.Env, "TOKEN="+token)
	w := &world{c, p, t}
	w.declare("")
	return w
}

// declare writes the usual operations, and more.
func (w *world) declare(more string) {
	p := w.Provider
	w.Caller.Write("broker.toml", p.Read("read", "TOKEN", "")+p.Write("blind", "TOKEN", "")+p.Delete("remove", "TOKEN", p.Lookup(settle))+
		p.Write("write", "TOKEN", p.Lookup(settle)+"compensate = {operation = 'remove', arguments = {note = '${result.number}'}}")+more)
}

// flags are those of a run that has some operations.
func flags(operations ...string) []string {
	all := []string{"--broker=broker.toml", "--subject=ann"}
	for _, name := range operations {
		all = append(all, "--operation="+name)
	}
	return all
}

// call returns a command that makes one, and prints its reply.
func call(operation, key, arguments string) string {
	if key != "" {
		key = "-H 'Idempotency-Key: " + key + "'"
	}
	return fmt.Sprintf("curl -sS %s -d '%s' $HOTCELL_BROKER/%s", key, arguments, operation)
}

func write(operation, key, text string) string { return call(operation, key, `{"text": "`+text+`"}`) }
func read(operation string) string             { return call(operation, "", `{"note": "n"}`) }

type reply struct {
	OK, Repeated         bool
	Error, Effect, State string
	Status               int
	Result               json.RawMessage
}

func replies(t *testing.T, output string) (all []reply) {
	t.Helper()
	for line := range strings.Lines(output) {
		var r reply
		if err := json.Unmarshal([]byte(line), &r); err != nil {
			t.Fatalf("%v in %.2000q", err, output)
		}
		all = append(all, r)
	}
	return all
}

// expect fails the test unless the reply is a success, or with a part given, an error that has it.
func (r reply) expect(t *testing.T, part string) reply {
	t.Helper()
	if r.OK != (part == "") || !strings.Contains(r.Error, part) {
		t.Errorf("got %+v with %s, want the error %q", r, r.Result, part)
	}
	return r
}

// list returns what `hotcell KIND list` gives, newest first.
func list[T any](w *world, kind string, flags ...string) (all []T) {
	w.t.Helper()
	r := w.Do(append([]string{kind, "list", "--json"}, flags...)...)
	if err := json.Unmarshal([]byte(r.Stdout), &all); err != nil || r.Code != 0 {
		w.t.Fatalf("%s list ended with %d: %v: %s", kind, r.Code, err, r.Stderr)
	}
	return all
}

// only returns the one record of a kind, which must be in a state.
func only(w *world, kind, state string) hotcell.Record {
	w.t.Helper()
	all := list[hotcell.Record](w, kind)
	if len(all) != 1 || all[0].State != state {
		w.t.Fatalf("want one %s that is %s, and got %+v", kind, state, all)
	}
	return all[0]
}

// exits fails the test unless hotcell ends with a code, and prints each part.
func (w *world) exits(code int, line string, parts ...string) {
	w.t.Helper()
	r := w.Do(strings.Fields(line)...)
	harness.Equal(w.t, "the exit code of "+line+", which said "+r.Stderr, r.Code, code)
	harness.Contains(w.t, r.Stdout+r.Stderr, parts...)
}

func (w *world) story(kind string) string {
	return strings.ReplaceAll(harness.Story(w.Events("--kind", kind)), kind+" ", "")
}

func (w *world) eventually(what string, done func() bool) {
	w.t.Helper()
	harness.Eventually(w.t, time.Minute, what, done)
}

// The fates of a write.

func commitAndSayNothing(ctx context.Context, _ provider.Write, commit func()) int {
	commit()
	<-ctx.Done()
	return 0
}

func answer(status int) provider.Fate {
	return func(context.Context, provider.Write, func()) int { return status }
}

// A server is one of a world's, with a tenant's client.
type server struct {
	*harness.Server
	*hotcell.Client
	t *testing.T
}

func (w *world) serve(more ...string) *server {
	w.t.Helper()
	s := w.Serve(append([]string{"--broker=broker.toml", "--offer-operation=*", "--pool=0"}, more...)...)
	return (&server{Server: s, t: w.t}).as("acme")
}

func (s server) as(tenant string) *server {
	s.t.Helper()
	var err error
	s.Client, err = hotcell.New(hotcell.Config{URL: s.URL, Key: s.NewKey(tenant)})
	harness.Must(s.t, err)
	return &s
}

func (s *server) crash() {
	_ = s.Cmd.Process.Kill() // it may be dead
	s.Wait()
}

type sandbox struct {
	*hotcell.Sandbox
	t *testing.T
}

func (s *server) create(template string, operations ...string) sandbox {
	s.t.Helper()
	b, err := s.Create(s.t.Context(), hotcell.Options{Template: template, Operations: operations, Subject: "ann"})
	harness.Must(s.t, err)
	return sandbox{b, s.t}
}

// try returns what a script prints before it ends, or its sandbox or its server does.
func (b sandbox) try(script string) string {
	var out bytes.Buffer
	_, _ = b.Exec(b.t.Context(), hotcell.Command{Argv: []string{"sh", "-c", script}, Stdout: &out, Stderr: &out})
	return out.String()
}

// ask returns the reply to the one call of a script.
func (b sandbox) ask(script string) reply {
	b.t.Helper()
	all := replies(b.t, b.try(script))
	if len(all) != 1 {
		b.t.Fatalf("%s gave %+v", script, all)
	}
	return all[0]
}

func (s *server) grant(b sandbox, name string) hotcell.Grant {
	s.t.Helper()
	all, err := s.Grants(s.t.Context(), hotcell.RecordFilter{Sandbox: b.ID})
	harness.Must(s.t, err)
	for _, g := range all {
		if g.Name == name {
			return g
		}
	}
	s.t.Fatalf("no grant of %s in %+v", name, all)
	return hotcell.Grant{}
}
