package supervisor

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/audit"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
)

// Pause freezes the workload, and cuts off whoever is following it.
func (s *Session) Pause() error {
	s.gate.Lock()
	defer s.gate.Unlock()
	if err := s.State(); err != nil {
		return err
	}
	if err := s.freeze(true); err != nil {
		return errors.Join(fmt.Errorf("cannot freeze the sandbox: %w", err), s.freeze(false))
	}
	return s.enterPause()
}

func (s *Session) enterPause() error {
	return s.change(receipt.Paused, func() {
		s.state, s.resumed = ErrPaused, make(chan struct{})
		s.cut()
	})
}

// Resume thaws the workload, and reports whether it was paused.
func (s *Session) Resume() (bool, error) {
	s.gate.Lock()
	defer s.gate.Unlock()
	if err := s.State(); !errors.Is(err, ErrPaused) {
		return false, err
	}
	if stop := s.stopped; stop != nil {
		s.stopped = nil
		s.goOn(stop)
	} else if err := s.freeze(false); err != nil {
		return false, fmt.Errorf("cannot thaw the sandbox: %w", err)
	}
	return true, s.change(receipt.Running, func() {
		s.state = nil
		s.live, s.cut = context.WithCancel(context.Background())
		close(s.resumed)
	})
}

func (s *Session) freeze(frozen bool) error {
	facts := s.b.wall.Facts()
	if facts.Freezer.Missing != nil {
		return s.freezeBySignals(frozen)
	}
	s.b.agent.Excuse(frozen && facts.FreezesAgent)
	return s.b.wall.Freeze(frozen)
}

func (s *Session) freezeBySignals(frozen bool) error {
	if frozen {
		return gone(s.b.agent.SignalAll(sigStop))
	}
	return gone(s.b.agent.SignalAll(sigCont))
}

// change enters a state, unless the session has begun to end. The gate is locked.
func (s *Session) change(to receipt.State, apply func()) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if errors.Is(s.state, ErrGone) {
		return ErrGone
	}
	apply()
	if r := &s.b.receipt; len(r.Lifecycle) < mostSteps {
		r.Lifecycle = append(r.Lifecycle, receipt.Step{State: to, Time: time.Now().UTC()})
	}
	s.b.trail.Record(audit.Event{Kind: audit.KindLifecycle, Action: string(to)})
	s.note(Info, "the sandbox is %s", to)
	return nil
}

// sleep waits until the workload has had d to run, and reports whether that came
// before until is closed. A pause does not count.
func (s *Session) sleep(d time.Duration, until <-chan struct{}) bool {
	for {
		s.mu.Lock()
		state, live, resumed := s.state, s.live.Done(), s.resumed
		s.mu.Unlock()
		began, over := time.Now(), time.After(d)
		switch {
		case errors.Is(state, ErrGone):
			return false
		case state != nil:
			live, over = nil, nil
		default:
			resumed = nil
		}
		select {
		case <-over:
			return true
		case <-until:
			return false
		case <-live:
			d -= time.Since(began)
		case <-resumed:
		}
	}
}
