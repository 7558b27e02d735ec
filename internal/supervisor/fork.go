//go:build linux

package supervisor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/guest"
	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
	"github.com/hotcell-sandbox/hotcell/internal/interpreter/preload"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
	"github.com/hotcell-sandbox/hotcell/internal/tier"
)

// provisionPreloaded is [Supervisor.provision] for a sandbox that a parent forks into. Where none
// can, the sandbox is built without, and says why: a cold start is slower, and no weaker.
func (s *Supervisor) provisionPreloaded(ctx context.Context, walls tier.Tier, o *order) (*Sandbox, error) {
	for first := true; ; first = false {
		b, err := s.provision(ctx, walls, o)
		switch {
		case !errors.Is(err, tier.ErrParent):
			return b, err
		case first && errors.Is(err, preload.ErrEnded):
			o.parent.retire()
		default:
			o.parent.bar(err)
			o.cold = err
		}
	}
}

// planFork finds the sandbox a parent, and waits until that is ready.
func (s *Supervisor) planFork(ctx context.Context, b *Sandbox, walls tier.Tier, o *order) error {
	err := o.cold
	if o.parent = nil; err == nil {
		o.parent, err = s.parentFor(ctx, b, walls, o.forked)
	}
	switch {
	case err == nil:
		b.plan.Beneath = o.parent.sandbox.wall.(tier.Parent)
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case o.forked:
		return fmt.Errorf("no interpreter was forked: %v", err) //nolint:errorlint // It is not to be tried again.
	default:
		b.say("Python starts cold, with nothing preloaded: %v", err)
	}
	return nil
}

func (s *Supervisor) parentFor(ctx context.Context, b *Sandbox, walls tier.Tier, execute bool) (*parent, error) {
	if _, ok := walls.(tier.Forking); !ok {
		return nil, fmt.Errorf("the %s tier cannot fork into a sandbox: the container tier can", walls.Name())
	}
	key, err := json.Marshal([]any{b.results.Tenant, b.receipt.Image, b.plan.Image.Path, &b.contract, execute})
	if err != nil {
		return nil, err
	}
	results := Results{Tenant: b.results.Tenant, Turn: b.results.Turn, Images: b.results.Images}
	o := &order{asked: parentContract(&b.contract), results: results, forked: execute}
	if execute {
		o.asked.Tool = nil // they are for the command, and any Python can execute that
	}
	p, err := s.parents.use(string(key), b.results.Tenant, func(ctx context.Context, p *parent) { s.live(ctx, p, walls, o) })
	if err != nil {
		return nil, err
	}
	select {
	case <-p.ready:
		if err = p.err; err == nil && p.sandbox.receipt.Image != b.receipt.Image {
			p.retire()
			err = errors.New("the image has just changed")
		}
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, p.Close())
	}
	b.held = append(b.held, p)
	return p, nil
}

// beginFork has the parent, if there is one, fork into the sandbox while its agent starts.
// adopt waits for that, and then gives the new process to the agent, if it has answered.
func (b *Sandbox) beginFork(p *parent) (adopt func() error) {
	if p == nil {
		return func() error { return nil }
	}
	forked := make(chan error, 1)
	go func() {
		var err error
		b.forked.pid, err = b.wall.(tier.Nested).Admit(p.program)
		forked <- err
	}()
	b.describeFork(p)
	return func() (err error) {
		if err = <-forked; err == nil && b.agent != nil {
			b.forked.id, err = b.agent.Adopt(b.forked.pid)
		}
		return err
	}
}

// describeFork adds to the receipt what the sandbox has from its parent.
func (b *Sandbox) describeFork(p *parent) {
	r, loaded := &b.receipt, &p.program.Loaded
	r.Preload = &receipt.Preload{Parent: p.sandbox.ID(), Modules: []string{}, Shared: []string{"address layout", "hash seed"}}
	r.Trusted = append(r.Trusted, receipt.Component{Name: "python", Version: fmt.Sprintf("%.40s", loaded.Python)})
	for _, name := range b.contract.Preload {
		if version, ok := loaded.Modules[name]; ok {
			r.Preload.Modules = append(r.Preload.Modules, name)
			r.Trusted = append(r.Trusted, receipt.Component{Name: name, Version: fmt.Sprintf("%.40s", version)})
		} else {
			r.Preload.Missing = append(r.Preload.Missing, name)
		}
	}
	r.Assumptions = append(r.Assumptions,
		"the parent's Python and all that it imported are sound: it can enter each sandbox that it has forked into",
		"the first Python interpreter shares its address layout and its hash seed with the others of the same parent")
	if len(r.Preload.Missing) > 0 {
		b.say("%s", b.howToGet(r.Preload.Missing...))
	}
}

// ProvisionForked is [Supervisor.Provision] for a command that a forked interpreter executes, with
// all that the fork has left it. So the promises can be tested from where a cell stands.
func (s *Supervisor) ProvisionForked(ctx context.Context, asked *contract.Contract, results Results) (*Sandbox, error) {
	if err := asked.Validate(); err != nil {
		return nil, err
	}
	walls, err := s.tier(asked.Tier)
	if err != nil {
		return nil, err
	}
	return s.provisionPreloaded(ctx, walls, &order{asked: asked, results: results, preload: true, forked: true})
}

// start starts a one-shot run's command.
func (b *Sandbox) start(command *wire.Command) (*guest.Process, error) {
	if b.forked.id == 0 {
		return b.agent.Start(command)
	} else if command.Terminal != nil || command.Merge {
		return nil, errors.New("a forked interpreter has three pipes for its stdio: ask for no terminal, and keep stdout and stderr apart")
	}
	process, err := b.takeForked()
	if err == nil {
		_, err = process.Stdin.Write(preload.Execution(command))
	}
	return process, err
}
