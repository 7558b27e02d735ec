package wasm

import (
	"context"
	"io"
	"os"

	"github.com/hotcell-sandbox/hotcell/internal/tier/wasm/budget"
	"github.com/hotcell-sandbox/hotcell/internal/tier/wasm/engine"
	"github.com/hotcell-sandbox/hotcell/internal/tier/wasm/vfs"
	"github.com/hotcell-sandbox/hotcell/internal/tier/wasm/wasi"
)

// A Program is a command that is part of hotcell. It must return soon after its process is
// killed. With nil it exits with 0, and with an error of [engine.Instance.Call] as that says.
// Any other error is printed, and it exits with 1.
type Program func(*Process) error

// A Process is what a [Program] is given. Its fields are what its next instance is given in turn.
type Process struct {
	Args, Env []string
	Dir       string
	// These block, and fail once the process is killed.
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// MaxOpen is the limit on open files.
	MaxOpen int
	// AbsolutePaths is for a module that changes to PWD by itself. No "." is then preopened.
	AbsolutePaths bool

	// Files and Memory are the sandbox's.
	Files  *vfs.FS
	Memory *budget.Memory

	*process
}

// Context is done once the process is killed.
func (p *Process) Context() context.Context { return p.ctx }

// Interrupts returns where SIGINT comes, which from now on does not kill the process.
func (p *Process) Interrupts() <-chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.interrupts == nil {
		p.interrupts = make(chan struct{}, 1)
	}
	return p.interrupts
}

// Lend shows a file or folder of the host in the sandbox, read-only. The same again does nothing.
func (p *Process) Lend(inside, hostPath string) error {
	info, err := os.Stat(hostPath)
	if err != nil {
		return err
	}
	return p.Files.Lend(inside, hostPath, info.IsDir())
}

// Instantiate makes an instance of a module of the operator's. It is closed when the program
// returns, from whose goroutine this must be called.
func (p *Process) Instantiate(builtin *engine.Builtin) (*engine.Instance, error) {
	module, err := p.wall.tier.engine.LoadBuiltin(p.ctx, builtin)
	if err != nil {
		return nil, err
	}
	p.cleanups = append(p.cleanups, module.Release)
	return p.instantiate(module)
}

func (p *Process) instantiate(module *engine.Module) (*engine.Instance, error) {
	p.announce()
	config := wasi.Config{
		Args: p.Args, Env: p.Env, Files: p.Files, MaxOpen: p.MaxOpen, Open: &p.openFiles,
		Streams: map[int]wasi.Stream{0: {Reader: p.Stdin}, 1: {Writer: p.Stdout}, 2: {Writer: p.Stderr}},
	}
	if !p.AbsolutePaths {
		config.Dir = p.Dir
	}
	instance, err := module.Instantiate(p.ctx, &engine.Host{Memory: p.Memory, CPU: p.wall.cpu, WASI: config, Broker: p.wall.plan.Broker})
	if err == nil {
		p.cleanups = append(p.cleanups, instance.Close)
	}
	return instance, err
}
