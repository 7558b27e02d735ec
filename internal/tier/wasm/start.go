package wasm

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
	"github.com/hotcell-sandbox/hotcell/internal/tier/wasm/engine"
	"github.com/hotcell-sandbox/hotcell/internal/tier/wasm/rewrite"
	"github.com/hotcell-sandbox/hotcell/internal/tier/wasm/vfs"
)

// compileWait is how long the reply to a start waits for the compiler. The host begins a
// command's timeout at that reply, and takes an agent for lost after ten seconds.
const compileWait = 7 * time.Second

// start runs a command. If the command itself is at fault, the reply has the status that a shell would give.
func (w *wall) start(id int, command *wire.Command) (wire.Reply, error) {
	switch {
	case len(command.Argv) == 0:
		return wire.Reply{}, errors.New("no command")
	case command.Terminal != nil:
		return wire.Reply{Status: wire.CannotExecute}, lacks("terminals", "run it without one")
	}
	if info, err := w.files.Stat(command.Dir, true); err != nil {
		return wire.Reply{Status: wire.NoFolder}, err
	} else if !info.Mode.IsDir() {
		return wire.Reply{Status: wire.NoFolder}, vfs.ENOTDIR
	}
	program, status, err := w.find(command)
	if err != nil {
		return wire.Reply{Status: status}, err
	}
	p := newProcess(w, command)
	if err := w.admit(id, p); err != nil {
		return wire.Reply{Status: wire.CannotExecute}, err
	}
	go p.run(program)
	defer p.announce()
	select {
	case err := <-p.unrunnable:
		<-p.exited
		w.forget(id)
		return wire.Reply{Status: wire.CannotExecute}, err
	case <-p.announced:
	case <-time.After(compileWait):
	}
	return wire.Reply{Pid: p.pid}, nil
}

// find returns the file helper, a program of the tier's, or one that runs a module in a file.
func (w *wall) find(command *wire.Command) (program Program, status int, err error) {
	name := string(command.Argv[0])
	if command.Self {
		return serveFiles, 0, nil
	} else if program := w.tier.Programs[name]; program != nil {
		return program, 0, nil
	}
	file := name
	if !path.IsAbs(name) {
		file = command.Dir + "/" + name
	}
	switch info, err := w.files.Stat(file, true); {
	case errors.Is(err, vfs.ENOENT) && strings.HasSuffix(name, ".wasm"):
		return nil, wire.NotFound, errors.New("the sandbox has no such file: make the module an input, or upload it")
	case errors.Is(err, vfs.ENOENT):
		return nil, wire.NotFound, lacks("shell or native programs", "name a WASI module")
	case err != nil:
		return nil, wire.CannotExecute, err
	case info.Mode.IsDir():
		return nil, wire.CannotExecute, vfs.EISDIR
	default:
		return func(p *Process) error { return p.runModule(file) }, 0, nil
	}
}

// admit counts a process as alive, if there is room for one.
func (w *wall) admit(id int, p *process) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.held || w.destroyed {
		return errors.New("the sandbox is ending")
	} else if limit := w.plan.Limits.Pids; int64(len(w.alive)) >= int64(limit) {
		w.refusedStart = true
		return fmt.Errorf("the sandbox is at its pids limit of %s: end a command first", limit)
	}
	w.lastPid++
	p.pid, w.processes[id], w.alive[p] = w.lastPid+1, p, struct{}{} // elsewhere, 1 is the agent
	w.mostAlive = max(w.mostAlive, len(w.alive))
	return nil
}

// An unrunnable error means that none of a command's code has run, or can.
type unrunnable struct{ error }

func (u unrunnable) Unwrap() error { return u.error }

// runModule is the [Program] of a module in the sandbox.
func (p *Process) runModule(name string) error {
	w := p.wall
	file, err := w.files.Open(name, vfs.Read)
	if err != nil {
		return unrunnable{err}
	}
	module, err := w.tier.engine.Load(p.ctx, w.plan.Tenant, file)
	if file.Close(); errors.Is(err, rewrite.ErrNotModule) {
		return unrunnable{fmt.Errorf("%w, and %w", err, lacks("shell or native programs", "build it for wasip1"))}
	} else if err != nil {
		return unrunnable{err}
	}
	p.cleanups = append(p.cleanups, module.Release)
	if !w.hold(module) {
		return engine.ErrOutOfMemory
	}
	p.cleanups = append(p.cleanups, func() { w.letGo(module) })
	instance, err := p.instantiate(module)
	if err == nil {
		_, err = instance.Call("_start")
	}
	if errors.Is(err, engine.ErrNoExport) {
		return unrunnable{errors.New("it exports no _start: build it as a WASI command, and not as a library")}
	} else if _, ok := errors.AsType[*engine.LinkError](err); ok {
		return unrunnable{err}
	}
	return err
}

// hold charges the sandbox for a module's code, unless another of its commands runs the same.
func (w *wall) hold(module *engine.Module) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.modules[module] == 0 && !w.memory.Take(module.Size()) {
		return false
	}
	w.modules[module]++
	return true
}

func (w *wall) letGo(module *engine.Module) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.modules[module]--; w.modules[module] == 0 {
		delete(w.modules, module)
		w.memory.Give(module.Size())
	}
}

// withPWD sets the variable from which Go's runtime learns its working directory.
func withPWD(env []string, dir string) []string {
	return append(slices.DeleteFunc(env, func(v string) bool { return strings.HasPrefix(v, "PWD=") }), "PWD="+dir)
}
