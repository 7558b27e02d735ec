package quickjs

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/tier/wasm"
	"github.com/hotcell-sandbox/hotcell/internal/tier/wasm/engine"
	"github.com/hotcell-sandbox/hotcell/internal/tier/wasm/quickjs/rewrite"
)

// stackSize is where QuickJS throws a RangeError. The module has 1 MiB of stack, and past that it traps.
const stackSize = 896 << 10

// countdownOffset is that of interrupt_counter in the pinned module's JSContext.
const countdownOffset = 292

// A runner is one instance, and the event loop that drives javascript/kernel.js in it.
type runner struct {
	vm
	// ctx is done once the process is killed.
	ctx     context.Context
	process *wasm.Process
	module  *engine.Builtin
	library *library
	// hooks is what kernel.js exports.
	hooks value
	// stdin is nil in a kernel, whose own has the requests. frames is nil in a program.
	stdin  io.Reader
	frames *framer
	// held is how much of the sandbox's memory is taken for what the host holds.
	held int64
	// pending is what the function named work does, once.
	pending func()

	// interrupts is nil unless a cell may be interrupted. interrupted is set once it has been.
	interrupts  <-chan struct{}
	interrupted bool
	// countdown is the address of how many more steps QuickJS takes before it asks about that.
	countdown uint32
	// discarding is set while the jobs of an interrupted cell are thrown away.
	discarding bool
}

// options are those of start in kernel.js.
type options struct {
	Environ   []string `json:"environ,omitempty"`
	Dir       string   `json:"dir"`
	Argv      []string `json:"argv"`
	IsProgram bool     `json:"isProgram"`
}

func (r *runner) boot(o options) error {
	instance, err := r.process.Instantiate(r.module)
	if err != nil {
		return err
	}
	instance.Data, r.instance = r, instance
	if r.call("_initialize"); r.call("qjs_init") != 0 {
		return engine.ErrOutOfMemory
	}
	r.scratch, r.undefined = r.allocated(r.call("wasm_malloc", 4*maxArguments)), r.newUndefined()
	r.call("qjs_set_max_stack_size", stackSize)
	r.countdown, instance.Tick = r.call("qjs_get_context_ptr")+countdownOffset, r.hasten

	// A program is often its process's only one, and needs few of the files.
	if !o.IsProgram {
		r.library.fill(&r.vm)
	}
	boot, err := r.library.load(&r.vm, loader)
	if err != nil {
		return err
	}
	hooks, threw := r.invoke(boot, r.newHost())
	if r.hooks = hooks; threw {
		r.broken()
	}
	r.free(boot)
	for _, handler := range [...]string{"qjs_set_interrupt_handler", "qjs_set_promise_rejection_handler", "qjs_set_module_loader"} {
		r.call(handler, 1)
	}
	if _, threw := r.hook("start", r.newJSON(o)); threw {
		r.broken()
	}
	return nil
}

func (r *runner) newJSON(of any) value {
	text, _ := json.Marshal(of) // strings and booleans cannot fail
	return r.newString(string(text))
}

// invokeHook calls a function of kernel.js.
func (r *runner) invokeHook(name string, arguments ...value) (result value, threw bool) {
	function := r.property(r.hooks, name)
	defer r.free(function)
	return r.invoke(function, arguments...)
}

// hook is invokeHook for one that returns a number or nothing.
func (r *runner) hook(name string, arguments ...value) (result float64, threw bool) {
	returned, threw := r.invokeHook(name, arguments...)
	if threw {
		return 0, true
	}
	defer r.free(returned)
	return r.number(returned), false
}

// caught takes the exception of a cell that was not interrupted. The only other that a script
// cannot catch is for a request that no 32-bit memory could meet, of which the engine never hears.
func (r *runner) caught() value {
	thrown := r.exception()
	if r.call("qjs_is_uncatchable_error", thrown) != 0 {
		r.fail(engine.ErrOutOfMemory)
	}
	return thrown
}

// broken gives up on a kernel whose own code has thrown, as it may if a cell has changed what it uses.
func (r *runner) broken() {
	const most = 500
	said := r.utf8(r.caught())
	r.fail(errors.New("the kernel is broken: " + string(r.view(span{said.at, min(said.size, most)}))))
}

// rewritten scans a source from within a call into the instance. Only there is the work counted
// as the sandbox's CPU time, and held or ended with the sandbox.
func (r *runner) rewritten(source string, as func(string, func()) rewrite.Script) (script rewrite.Script) {
	r.pending = func() { script = as(source, r.instance.Yield) }
	name := r.put("work")
	work := r.allocated(r.call("qjs_new_host_function", name.at, name.size, 0))
	result, threw := r.invoke(work)
	if threw {
		r.broken()
	}
	r.free(result, work)
	r.release(name)
	return script
}

// run returns once a script is over, or has been interrupted.
func (r *runner) run(script rewrite.Script, filename string, env map[string]string) {
	cell := r.newJSON(struct {
		Filename  string            `json:"filename"`
		HasResult bool              `json:"hasResult"`
		Env       map[string]string `json:"env,omitempty"`
	}{filename, script.HasResult, env})
	text := r.newString(script.Text)
	r.giveBack()
	_, threw := r.hook("begin", text, cell)
	for !threw && !r.isInterrupted() {
		if ran := r.runJob(); ran != 0 {
			if threw = ran < 0; threw && !r.interrupted {
				_, threw = r.hook("threw", r.caught())
			}
			continue
		}
		var milliseconds float64
		if milliseconds, threw = r.hook("step"); milliseconds < 0 {
			return
		} else if milliseconds > 0 {
			r.sleep(time.Duration(min(milliseconds, float64(time.Hour/time.Millisecond)) * float64(time.Millisecond)))
		}
	}
	switch {
	case !r.interrupted:
		r.broken()
	case threw:
		r.abandon(r.exception())
	default:
		r.abandon(r.newUndefined())
	}
}

// runJob runs one of the promises'. It returns 0 if there is none, and less if it threw.
func (r *runner) runJob() int32 { return int32(r.call("qjs_execute_pending_job")) }

func (r *runner) sleep(d time.Duration) {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-r.interrupts:
		r.interrupted = true
	case <-r.ctx.Done():
		r.fail(r.ctx.Err())
	}
}

// isInterrupted stays so until the cell is abandoned, since some of QuickJS's own functions catch
// the error that no script can.
func (r *runner) isInterrupted() bool {
	select {
	case <-r.interrupts:
		r.interrupted = true
	default:
	}
	return r.interrupted
}

// hasten has QuickJS notice an interrupt at its next step. By itself it asks every 10,000, and
// one may be a long sort.
func (r *runner) hasten() {
	if r.isInterrupted() {
		r.setWord(r.countdown, 0)
	}
}

// abandon ends a cell that was interrupted, so that no part of it runs later.
func (r *runner) abandon(thrown value) {
	r.interrupts, r.interrupted, r.discarding = nil, false, true
	// QuickJS cannot drop a job. But with no stack, each fails before it has run any script.
	r.call("qjs_set_max_stack_size", 1)
	for ran := r.runJob(); ran != 0; ran = r.runJob() {
		if ran < 0 {
			r.free(r.exception())
		}
	}
	r.call("qjs_set_max_stack_size", stackSize)
	r.discarding = false
	if _, threw := r.hook("abandon", thrown); threw {
		r.broken()
	}
}
