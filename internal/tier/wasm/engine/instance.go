package engine

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"
	"weak"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"
	"github.com/tetratelabs/wazero/experimental"

	"github.com/hotcell-sandbox/hotcell/internal/tier/wasm/budget"
	"github.com/hotcell-sandbox/hotcell/internal/tier/wasm/rewrite"
	"github.com/hotcell-sandbox/hotcell/internal/tier/wasm/wasi"
)

// ErrOutOfMemory ends an instance that needed more than its sandbox had left.
var ErrOutOfMemory = errors.New("out of memory")

// ErrNoExport is the error of a call of what is not there.
var ErrNoExport = errors.New("it exports no such function")

// A LinkError means that a module imports what is not offered, or that its data does not fit it.
type LinkError struct{ cause error }

func (e *LinkError) Error() string {
	return fmt.Sprintf("it is not a program for WASI preview 1: %.300q", e.cause.Error())
}

// A Host is what an instance draws on.
type Host struct {
	Memory *budget.Memory
	CPU    *budget.CPU
	WASI   wasi.Config
	// Broker is nil for a sandbox that has no operations.
	Broker Broker
}

// An Instance is a module with its memory and descriptors. It is for one goroutine, and must be closed.
type Instance struct {
	// Data is the caller's, for its host functions.
	Data any
	// Tick, if set, is called each time that the module has burnt its fuel.
	Tick func()

	ctx    context.Context
	host   Host
	module api.Module
	system *wasi.System
	memory *linear
	thread budget.Thread
	// taken is what the instance holds of the sandbox's memory.
	taken int64
	// call is the innermost that is under way. spare holds some that have ended, until
	// the collector takes them, so that an idle instance holds no stack.
	call  *call
	spare map[string]weak.Pointer[call]
	// fatal is why the instance can run no more.
	fatal error
}

type instanceKey struct{}

// From returns the instance that has called a host function.
func From(ctx context.Context) *Instance { return ctx.Value(instanceKey{}).(*Instance) }

// Instantiate makes an instance, and runs the module's start function if it has one, but no
// export. Once ctx is done, the instance's calls fail with its cause.
func (m *Module) Instantiate(ctx context.Context, host *Host) (_ *Instance, err error) {
	i := &Instance{host: *host, thread: budget.Thread{CPU: host.CPU}, spare: map[string]weak.Pointer[call]{}}
	i.ctx = context.WithValue(ctx, instanceKey{}, i)
	defer func() {
		if i.thread.Rest(); err != nil {
			i.Close()
		}
	}()
	if err := i.thread.Run(ctx); err != nil {
		return nil, err
	} else if !i.take(m.footprint.Overhead) {
		return nil, i.fatal
	}
	if i.memory, err = newLinear(i, &m.engine.room, m.footprint.Initial, m.footprint.Maximum); err != nil {
		return nil, err
	}
	if i.system, err = wasi.New(&host.WASI, i); err != nil {
		return nil, err
	}
	// wazero's own WASI is not linked. Without a source it would seed a fake one, which is slow.
	config := wazero.NewModuleConfig().WithName("").WithStartFunctions().WithRandSource(rand.Reader)
	module, err := m.runtime.InstantiateModule(experimental.WithMemoryAllocator(i.ctx, i.memory), m.compiled, config)
	if err != nil {
		return nil, &LinkError{err}
	}
	i.module = module
	if _, err := i.Call(rewrite.Start); err != nil && !errors.Is(err, ErrNoExport) {
		return nil, err
	}
	return i, nil
}

// Call calls an export, and returns its first result if it has one. A host function may use
// it. After an error other than [ErrNoExport], such as a [*Trap] or a [wasi.Exit], all calls fail.
func (i *Instance) Call(name string, params ...uint64) (uint64, error) {
	if i.fatal != nil {
		return 0, i.fatal
	}
	c, err := i.prepare(name)
	if err != nil {
		return 0, err
	}
	if !i.thread.Running() {
		defer i.thread.Rest()
	}
	if i.check() != nil {
		return 0, i.fatal
	}
	outer := i.call
	i.call = c
	results, err := c.function.Call(i.ctx, params...)
	i.call = outer
	if i.finish(name, c); i.fatal == nil && err != nil {
		i.fatal = explain(err)
	}
	if i.fatal != nil || len(results) == 0 {
		return 0, i.fatal
	}
	return results[0], nil
}

// check charges for the stack, and waits for the sandbox's turn. It returns why the instance must end, if it must.
func (i *Instance) check() error {
	if c := i.call; c != nil && i.fatal == nil {
		if more := int64(c.stack.Len()) - c.charged; more > 0 && i.take(more) {
			c.charged += more
		}
	}
	if i.fatal == nil {
		i.fatal = i.thread.Yield(i.ctx)
	}
	return i.fatal
}

// Yield is for a host function that works for long. It unwinds an instance that must end.
func (i *Instance) Yield() {
	if err := i.check(); err != nil {
		panic(err) // wazero recovers it, and the call fails
	}
}

// Idle is for a host function that may block. Meanwhile the instance holds no thread, uses no
// CPU time and counts as frozen. wait must return once Done is closed.
func (i *Instance) Idle(wait func()) {
	if i.call == nil {
		wait() // no call is under way
		return
	}
	i.Yield()
	i.thread.Rest()
	wait()
	i.Yield()
}

// Done is closed once the instance has been told to end.
func (i *Instance) Done() <-chan struct{} { return i.ctx.Done() }

// CPUTime returns the time that the instance has run.
func (i *Instance) CPUTime() time.Duration { return i.thread.Used() }

// Memory returns the linear memory. No slice of it may be used after Close.
func (i *Instance) Memory() api.Memory { return i.module.Memory() }

// Global returns an exported global, or nil.
func (i *Instance) Global(name string) api.Global { return i.module.ExportedGlobal(name) }

// Close frees all that the instance holds. No call may be under way. It is safe to repeat.
func (i *Instance) Close() {
	if i.module != nil {
		_ = i.module.Close(context.Background()) // it holds no file
	}
	if i.system != nil {
		i.system.Close()
	}
	if i.memory != nil {
		i.memory.release()
	}
	if i.give(i.taken); i.fatal == nil {
		i.fatal = errors.New("the instance is closed")
	}
}

func (i *Instance) take(n int64) bool {
	if !i.host.Memory.Take(n) {
		i.fatal = ErrOutOfMemory
		return false
	}
	i.taken += n
	return true
}

func (i *Instance) give(n int64) {
	i.host.Memory.Give(n)
	i.taken -= n
}
