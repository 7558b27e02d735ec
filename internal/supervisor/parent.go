//go:build linux

package supervisor

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/docker/go-units"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/guest"
	"github.com/hotcell-sandbox/hotcell/internal/interpreter/preload"
	"github.com/hotcell-sandbox/hotcell/internal/tier"
)

// A parent is a sandbox whose one command has imported a contract's modules, and forks itself
// into other sandboxes. It has no network, is lent nothing of theirs, and runs no cell.
type parent struct {
	all         *parents
	key, tenant string
	// end destroys it.
	end func()

	// ready is closed once err, or else sandbox and program, are set.
	ready   chan struct{}
	err     error
	sandbox *Sandbox
	program *preload.Parent

	// The rest is guarded by the lock of all. A barred one has only its err.
	users  int
	used   time.Time
	expiry *time.Timer
	barred bool
}

// parentContract returns that of the parent of sandboxes with the contract c.
func parentContract(c *contract.Contract) *contract.Contract {
	return &contract.Contract{
		Tier: c.Tier, Image: c.Image, User: c.User, Tool: c.Tool, Env: c.Env, Preload: c.Preload,
		Command: []string{"python3"}, BestEffort: true,
		Limits: contract.Limits{
			// A page that it replaces is still counted as its own while a child has it.
			Memory: c.Limits.Memory + 2*units.GiB, Disk: 256 * units.MiB,
			// Libraries size their pools of threads by the processors that they find.
			CPUs: c.Limits.CPUs, OpenFiles: max(c.Limits.OpenFiles, 256), Timeout: contract.None,
		},
	}
}

// live is a parent's whole life.
func (s *Supervisor) live(ctx context.Context, p *parent, walls tier.Tier, o *order) {
	if p.err = s.raise(ctx, p, walls, o); p.err != nil && ctx.Err() == nil {
		p.bar(p.err)
	}
	if close(p.ready); p.err == nil {
		<-ctx.Done()
	}
	if p.sandbox == nil {
		return
	}
	if err := p.sandbox.Discard(); err != nil {
		p.all.mu.Lock()
		defer p.all.mu.Unlock()
		p.all.undestroyed = fmt.Errorf("cannot destroy a preloaded parent, so a later run will try: %w", err)
	}
}

// raise builds a parent's sandbox, and returns once its program is ready to fork.
func (s *Supervisor) raise(ctx context.Context, p *parent, walls tier.Tier, o *order) (err error) {
	if p.program, o.socket, err = preload.New(); err != nil {
		return err
	}
	context.AfterFunc(ctx, p.program.Close)
	p.sandbox, err = s.provision(ctx, walls, o)
	if _ = o.socket.Close(); err != nil {
		return err
	}
	b := p.sandbox
	argv, source := preload.Command(b.contract.Preload, o.forked)
	b.contract.Command = argv
	command := b.command(new(Stdio))
	command.Dir = "/"
	process, err := b.agent.Start(command)
	if _, missing := errors.AsType[*guest.ExecError](err); missing {
		return fmt.Errorf("cannot run python3: %w", err)
	} else if err != nil {
		return err
	}
	go feed(process.Stdin, bytes.NewReader(source))
	lastWords := make(chan error, 1)
	go func() {
		lastWords <- lastWordsOf(process)
		p.program.Close()
		<-p.ready // or one that fails would not be barred in time
		p.retire()
	}()
	if err := p.awaitImports(); errors.Is(err, preload.ErrEnded) && ctx.Err() == nil {
		select {
		case err = <-lastWords:
		case <-ctx.Done():
		}
		return err
	} else if err != nil {
		return err
	}
	return b.wall.(tier.Parent).Seal()
}

// awaitImports holds them to the parent's limits, which may have no other enforcer. After that
// the parent only forks.
func (p *parent) awaitImports() error {
	imported := make(chan error, 1)
	go func() { imported <- p.program.Await() }()
	for b, tick := p.sandbox, fastestTick; ; {
		select {
		case err := <-imported:
			return err
		case <-time.After(tick):
		}
		tick = b.meters.sampleHost(b.wall)
		if used := &b.meters.host; used.OutOfMemory || used.OutOfDisk || used.ForkRefused {
			limits := &b.contract.Limits
			return fmt.Errorf("the imports needed more than %s of memory, %s of disk or %d processes", limits.Memory, limits.Disk, limits.Pids)
		}
	}
}

// lastWordsOf waits for the end of a process, and returns the last line of its output.
func lastWordsOf(process *guest.Process) error {
	var last lastBytes
	_, _ = io.Copy(&last, process.Stdout) // an error is the end too
	exit, err := process.Wait()
	if exit.Signal != 0 {
		return fmt.Errorf("python3 was killed by signal %d", exit.Signal)
	}
	words := bytes.TrimSpace(last)
	return cmp.Or(err, fmt.Errorf("python3 said %.300q", words[bytes.LastIndexByte(words, '\n')+1:]))
}

type lastBytes []byte

func (b *lastBytes) Write(p []byte) (int, error) {
	const kept = 4096
	*b = append(*b, p...)
	*b = (*b)[max(len(*b)-kept, 0):]
	return len(p), nil
}
