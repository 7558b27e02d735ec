//go:build linux

package supervisor

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/artifact"
	"github.com/hotcell-sandbox/hotcell/internal/audit"
	"github.com/hotcell-sandbox/hotcell/internal/guest/mux"
	"github.com/hotcell-sandbox/hotcell/internal/interpreter"
	"github.com/hotcell-sandbox/hotcell/internal/interpreter/kernels"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
	"github.com/hotcell-sandbox/hotcell/internal/tier"
)

// metered is a mock that has one process, and counts the readings of its meters.
type metered struct {
	*mock
	readings atomic.Int64
	onUsage  func()
}

func (m *metered) Usage() tier.Usage {
	if m.onUsage != nil {
		m.onUsage()
	}
	return m.usage
}

func (m *metered) Now() tier.Reading {
	m.readings.Add(1)
	return tier.Reading{Pids: 1}
}

func (m *metered) Prepare(plan *tier.Plan) (tier.Wall, error) {
	_, err := m.mock.Prepare(plan)
	return m, err
}

// readIn reports whether the meters are read in the coming while.
func (m *metered) readIn(d time.Duration) bool {
	before := m.readings.Load()
	time.Sleep(d)
	return m.readings.Load() > before
}

// session begins one whose kernel takes a minute over each cell.
func (m *metered) session(t *testing.T) *Session {
	outputs := [...]chan *mux.Stream{1: make(chan *mux.Stream, 1), 2: make(chan *mux.Stream, 1)}
	m.attach = func(stream *mux.Stream, fd int) {
		if fd > 0 {
			outputs[fd] <- stream
		} else {
			go slowKernel(stream, <-outputs[1], <-outputs[2])
		}
		silence(stream)
	}
	m.contract.Export, m.facts.Root, m.supervisor.Tiers = nil, true, []tier.Tier{m}
	s, err := m.supervisor.Open(t.Context(), &m.contract, "name", Results{})
	check(t, err)
	_ = s.Begin(audit.Caller{}, nil, func(*receipt.Receipt, string) {})
	t.Cleanup(func() { s.End(receipt.Canceled, "the test is over") })
	return s
}

func slowKernel(stdin io.Reader, stdout, stderr io.Writer) {
	_, source := kernels.Command(kernels.Python)
	_, _ = io.CopyN(io.Discard, stdin, int64(len(source)))
	var greeting, cell kernels.Request
	requests := json.NewDecoder(stdin)
	_ = requests.Decode(&greeting)
	fmt.Fprintf(stdout, "\x1e%s{\"type\":\"ready\"}\n", greeting.Mark)
	for requests.Decode(&cell) == nil {
		time.Sleep(time.Minute)
		fmt.Fprintf(io.MultiWriter(stdout, stderr), "\x1e%s{\"type\":\"done\"}\n", greeting.Mark)
	}
}

func TestAnIdleKernelIsWatchedOnlyIfSomethingRestsOnThat(t *testing.T) {
	weak := tier.Enforcer{Name: "a watcher", Missing: errors.New("no cgroup")}
	for name, weaken := range map[string]func(*mock){
		"nothing":  func(*mock) {},
		"cpu-time": func(m *mock) { m.contract.Limits.CPUTime = contract.Duration(time.Hour) },
		"memory":   func(m *mock) { m.facts.Enforcers[contract.LimitMemory] = weak },
		"a pause":  func(m *mock) { m.facts.Freezer = weak },
	} {
		withMock(t, name, func(t *testing.T, plain *mock) {
			weaken(plain)
			m := &metered{mock: plain}
			s := m.session(t)
			for range 2 {
				ran := make(chan error)
				go func() {
					ran <- s.Interpreter().Run(t.Context(), interpreter.Cell{}, func(interpreter.Event) error { return nil })
				}()
				if time.Sleep(30 * time.Second); !m.readIn(2 * samplePeriod) {
					t.Error("a running cell is not watched")
				}
				check(t, <-ran)
				if time.Sleep(3 * samplePeriod); m.readIn(time.Minute) != (name != "nothing") {
					t.Errorf("an idle kernel is watched: %v", name == "nothing")
				}
			}
		})
	}
}

func TestASessionSaysWhoseMemoryRanOut(t *testing.T) {
	for want, starved := range map[string]bool{"the memory limit of": false, "the host, or a cgroup": true} {
		withMock(t, want, func(t *testing.T, plain *mock) {
			m := &metered{mock: plain}
			s := m.session(t)
			m.usage.Starved, m.onUsage = starved, func() {
				// A wall's watcher of files has no lock of its own.
				if s.metering.TryLock() {
					s.metering.Unlock()
					t.Error("the meters are read without their lock")
				}
			}
			if got := s.whoseMemory(); !strings.HasPrefix(got, want) {
				t.Errorf("it says %q", got)
			}
		})
	}
}

func TestASessionKeepsOnlySoMany(t *testing.T) {
	withMock(t, "files", func(t *testing.T, plain *mock) {
		s := (&metered{mock: plain}).session(t)
		s.adds = MaxKept - 1
		var got string
		for _, content := range []string{"last", "last", "one more"} {
			_, err := s.Keep(t.Context(), "a", strings.NewReader(content))
			got += fmt.Sprint(err, "; ")
		}
		if !regexp.MustCompile(`^<nil>; <nil>; .* 1000 artifacts`).MatchString(got) {
			t.Errorf("got %s", got)
		}
		s.End(receipt.Canceled, "done")
		if _, err := s.Keep(t.Context(), "a", strings.NewReader("last")); !errors.Is(err, ErrGone) {
			t.Errorf("after the end: %v", err)
		}
	})
}

func TestWhatHasExpiredIsKeptAgain(t *testing.T) {
	withMock(t, "files", func(t *testing.T, plain *mock) {
		plain.contract.Retention = contract.Duration(time.Hour)
		s := (&metered{mock: plain}).session(t)
		for range 2 {
			time.Sleep(2 * time.Hour)
			_, err := s.Keep(t.Context(), "a", strings.NewReader("same"))
			check(t, err)
			_, err = artifact.InFolder(s.b.state.Artifacts()).Run(t.Context(), audit.LocalTenant, s.ID())
			check(t, err)
		}
	})
}
