package wasm

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
	"github.com/hotcell-sandbox/hotcell/internal/tier/wasm/engine"
	"github.com/hotcell-sandbox/hotcell/internal/tier/wasm/wasi"
)

// Signals have Linux's numbers on every system.
const (
	sigInt, sigKill, sigPipe                     = 2, 9, 13
	sigChild, sigContinue, sigUrgent, sigResized = 17, 18, 23, 28
	firstStop, lastStop, lastSignal              = 19, 22, 64
)

// killed is the cause of a process's context.
type killed uint8

func (k killed) Error() string { return fmt.Sprint("killed by signal ", uint8(k)) }

// A process is a command: a goroutine, and the modules that it runs.
type process struct {
	wall    *wall
	pid     int
	command *wire.Command
	ctx     context.Context
	cancel  context.CancelCauseFunc
	ends    [3]end
	// openFiles is how many descriptors its module has.
	openFiles atomic.Int64
	// cleanups belong to its goroutine.
	cleanups []func()

	// Until announced is closed the host has had no reply, which can yet be an unrunnable error.
	announced  chan struct{}
	announce   func()
	unrunnable chan error
	// exit is set before exited is closed.
	exit   wire.Exit
	exited chan struct{}

	mu         sync.Mutex
	interrupts chan struct{}
}

func newProcess(w *wall, command *wire.Command) *process {
	p := &process{wall: w, command: command, announced: make(chan struct{}), unrunnable: make(chan error), exited: make(chan struct{})}
	p.ctx, p.cancel = context.WithCancelCause(context.Background())
	p.announce = sync.OnceFunc(func() { close(p.announced) })
	for fd := range p.ends {
		p.ends[fd] = end{process: p, attached: make(chan struct{})}
	}
	return p
}

// run is the life of the process.
func (p *process) run(program Program) {
	w, c := p.wall, p.command
	stderr := &p.ends[2]
	if c.Merge {
		stderr = &p.ends[1]
	}
	err := p.execute(program, &Process{
		Args: wire.Texts(c.Argv), Env: withPWD(wire.Texts(c.Env), c.Dir), Dir: c.Dir, Stdin: &p.ends[0], Stdout: &p.ends[1], Stderr: stderr,
		MaxOpen: int(w.plan.Limits.OpenFiles), Files: w.files, Memory: w.memory, process: p,
	})
	var words string
	if p.exit, words = p.conclude(err); words != "" {
		_, _ = fmt.Fprintf(stderr, "hotcell: %.1000s\n", words) // nobody may be reading
	}
	p.kill(sigKill) // for its streams, and any goroutine of the program's

	w.mu.Lock()
	if delete(w.alive, p); errors.Is(err, engine.ErrOutOfMemory) {
		w.oomKills++
	}
	w.mu.Unlock()
	p.announce()
	close(p.exited)
}

// execute frees all that a program held. A panic ends it alone, and not every tenant's sandboxes.
func (p *process) execute(program Program, given *Process) (err error) {
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("internal error: %v", r)
		}
		for _, cleanup := range slices.Backward(p.cleanups) {
			cleanup()
		}
		p.cleanups = nil
	}()
	return program(given)
}

// conclude returns how a process ends whose program has returned, and what it has to say.
func (p *process) conclude(err error) (exit wire.Exit, words string) {
	if signal, ok := errors.AsType[killed](context.Cause(p.ctx)); ok {
		return wire.Exit{Signal: uint8(signal)}, ""
	} else if code, ok := errors.AsType[wasi.Exit](err); ok || err == nil {
		return wire.Exit{Code: uint8(code)}, ""
	} else if errors.Is(err, engine.ErrOutOfMemory) {
		return wire.Exit{Signal: sigKill}, ""
	} else if trap, ok := errors.AsType[*engine.Trap](err); ok {
		return wire.Exit{Signal: trap.Signal()}, trap.Error()
	} else if _, ok := errors.AsType[unrunnable](err); !ok {
		return wire.Exit{Code: 1}, err.Error()
	}
	select {
	case p.unrunnable <- err:
	case <-p.announced:
		words = fmt.Sprintf("cannot run %.200q: %v", p.command.Argv[0], err)
	}
	return wire.Exit{Code: wire.CannotExecute}, words
}

// signal does what a signal does to a program that has no handlers, as a module cannot.
func (p *process) signal(signal int) error {
	p.mu.Lock()
	interrupts := p.interrupts
	p.mu.Unlock()
	switch {
	case signal < 0 || signal > lastSignal:
		return fmt.Errorf("there is no signal %d", signal)
	case signal == 0, signal == sigChild, signal == sigContinue, signal == sigUrgent, signal == sigResized:
	case firstStop <= signal && signal <= lastStop:
		return lacks("job control", "pause the sandbox")
	case signal == sigInt && interrupts != nil:
		select {
		case interrupts <- struct{}{}:
		default: // one is pending
		}
	default:
		p.kill(uint8(signal))
	}
	return nil
}

// kill ends the process at its next yield, and any wait of its at once. The first signal stands.
func (p *process) kill(signal uint8) {
	p.cancel(killed(signal))
	for fd := range p.ends {
		p.ends[fd].close()
	}
}
