package fleet

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/receipt"
	"github.com/hotcell-sandbox/hotcell/internal/supervisor"
)

// wakeFor is the least time that a sandbox has once a request has woken it.
const wakeFor = 5 * time.Minute

// A Sandbox is a tenant's session, with a deadline. Its fields never change.
type Sandbox struct {
	*supervisor.Session
	// Order is as it was carried out, less the variables.
	Order
	ID, Tenant string
	Started    time.Time
	// AccessToken opens its commands and files, and TrafficToken its ports.
	AccessToken, TrafficToken string

	fleet *Fleet
	owner *tenant

	mu       sync.Mutex
	deadline time.Time
	timer    *time.Timer
	network  Network
	internet bool
}

// last is when the sandbox ends, however its deadline is moved and even if it is paused.
func (b *Sandbox) last() time.Time { return b.Started.Add(time.Duration(b.Limits().Timeout)) }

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
	b.mu.Lock()
	// The timer may have been reset just as it fired.
	due, spent := b.State() == nil && !time.Now().Before(b.deadline), !time.Now().Before(b.last())
	if due && b.AutoPause && !spent {
		due = b.pause() != nil
	}
	b.mu.Unlock()
	if due || spent {
		b.End(receipt.Timeout, "the sandbox reached its timeout")
	}
}

// SetTimeout moves the deadline to that long from now.
func (b *Sandbox) SetTimeout(timeout time.Duration) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if err := b.State(); err != nil {
		return b.explain(err)
	}
	b.setDeadline(timeout)
	return nil
}

// Extend is SetTimeout, but never brings the deadline nearer.
func (b *Sandbox) Extend(timeout time.Duration) error {
	return b.SetTimeout(max(timeout, time.Until(b.Deadline())))
}

// Connect resumes the sandbox if it is paused, which it reports, and sees that it has at
// least timeout left.
func (b *Sandbox) Connect(ctx context.Context, timeout time.Duration) (resumed bool, err error) {
	if errors.Is(b.State(), supervisor.ErrPaused) {
		if err := b.Trail().Ready(ctx); err != nil {
			return false, err
		}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if resumed, err = b.Resume(); err == nil && (resumed || timeout > time.Until(b.deadline)) {
		b.setDeadline(timeout)
	}
	return resumed, b.explain(err)
}

// Wake readies the sandbox for a request, and reports whether it is running.
func (b *Sandbox) Wake(ctx context.Context) bool {
	if errors.Is(b.State(), supervisor.ErrPaused) && b.AutoResume {
		_, _ = b.Connect(ctx, max(b.Timeout, wakeFor)) // the state tells
	}
	return b.State() == nil
}

// Pause freezes the sandbox, and lifts its deadline.
func (b *Sandbox) Pause() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.explain(b.pause())
}

func (b *Sandbox) pause() error {
	if err := b.Session.Pause(); err != nil {
		return err
	}
	b.deadline = time.Now()
	b.timer.Reset(time.Until(b.last()))
	return nil
}

// Kill returns once the sandbox is gone.
func (b *Sandbox) Kill() { b.End(receipt.Canceled, "the sandbox was killed by its tenant") }

func (b *Sandbox) explain(err error) error {
	switch {
	case errors.Is(err, supervisor.ErrGone):
		return notFound(b.ID)
	case errors.Is(err, supervisor.ErrPaused):
		return refuse(Conflict, "sandbox %s is paused: connect to resume it", b.ID)
	default:
		return err
	}
}
