package fleet

import (
	"cmp"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/audit"
	"github.com/hotcell-sandbox/hotcell/internal/cluster"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
	"github.com/hotcell-sandbox/hotcell/internal/supervisor"
)

// A Sandbox is a tenant's, from its create to its end. While it runs it has a session, and after a
// pause that may be another. Its exported fields never change.
type Sandbox struct {
	// Order is as it was carried out, less the variables.
	Order
	ID, Tenant string
	Started    time.Time
	// AccessToken opens its commands and files, and TrafficToken its ports.
	AccessToken, TrafficToken string

	fleet   *Fleet
	owner   *tenant
	lineage lineage
	env     map[string]string
	limits  contract.Limits
	runID   string
	// building is set for one of a build's, which its tenant does not see.
	building *buildStep

	// turn is held to pause or resume it, and copying to take a snapshot or a fork.
	turn, copying sync.Mutex
	entry         entry
	// moved is set once it is another replica's.
	moved atomic.Pointer[cluster.Elsewhere]

	mu sync.Mutex
	// saved is set while it is paused and on disk. session may then be nil.
	session *supervisor.Session
	saved   *kept
	gone    bool
	// life is the least timeout that any of its sessions has had for a limit.
	life     time.Duration
	deadline time.Time
	timer    *time.Timer
	network  Network
	internet bool
}

// Session returns its latest, or nil while it is only on disk.
func (b *Sandbox) Session() *supervisor.Session {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.session
}

// Limits returns those that it was made with.
func (b *Sandbox) Limits() contract.Limits { return b.limits }

// State is that of a [supervisor.Session].
func (b *Sandbox) State() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.state()
}

func (b *Sandbox) state() error {
	switch {
	case b.gone:
		return supervisor.ErrGone
	case b.saved != nil:
		return supervisor.ErrPaused
	default:
		return b.session.State()
	}
}

// running returns the session, or why there is none that runs.
func (b *Sandbox) running() (*supervisor.Session, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if err := b.state(); err != nil {
		return nil, b.explain(err)
	}
	return b.session, nil
}

// Trail returns its part of the audit log.
func (b *Sandbox) Trail() audit.Trail {
	if session := b.Session(); session != nil {
		return session.Trail()
	}
	trail := b.fleet.trail(b.owner)
	trail.Sandbox, trail.Run = b.ID, b.runID
	return trail
}

// last is when the sandbox ends, however its deadline is moved and even if it is paused. The lock is held.
func (b *Sandbox) last() time.Time {
	last := b.Started.Add(b.life)
	if retention := b.fleet.Config().Retention.Snapshots; b.saved != nil && retention > 0 && b.saved.Created.Add(retention).Before(last) {
		return b.saved.Created.Add(retention)
	}
	return last
}

// setDeadline is called with the lock held.
func (b *Sandbox) setDeadline(timeout time.Duration) {
	timeout = min(timeout, time.Until(b.last()))
	b.deadline = time.Now().Add(timeout)
	b.timer.Reset(timeout)
}

// Deadline returns when the sandbox will end or be paused. For one that is paused, it is
// when that happened.
func (b *Sandbox) Deadline() time.Time {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.deadline
}

func (b *Sandbox) expire() {
	defer b.act()()
	b.mu.Lock()
	// The timer may have been reset just as it fired.
	due, spent := b.state() == nil && !time.Now().Before(b.deadline), !time.Now().Before(b.last())
	if !due && !spent && errors.Is(b.state(), supervisor.ErrPaused) {
		b.timer.Reset(time.Until(b.last())) // its retention may have been made longer
	}
	b.mu.Unlock()
	if due && b.AutoPause && !spent {
		due = b.autoPause() != nil
	}
	if due || spent {
		b.end(receipt.Timeout, "the sandbox reached its timeout")
	}
}

// SetTimeout moves the deadline to that long from now.
func (b *Sandbox) SetTimeout(timeout time.Duration) error {
	defer b.act()()
	return b.setTimeout(timeout)
}

func (b *Sandbox) setTimeout(timeout time.Duration) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if err := b.state(); err != nil {
		return b.explain(err)
	}
	b.setDeadline(timeout)
	return nil
}

// Extend is SetTimeout, but never brings the deadline nearer.
func (b *Sandbox) Extend(timeout time.Duration) error {
	defer b.act()()
	return b.extend(timeout)
}

func (b *Sandbox) extend(timeout time.Duration) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	err := b.state()
	if err == nil && timeout > time.Until(b.deadline) {
		b.setDeadline(timeout)
	}
	return b.explain(err)
}

// Kill returns once the sandbox is gone, with the snapshot of its pause.
func (b *Sandbox) Kill() { b.KillBy("its tenant") }

// KillBy is Kill, and says by whom in the receipt and the log.
func (b *Sandbox) KillBy(who string) { b.end(receipt.Canceled, "the sandbox was killed by "+who) }

func (b *Sandbox) end(outcome receipt.Outcome, reason string) {
	b.mu.Lock()
	session, first := b.session, !b.gone
	b.gone = true
	b.timer.Stop()
	b.mu.Unlock()
	if err := b.dropSaved(); err != nil {
		b.fleet.Logger.Error("cannot remove a paused sandbox", "sandbox", b.ID, "error", err)
	}
	if session != nil {
		session.End(outcome, reason)
	} else if first {
		b.Trail().Record(audit.Event{Kind: audit.KindLifecycle, Action: "removed", Reason: reason})
	}
	b.forget()
}

func (b *Sandbox) forget() {
	b.unlist()
	_ = b.publish() // it is tried again
}

func (b *Sandbox) unlist() {
	b.fleet.mu.Lock()
	defer b.fleet.mu.Unlock()
	// One that has moved may have come back as another.
	if b.fleet.sandboxes[b.ID] == b {
		delete(b.fleet.sandboxes, b.ID)
	}
}

func (b *Sandbox) explain(err error) error {
	switch {
	case errors.Is(err, supervisor.ErrGone):
		return cmp.Or(b.Moved(), notFound(b.ID))
	case errors.Is(err, supervisor.ErrPaused):
		return refuse(Conflict, "sandbox %s is paused: connect to resume it", b.ID)
	default:
		return err
	}
}
