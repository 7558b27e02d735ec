//go:build linux

package supervisor

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/guest/mux"
	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
	"github.com/hotcell-sandbox/hotcell/internal/image"
	"github.com/hotcell-sandbox/hotcell/internal/linux/owners"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
	"github.com/hotcell-sandbox/hotcell/internal/state"
	"github.com/hotcell-sandbox/hotcell/internal/tier"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A mock is a tier, its one wall and the agent inside. Left as it is, its command
// prints "hello", exits with 0 and leaves a file named result.
type mock struct {
	contract   contract.Contract
	supervisor *Supervisor
	// home is the state directory, and holds out and the wall's residue too.
	home   string
	stdout bytes.Buffer

	facts                tier.Facts
	usage                tier.Usage
	populated, mute      bool
	buildErr, destroyErr error
	// answers replaces the agent's answers to some requests.
	answers map[wire.Op]func(*mux.Stream)
	// attach, if set, is a process's stdio.
	attach func(stream *mux.Stream, fd int)

	inside           net.Conn
	built, destroyed bool
	starts           atomic.Int32
}

// withMock runs test on a fake clock, and fails it if a goroutine is left.
func withMock(t *testing.T, name string, test func(*testing.T, *mock)) {
	t.Run(name, func(t *testing.T) {
		m := &mock{home: t.TempDir(), answers: map[wire.Op]func(*mux.Stream){}}
		m.contract = contract.Contract{Command: []string{"/job"}, Export: []string{"result"}}
		m.facts = tier.Facts{Workspace: contract.Workspace, Enforcers: map[contract.Limit]tier.Enforcer{}}
		for _, limit := range contract.AllLimits() {
			m.facts.Enforcers[limit] = tier.Enforcer{Name: "the best"}
		}
		t.Setenv("HOTCELL_HOME", m.home)
		dir, err := state.Open()
		check(t, err)
		m.supervisor = &Supervisor{State: dir, Tiers: []tier.Tier{m}}
		synctest.Test(t, func(t *testing.T) { test(t, m) })
	})
}

func (m *mock) Account(string, contract.User) image.Account { return image.Account{Home: "/home/user"} }

func (m *mock) Traits() tier.Traits               { return tier.Traits{Network: true} }
func (m *mock) Owners(int) (owners.Scheme, error) { return owners.Scheme{}, errors.New("no images") }

func (m *mock) Name() contract.Tier { return contract.Container }
func (m *mock) Facts() *tier.Facts  { return &m.facts }
func (m *mock) Usage() tier.Usage   { return m.usage }
func (m *mock) Unthrottle()         {}
func (m *mock) Now() tier.Reading   { return tier.Reading{} }
func (m *mock) Hold() tier.Held     { return tier.Held{} }
func (m *mock) Shed()               {}
func (m *mock) Freeze(bool) error   { return nil }

func (m *mock) Settle() error {
	if m.populated {
		return errors.New("a process is alive")
	}
	return nil
}

func (m *mock) LastWords() string { return "last words" }

func (m *mock) Prepare(plan *tier.Plan) (tier.Wall, error) {
	m.facts.Residue = []tier.Residue{{Kind: tier.File, Path: filepath.Join(m.home, "wall-"+plan.ID)}}
	return m, nil
}

func (m *mock) Build() (io.ReadWriteCloser, error) {
	m.built = true
	if err := os.WriteFile(m.facts.Residue[0].Path, nil, 0o600); err != nil {
		return nil, err
	}
	if m.buildErr != nil {
		return nil, m.buildErr
	}
	var host net.Conn
	if host, m.inside = net.Pipe(); !m.mute {
		go func() { _ = mux.Serve(m.inside, m.answer) }()
	}
	return host, nil
}

func (m *mock) Destroy() error {
	if m.destroyErr != nil {
		return m.destroyErr
	}
	if m.destroyed = true; m.inside != nil {
		_ = m.inside.Close()
	}
	return os.RemoveAll(m.facts.Residue[0].Path)
}

func (m *mock) answer(stream *mux.Stream) {
	defer stream.Close()
	var request wire.Request
	if wire.Read(stream, &request, wire.MaxRequest) != nil {
		return
	}
	if request.Op == wire.Start {
		m.starts.Add(1)
	}
	switch answer := m.answers[request.Op]; {
	case answer != nil:
		answer(stream)
	case request.Op == wire.Export:
		_ = wire.Write(stream, wire.Entry{Path: []byte("result"), Size: 2})
		_, _ = io.WriteString(stream, "42")
		_ = wire.Write(stream, wire.Entry{End: true})
	case request.Op != wire.Attach:
		_ = wire.Write(stream, wire.Reply{})
	case m.attach != nil:
		m.attach(stream, request.Fd)
	case request.Fd == 1:
		_, _ = io.WriteString(stream, "hello")
	}
}

func silence(stream *mux.Stream) { <-stream.Closed() }

func (m *mock) die(*mux.Stream) { _ = m.inside.Close() }

func reply(r wire.Reply) func(*mux.Stream) {
	return func(stream *mux.Stream) { _ = wire.Write(stream, r) }
}

func (m *mock) provision() (*Sandbox, error) {
	return m.supervisor.Provision(context.Background(), &m.contract, Results{Out: filepath.Join(m.home, "out")})
}

// ran returns a sandbox whose command has run.
func (m *mock) ran(t *testing.T) *Sandbox {
	t.Helper()
	b, err := m.provision()
	check(t, err)
	b.Run(t.Context(), Stdio{Out: &m.stdout, Err: io.Discard})
	return b
}

func (m *mock) run(t *testing.T) *receipt.Receipt { return m.ran(t).Collect(t.Context()) }

func (m *mock) files(pattern string) []string {
	found, _ := filepath.Glob(filepath.Join(m.home, pattern))
	return found
}

func (m *mock) wantGone(t *testing.T) {
	t.Helper()
	if left := slices.Concat(m.files("runs/*"), m.files("wall-*"), m.files("out/.*")); len(left) > 0 {
		t.Errorf("left %v", left)
	}
}

// wantEnd checks a receipt, and the copy that was kept of it.
func (m *mock) wantEnd(t *testing.T, r *receipt.Receipt, outcome receipt.Outcome, code int, message string) {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(m.home, "receipts", r.ID+".json"))
	check(t, err)
	kept := new(receipt.Receipt)
	check(t, json.Unmarshal(data, kept))
	for _, r := range []*receipt.Receipt{r, kept} {
		said := strings.Join(r.Messages, "\n")
		if r.Outcome != outcome || r.ExitCode != code || !strings.Contains(said, message) || message == "" && said != "" {
			t.Fatalf("got %s, %d, %q; want %s, %d, %q", r.Outcome, r.ExitCode, said, outcome, code, message)
		}
	}
}

func lifecycle(r *receipt.Receipt) string {
	var states []string
	for _, step := range r.Lifecycle {
		states = append(states, string(step.State))
	}
	return strings.Join(states, " ")
}
