package interpreter

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/interpreter/kernels"
)

// A Saved context is what the host must know of one whose kernel is in a snapshot.
type Saved struct {
	Context
	Default bool `json:"default,omitempty"`
	// Process is the [Process.ID] of its kernel, if it has one. Count is how many cells that has run.
	Process int `json:"process,omitempty"`
	Count   int `json:"count,omitempty"`
	// Left is what remains of the timeout of a cell that is running.
	Left time.Duration `json:"left,omitempty"`
}

// Save returns the contexts of a sandbox that is stopped.
func (in *Interpreter) Save() (all []Saved) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, s := range in.slots {
		saved := Saved{Context: s.Context, Default: s.isDefault}
		if k := s.kernel; k != nil && k.ready.Load() && k.life.Err() == nil && k.killed.Load() == nil {
			saved.Process, saved.Count = k.ID, int(k.count.Load())
		}
		if r := s.running; r != nil && r.cell.Timeout > 0 {
			if saved.Left = r.cell.Timeout; r.began.Load() != nil {
				saved.Left = max(saved.Left-time.Since(*r.began.Load()), time.Second) // the renewal shares it
			}
		}
		all = append(all, saved)
	}
	return all
}

// Restore gives an interpreter that has not been used those contexts. attach returns a saved kernel,
// or nil if it is not to be had. Each is renewed before its next cell, and after one that it is running.
func (in *Interpreter) Restore(all []Saved, attach func(id int) *Process, renewal kernels.Request) {
	slots := make([]*slot, len(all))
	for i, saved := range all {
		s := &slot{Context: saved.Context, isDefault: saved.Default, turn: make(chan struct{}, 1)}
		if slots[i] = s; saved.Process == 0 {
			continue
		}
		process := attach(saved.Process)
		if process == nil {
			continue
		}
		// Under a new mark, what it had still to say to the last host is not taken for an answer.
		renewal.Renew, renewal.Mark = true, newMark()
		s.kernel = in.follow(process, s.Language, renewal.Mark)
		s.kernel.count.Store(int64(saved.Count))
		s.kernel.ready.Store(true)
		s.kernel.settle()
		close(s.kernel.greeted)
		s.turn <- struct{}{}
		s.cells++
		s.running = in.errand(s, renewal)
		s.running.cell.Timeout = saved.Left
		go func(r *run, k *kernel) {
			defer r.endTurn()
			// The interrupt that was meant for the cell may have hit the renewal.
			if r.execute(k) && r.halted.Err() != nil {
				in.errand(s, *r.errand).execute(k)
			}
		}(s.running, s.kernel)
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	in.slots = slots
}

// Warm starts the default Python kernel, and returns once it has imported those of the modules that it can.
func (in *Interpreter) Warm(ctx context.Context, modules []string) error {
	r := in.errand(nil, kernels.Request{Renew: true, Import: modules})
	if err := r.takeTurn(ctx, in.sandbox.Live()); err != nil {
		return err
	}
	defer r.endTurn()
	if err := in.startAndAwait(ctx, r.slot); err != nil {
		return err
	}
	in.mu.Lock()
	k := r.slot.kernel
	in.mu.Unlock()
	defer context.AfterFunc(ctx, func() { k.kill("it was given up on") })()
	if !r.execute(k) {
		return errors.New(k.obituary())
	}
	return nil
}

// errand returns a run of the host's own, which nobody hears and nothing records.
func (in *Interpreter) errand(s *slot, request kernels.Request) *run {
	r := &run{in: in, slot: s, errand: &request, room: math.MaxInt64, record: unrecorded{}}
	r.halted, r.stop = context.WithCancelCause(context.Background())
	return r
}

type unrecorded struct{}

func (unrecorded) Output(int, []byte) {}
func (unrecorded) Result(*Result)     {}
func (unrecorded) End(Exit)           {}
