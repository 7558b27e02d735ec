//go:build !linux

package supervisor

import (
	"context"
	"errors"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/guest"
	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
	"github.com/hotcell-sandbox/hotcell/internal/tier"
)

// No tier forks here, so there is never a parent.
type (
	parent  struct{}
	parents struct{}
)

var errNoFork = errors.New("an interpreter is forked only on Linux")

func (s *Supervisor) provisionPreloaded(ctx context.Context, walls tier.Tier, o *order) (*Sandbox, error) {
	return s.provision(ctx, walls, o)
}

func (*Supervisor) planFork(_ context.Context, b *Sandbox, _ tier.Tier, _ *order) error {
	b.say("Python starts cold, with nothing preloaded: %v", errNoFork)
	return nil
}

func (*Sandbox) beginFork(*parent) (adopt func() error) { return func() error { return nil } }

func (b *Sandbox) start(command *wire.Command) (*guest.Process, error) { return b.agent.Start(command) }

// ProvisionForked refuses.
func (*Supervisor) ProvisionForked(context.Context, *contract.Contract, Results) (*Sandbox, error) {
	return nil, errNoFork
}

// RetireParents has none to retire.
func (*Supervisor) RetireParents(string) {}

// Close has no parents to end.
func (*Supervisor) Close() error { return nil }
