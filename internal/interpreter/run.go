package interpreter

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/interpreter/kernels"
)

// A run is a cell that has its context's turn. It may outlast its caller.
type run struct {
	in   *Interpreter
	slot *slot
	cell Cell
	// errand, if set, is sent in place of the cell.
	errand *kernels.Request
	// halted ends, with a *halt as its cause, when the cell is to be interrupted.
	halted context.Context
	stop   context.CancelCauseFunc

	// mu is held to call record or emit, and guards the rest. emit is nil once the caller has left.
	mu     sync.Mutex
	record Record
	emit   func(Event) error
	// room is how much more the cell may give. It is negative for no limit.
	room int64
	full bool
	// raised is kept until the end, when the host may know better.
	raised *Error

	// telling is set during emit. hurried is once the rest of the output is to be dropped, and
	// wanted once more than its caller's absence speaks for the cell's end.
	telling, hurried, wanted atomic.Bool
	// began is when its timeout began to run.
	began atomic.Pointer[time.Time]
}

// Run runs a cell once those before it in its context have ended. An error that the cell raises
// is an event, as is its kernel's death. emit is called by one goroutine at a time, and not after
// Run has returned. The cell runs no faster than emit returns.
//
// If ctx ends or emit fails, the cell is interrupted and Run returns at once. It does so at a
// pause too, but the cell then goes on, unheard, when the sandbox does.
func (in *Interpreter) Run(ctx context.Context, cell Cell, emit func(Event) error) error {
	live := in.sandbox.Live()
	if err := cell.check(); err != nil {
		return err
	} else if live.Err() != nil {
		return in.cutOff()
	}
	ctx, leave := context.WithCancelCause(ctx)
	defer leave(nil)
	r := &run{in: in, cell: cell, emit: func(e Event) error {
		err := emit(e)
		if err != nil {
			leave(err)
		}
		return err
	}}
	r.halted, r.stop = context.WithCancelCause(context.Background())
	if err := r.takeTurn(ctx, live); err != nil {
		return err
	}
	k, loss, err := r.prepare(ctx)
	if err != nil {
		r.endTurn()
		return err
	}

	over := make(chan struct{})
	count := int(k.count.Add(1))
	// The kernel works while the caller is told that it has begun.
	r.mu.Lock()
	go func() {
		defer close(over)
		defer r.endTurn()
		r.carryOut(context.WithoutCancel(ctx), k)
	}()
	if r.tell(Event{Kind: Started, Count: count}); loss != "" {
		r.tell(Event{Kind: Stderr, Text: "hotcell: " + loss + "\n"})
	}
	r.mu.Unlock()

	// A cell that has ended with its sandbox has not come to its end.
	if err = in.await(ctx, live, over); live.Err() != nil {
		err = in.cutOff()
	} else if ctx.Err() != nil {
		err = context.Cause(ctx)
		r.stop(abandoned)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.emit = nil
	return err
}

func (c *Cell) check() error {
	switch {
	case c.Context != "" && c.Language != "":
		return Refuse(ErrInvalid, "a cell names both a context and a language: a context has its own, so give one or the other")
	case len(c.Code) > MaxCode:
		return Refuse(ErrInvalid, "a cell may have %d MiB of code: upload large data as a file", MaxCode>>20)
	case c.Timeout < 0:
		return Refuse(ErrInvalid, "a cell's timeout is negative: leave it out for none")
	case len(c.Env) == 0:
	default:
		if err := (&contract.Contract{Command: []string{"true"}, Env: c.Env}).Validate(); err != nil {
			return Refuse(ErrInvalid, "%v", err)
		}
	}
	return nil
}

// takeTurn waits for the cells that came before. Unless it fails, endTurn must be called.
func (r *run) takeTurn(ctx, live context.Context) (err error) {
	in := r.in
	in.mu.Lock()
	if r.slot, err = in.find(r.cell.Context, r.cell.Language); err == nil && r.slot.cells > MaxQueued {
		err = Refuse(ErrBusy, "%d cells may wait in a context: let some finish, or use another context", MaxQueued)
	} else if err == nil {
		r.slot.cells++
	}
	in.mu.Unlock()
	if err != nil {
		return err
	}
	select {
	case r.slot.turn <- struct{}{}:
		return nil
	default:
		r.tell(Event{Kind: Queued})
	}
	select {
	case r.slot.turn <- struct{}{}:
		return nil
	case <-ctx.Done():
		err = context.Cause(ctx)
	case <-live.Done():
		err = in.cutOff()
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	r.slot.cells--
	return err
}

func (r *run) endTurn() {
	r.in.mu.Lock()
	defer r.in.mu.Unlock()
	r.slot.cells--
	r.slot.running = nil
	<-r.slot.turn
}

// prepare finds or starts the kernel, and records the cell. loss tells of a state that has gone
// with no caller knowing.
func (r *run) prepare(ctx context.Context) (k *kernel, loss string, err error) {
	in, s := r.in, r.slot
	in.mu.Lock()
	k, deleted := s.kernel, s.deleted
	s.running = r
	in.mu.Unlock()
	if deleted {
		return nil, "", noContext(s.ID)
	} else if ctx.Err() != nil {
		return nil, "", context.Cause(ctx)
	}
	if k == nil || k.life.Err() != nil {
		if k != nil && k.count.Load() > 0 && k.ready.Load() && !k.mourned {
			s.loss = k.obituary() + ". This cell runs in a new one, without the state of those before it."
		}
		if k, err = in.start(ctx, s); err != nil {
			return nil, "", err
		}
	}
	r.room, _ = in.sandbox.OutputLimit()
	if r.record, err = in.sandbox.Record(ctx, s.Context, &r.cell); err == nil {
		loss, s.loss = s.loss, ""
	}
	return k, loss, err
}

// carryOut sees the cell to its end.
func (r *run) carryOut(ctx context.Context, k *kernel) {
	finished := r.execute(k)
	if !finished && k.isDud() && r.halted.Err() == nil {
		// If there is no other to be had, the first one's end is the news.
		if cold, err := r.in.start(ctx, r.slot); err == nil {
			k = cold
			k.count.Store(1)
			finished = r.execute(k)
		}
	}
	r.conclude(k, finished)
}

// execute reports whether the kernel finished the cell, and lives. If not, it has ended.
func (r *run) execute(k *kernel) (finished bool) {
	over, finish := context.WithCancel(k.life)
	defer finish()
	// A kernel that says done without reading must not get one cell's bytes amid another's.
	var parts atomic.Int32
	l := &listener{r, func() {
		if parts.Add(1) == 3 {
			finish()
		}
	}}
	k.outputs[0].listener.Store(l)
	k.outputs[1].listener.Store(l)
	count := int(k.count.Load())
	go func() {
		request := kernels.Encode(k.language, r.request(k.language, count))
		<-k.greeted
		_, _ = k.Stdin.Write(request) // a failure shows as its end
		l.done()
	}()

	wait, wake := context.WithCancel(over)
	defer wake()
	defer context.AfterFunc(r.halted, wake)()
	select {
	case <-k.settled:
	case <-wait.Done():
	}
	began := time.Now()
	if r.began.Store(&began); r.cell.Timeout > 0 && r.in.sandbox.Sleep(r.cell.Timeout, wait.Done()) {
		r.stop(timedOut(r.cell.Timeout))
	}
	if <-wait.Done(); over.Err() == nil {
		r.interrupt(k, began, over.Done())
	}
	if <-over.Done(); parts.Load() == 3 && k.killed.Load() == nil {
		return true
	}
	<-k.life.Done()
	return false
}

func (r *run) request(language kernels.Language, count int) kernels.Request {
	if r.errand != nil {
		return *r.errand
	}
	return kernels.Request{Count: count, Code: r.code(language), Env: r.cell.Env}
}

// code returns the cell as its kernel takes it.
func (r *run) code(language kernels.Language) string {
	code := strings.TrimPrefix(r.cell.Code, "\uFEFF")
	if language != kernels.TypeScript {
		return code
	}
	code, err := r.in.sandbox.StripTypes(r.halted, code)
	if err != nil {
		return kernels.Throw("Error", "hotcell cannot strip the cell's types: "+err.Error())
	}
	return code
}
