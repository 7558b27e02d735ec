package wasm

import (
	"context"
	"errors"
	"fmt"
	"io"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/guest"
	"github.com/hotcell-sandbox/hotcell/internal/guest/files"
	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
	"github.com/hotcell-sandbox/hotcell/internal/image"
	"github.com/hotcell-sandbox/hotcell/internal/tier"
	"github.com/hotcell-sandbox/hotcell/internal/tier/wasm/assemble"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func newPlan(limits contract.Limits) *tier.Plan {
	return &tier.Plan{
		Limits: contract.Contract{Limits: limits}.WithDefaults().Limits, Session: true,
		Image: &image.Layout{Account: image.AccountOf(contract.Unprivileged), Dir: contract.Workspace},
	}
}

// A sandbox is a wall, with the host's client of its agent.
type sandbox struct {
	*wall
	*guest.Client
	t       testing.TB
	written int
}

// build also checks, when the test ends, that the sandbox leaves nothing.
func build(t testing.TB, walls *Tier, plan *tier.Plan) *sandbox {
	built, err := walls.Prepare(plan)
	must(t, err)
	channel, err := built.Build()
	must(t, err)
	client, err := guest.Connect(channel, time.Minute)
	must(t, err)
	t.Cleanup(func() {
		if err := errors.Join(built.Destroy(), built.Destroy()); err != nil || built.Now().Memory != 0 || built.Now().Pids != 0 {
			t.Errorf("once destroyed, it holds %+v: %v", built.Now(), err)
		}
	})
	return &sandbox{wall: built.(*wall), Client: client, t: t}
}

func newSandbox(t *testing.T, limits contract.Limits) *sandbox {
	return build(t, &Tier{Cache: t.TempDir()}, newPlan(limits))
}

func command(argv ...string) *wire.Command {
	c := &wire.Command{Dir: contract.Workspace}
	for _, arg := range argv {
		c.Argv = append(c.Argv, []byte(arg))
	}
	return c
}

// put writes a module in the workspace, and returns its name.
func (s *sandbox) put(write func(*assemble.Module) assemble.Code) string {
	s.written++
	m, name := new(assemble.Module), fmt.Sprintf("%d.wasm", s.written)
	must(s.t, s.files.WriteFile(contract.Workspace+"/"+name, m.Command(write(m))))
	return name
}

// launch returns once a module has begun, which then runs its code.
func (s *sandbox) launch(write func(*assemble.Module) assemble.Code) *guest.Process {
	s.t.Helper()
	p, err := s.Start(command(s.put(func(m *assemble.Module) assemble.Code { return assemble.Seq(m.Print(assemble.I32(1), "."), write(m)) })))
	must(s.t, err)
	_, err = io.ReadFull(p.Stdout, make([]byte, 1))
	must(s.t, err)
	return p
}

func expectExit(t testing.TB, p *guest.Process, want wire.Exit) {
	t.Helper()
	if got, err := p.Wait(); got != want || err != nil {
		t.Errorf("it ended with %+v, %v, and not %+v", got, err, want)
	}
}

func expectOutput(t *testing.T, stream io.Reader, want string) {
	t.Helper()
	if got, err := io.ReadAll(stream); string(got) != want || err != nil {
		t.Errorf("it wrote %.100q, %v, and not %.100q", got, err, want)
	}
}

func (s *sandbox) fileClient() *files.Client {
	return &files.Client{Listing: make(chan struct{}, 1), Open: func(context.Context) (io.ReadWriteCloser, error) {
		p, err := s.Start(&wire.Command{Self: true, Argv: [][]byte{nil}, Dir: "/"})
		return helperConn{p}, err
	}}
}

type helperConn struct{ *guest.Process }

func (h helperConn) Read(p []byte) (int, error)  { return h.Stdout.Read(p) }
func (h helperConn) Write(p []byte) (int, error) { return h.Stdin.Write(p) }
func (h helperConn) Close() error                { h.Release(); return nil }
