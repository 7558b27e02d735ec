package interpreter

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// interrupt signals until the cell is over, and kills a kernel that takes too long.
func (r *run) interrupt(k *kernel, began time.Time, over <-chan struct{}) {
	if !k.ready.Load() {
		k.kill("the cell was stopped while it was starting") // it has no state to lose
		return
	}
	// A kernel ignores a signal that comes before it has begun the cell. One that came
	// later is not repeated so soon, since the cell may be cleaning up.
	grace := r.in.grace
	pauses := []time.Duration{grace / 25, grace * 4 / 25, grace * 3 / 10, grace / 2}
	if time.Since(began) > pauses[0] {
		pauses = []time.Duration{grace / 2, grace / 2}
	}
	for _, pause := range pauses {
		if k.Interrupt(); !r.in.sandbox.Sleep(pause, over) {
			return
		}
	}
	if r.awaitDemand(k, over) && r.awaitBacklog(over) {
		k.kill(fmt.Sprint("it was killed, since it ignored an interrupt for ", grace))
	}
}

// awaitDemand spares the state of a cell whose caller has merely left, as in a long call to native
// code, until another waits for it or the host holds part of its result.
// It and awaitBacklog report whether the cell still runs.
func (r *run) awaitDemand(k *kernel, over <-chan struct{}) bool {
	if !errors.Is(context.Cause(r.halted), abandoned) || r.cell.Timeout > 0 {
		return true
	}
	for demanded := false; !demanded; {
		r.in.mu.Lock()
		demanded = r.slot.cells > 1 || r.wanted.Load() || k.outputs[0].holding.Load() || k.outputs[1].holding.Load()
		r.in.mu.Unlock()
		if !r.in.sandbox.Sleep(r.in.grace/2, over) {
			return false
		}
	}
	return true
}

// awaitBacklog is for a kernel that may have obeyed, with its answer behind output that a slow
// caller has yet to take. That output is dropped.
func (r *run) awaitBacklog(over <-chan struct{}) bool {
	for slow := r.telling.Load(); slow; {
		r.hurried.Store(true)
		if slow = r.telling.Load(); !r.in.sandbox.Sleep(r.in.grace/5, over) {
			return false
		}
	}
	return true
}
