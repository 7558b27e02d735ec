package supervisor

import (
	"errors"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/audit"
	"github.com/hotcell-sandbox/hotcell/internal/evidence"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
	"github.com/hotcell-sandbox/hotcell/internal/state"
	"github.com/hotcell-sandbox/hotcell/internal/tier"
)

// lookPeriod is how often a supervisor that has sandboxes looks for an incident.
const lookPeriod = 100 * time.Millisecond

var errHeld = errors.New("the sandbox was frozen after a suspected escape on its host, and then destroyed")

// A warden holds every sandbox still while the state directory has an incident.
type warden struct {
	mu   sync.Mutex
	free map[*Sandbox]*hold
	held []*hold
	// timer is set while there is anything to look for.
	timer   *time.Timer
	leaving bool
}

// A hold is what the warden knows of a sandbox. What its receipt shares with
// the owner's does not change until the sandbox has left.
type hold struct {
	receipt receipt.Receipt
	built   time.Time
	trail   audit.Trail
	// released is made when the sandbox is held, and closed when it may be destroyed.
	released chan struct{}
	// stirred, if set, reports whether the workload has run since.
	stirred func() bool
}

// guard puts a sandbox that has been built under the warden, until [Sandbox.leave].
func (s *Supervisor) guard(b *Sandbox) {
	b.hold = &hold{receipt: b.receipt, built: time.Now()}
	w := &s.warden
	w.mu.Lock()
	defer w.mu.Unlock()
	if b.warden = w; w.free == nil {
		w.free = map[*Sandbox]*hold{}
	}
	if w.free[b] = b.hold; w.timer == nil {
		w.timer = time.AfterFunc(lookPeriod, s.look)
	}
}

// leave comes before any step toward the sandbox's end. One that is held waits here.
func (b *Sandbox) leave() {
	w := b.warden
	if w == nil {
		return
	}
	w.mu.Lock()
	// It must not slip away between the start of an incident and the warden's next look.
	for w.free[b] != nil && b.state.Contained() {
		w.mu.Unlock()
		time.Sleep(lookPeriod / 10)
		w.mu.Lock()
	}
	released := b.hold.released
	if delete(w.free, b); len(w.free)+len(w.held) == 0 && w.timer != nil && w.timer.Stop() {
		w.timer = nil
	}
	w.mu.Unlock()
	if released != nil {
		<-released
		b.lost = errHeld
	}
}

// Abandon lets the sandboxes that are held be destroyed, for a process that is about to end.
// Their evidence is kept first.
func (s *Supervisor) Abandon() {
	s.warden.mu.Lock()
	defer s.warden.mu.Unlock()
	s.warden.leaving = true
}

func (s *Supervisor) look() {
	w, contained := &s.warden, s.State.Contained()
	if contained {
		s.holdAll()
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.held = slices.DeleteFunc(w.held, func(h *hold) bool {
		// One that cannot be held still is better dead, now that its evidence is kept.
		over := !contained || w.leaving || h.stirred != nil && h.stirred()
		if over {
			close(h.released)
		}
		return over
	})
	if w.timer = nil; len(w.free)+len(w.held) > 0 {
		w.timer = time.AfterFunc(lookPeriod, s.look)
	}
}

// holdAll freezes every sandbox, and only then keeps the evidence of any.
func (s *Supervisor) holdAll() {
	w := &s.warden
	w.mu.Lock()
	taken := w.free
	w.free = map[*Sandbox]*hold{}
	for _, h := range taken {
		h.released, w.held = make(chan struct{}), append(w.held, h)
	}
	w.mu.Unlock()

	incident, _ := s.State.Incident()
	var freezing sync.WaitGroup
	frozen := make(chan func(), len(taken))
	for b, h := range taken {
		freezing.Go(func() {
			// A workload that is hard to stop must gain no time with its secrets. One whose
			// connections broke before it stopped might exit.
			defer time.AfterFunc(lookPeriod, b.revoke).Stop()
			held, dir := b.wall.Hold(), filepath.Join(s.State.Evidence(incident), h.receipt.ID)
			if held.Loose {
				used := b.wall.Now().CPUTime
				h.stirred = func() bool { return (b.wall.Now().CPUTime - used).Abs() > 50*time.Millisecond }
			}
			// Its commands, files, ports, connections and secrets all go by these two.
			b.agent.Close()
			b.revoke()
			frozen <- func() { b.testify(h, dir, held) }
		})
	}
	freezing.Wait()
	for range taken {
		(<-frozen)()
	}
	_ = s.State.Log.Flush() // it is tried again
}

func (b *Sandbox) testify(h *hold, dir string, held tier.Held) {
	b.warden.mu.Lock()
	trail := h.trail
	b.warden.mu.Unlock()
	if b.state.Log.HashOnly.Load() {
		state.HashCommand(&h.receipt)
	}
	report := &evidence.Report{Tenant: b.tenant(), Sandbox: trail.Sandbox, RunID: trail.Run, Receipt: &h.receipt}
	report.Secrets = append(b.gateway.Secrets(), b.holder.Secrets()...)
	slices.Sort(report.Secrets)
	report.Secrets = slices.Compact(report.Secrets)
	e := audit.Event{Kind: audit.KindLifecycle, Action: "held", Reason: "by " + held.By}
	// A file's times come from a clock that lags by up to a tick.
	err := evidence.Keep(dir, report, held, h.built.Add(-20*time.Millisecond), func(sha256 string) {
		e.SHA256 = sha256
		// A log that is failing may take long over it, for each sandbox.
		if trail.Record(e); b.state.Log.Err() == nil {
			_ = b.state.Log.Flush() // it is tried again
		}
	})
	if err != nil {
		e.Reason, e.SHA256 = e.Reason+"; its evidence could not be kept", ""
		trail.Record(e)
	}
}
