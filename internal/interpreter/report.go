package interpreter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/receipt"
)

// The bounds on the parts of an [Error]. A value may be as long as a result's text, since smolagents
// sends an agent's answer in one, as JSON that a cut would break.
const maxName, maxValue, maxTraceback = 100, 1 << 20, 256 << 10

// A halt is why a cell is interrupted, with the name of its error.
type halt struct {
	Exit
	name string
}

func (h *halt) Error() string { return h.Why }

const exitInterrupted = receipt.ExitSignal + 2

var (
	interrupted = &halt{Exit{receipt.Canceled, exitInterrupted, "the cell was interrupted"}, Interrupted}
	abandoned   = &halt{Exit{receipt.Canceled, exitInterrupted, "the cell's caller left"}, Interrupted}
)

func timedOut(timeout time.Duration) *halt {
	return &halt{Exit{receipt.Timeout, receipt.ExitTimeout, fmt.Sprintf("the cell's timeout of %v was reached", timeout)}, TimedOut}
}

// tell passes an event on, and reports whether the caller took it. It and take are called with
// the lock held.
func (r *run) tell(e Event) bool {
	r.telling.Store(true)
	defer r.telling.Store(false)
	if r.emit != nil && r.emit(e) != nil {
		r.emit = nil
	}
	return r.emit != nil
}

// take returns how many of n bytes are within the limit on output. At the limit, it stops the cell.
func (r *run) take(n int) int {
	switch {
	case r.hurried.Load():
		r.full = true
		return 0
	case r.room < 0:
		return n
	case int64(n) > r.room && !r.full:
		_, reached := r.in.sandbox.OutputLimit()
		r.stop(&halt{Exit{receipt.Output, receipt.ExitKilled, reached}, OverOutput})
		r.full = true
		r.wanted.Store(true)
	}
	n = int(min(int64(n), r.room))
	r.room -= int64(n)
	return n
}

// charge counts a frame toward that limit.
func (r *run) charge(n int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.take(n)
}

func (r *run) print(fd int, data []byte, text *decoder) {
	r.mu.Lock()
	defer r.mu.Unlock()
	data = data[:r.take(len(data))]
	r.record.Output(fd, data)
	if whole := text.decode(data); whole != "" {
		r.tell(Event{Kind: Stdout + Kind(fd-1), Text: whole})
	}
}

// say adds text that the cell did not write.
func (r *run) say(fd int, text string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.take(len(text)); !r.full {
		r.tell(Event{Kind: Stdout + Kind(fd-1), Text: text})
	}
}

func (r *run) remark(text string) { r.say(2, "hotcell: "+text+"\n") }

func (r *run) show(result *Result) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.full {
		r.tell(Event{Kind: Shown, Result: result})
		r.record.Result(result)
	}
}

func (r *run) raise(e Error) {
	e = Error{cmp.Or(shorten(e.Name, maxName), "Error"), shorten(e.Value, maxValue), shorten(e.Traceback, maxTraceback)}
	if _, quoted, _ := strings.Cut(e.Value, "No module named '"); e.Name == "ModuleNotFoundError" && quoted != "" {
		module, _, _ := strings.Cut(quoted, "'")
		if hint := r.in.sandbox.ImportHint(module); hint != "" {
			e.Value, e.Traceback = e.Value+": "+hint, strings.TrimLeft(e.Traceback+"\n"+hint, "\n")
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.raised = cmp.Or(r.raised, &e)
}

// shorten cuts the middle out of a text that has too many bytes.
func shorten(text string, most int) string {
	const gap = " [cut] "
	if len(text) <= most {
		return text
	}
	half := (most - len(gap)) / 2
	return strings.ToValidUTF8(text[:half]+gap+text[len(text)-half:], "")
}

// conclude records how the cell ended, and then tells its caller.
func (r *run) conclude(k *kernel, finished bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	exit, failure := Exit{Outcome: receipt.Exited}, r.raised
	halted, _ := errors.AsType[*halt](context.Cause(r.halted))
	switch {
	case !finished:
		exit, failure = k.exit, &Error{Name: KernelDied, Value: k.obituary()}
		if exit.Why = "the kernel has ended: " + exit.Why; exit.Outcome == receipt.Memory {
			failure.Name = OutOfMemory
		} else if halted != nil {
			exit.Outcome, exit.Code, exit.Why = halted.Outcome, halted.Code, halted.Why+", and "+exit.Why
			failure.Value = halted.Why + ", and " + failure.Value
		}
		if k.ready.Load() {
			failure.Value += ". The context has lost its state, and its next cell runs in a new kernel."
		}
	case halted != nil:
		exit, failure = halted.Exit, &Error{Name: halted.name, Value: halted.Why + ". The context keeps its state."}
		if r.raised != nil {
			failure.Traceback = r.raised.Traceback
		}
		if r.hurried.Load() {
			failure.Value += " The end of its output was dropped, since the caller was slow to take it."
		}
	case failure != nil:
		exit.Code, exit.Why = 1, failure.Name
	}
	r.record.End(exit)
	if failure != nil && r.in.sandbox.State() == nil {
		// Some callers show the traceback alone.
		failure.Traceback = cmp.Or(failure.Traceback, failure.Name+": "+failure.Value)
		k.mourned = r.tell(Event{Kind: Failed, Error: failure}) && !finished
	}
}
