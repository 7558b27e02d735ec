// Package supervisor takes a sandbox through its life: it checks the contract,
// has a tier build the wall, runs the command within its limits, collects the
// results and writes the receipt. Every deadline and decision is made here, on
// the host.
package supervisor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/audit"
	"github.com/hotcell-sandbox/hotcell/internal/broker"
	"github.com/hotcell-sandbox/hotcell/internal/broker/operation"
	"github.com/hotcell-sandbox/hotcell/internal/egress"
	"github.com/hotcell-sandbox/hotcell/internal/export"
	"github.com/hotcell-sandbox/hotcell/internal/guest"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
	"github.com/hotcell-sandbox/hotcell/internal/state"
	"github.com/hotcell-sandbox/hotcell/internal/tier"
)

// A Supervisor provisions sandboxes.
type Supervisor struct {
	State *state.Dir
	// Tiers lists the walls on offer. The first is the default.
	Tiers []tier.Tier
	// Fallback, if set, serves a contract that names no tier on a host where the
	// default is unavailable.
	Fallback tier.Tier
	// Version is hotcell's own, for receipts.
	Version string
	// Images is for a contract that names one.
	Images Images
	// Broker returns the process's one. It is called only for a sandbox that has a secret or an operation.
	Broker func() (*broker.Broker, error)
	// Progress, if set, is told of a repository's download, a line at a time.
	Progress func(line string)
	// Strict refuses a weaker enforcer for a default limit too.
	Strict bool
	// Replica is set on a server with a shared database, before its first sandbox.
	Replica *tier.Replica

	warden  warden
	parents parents
}

// Results says where a run's results go, besides the artifact store.
type Results struct {
	// Out is the folder for the exports.
	Out string
	// Patch, if set, takes the workspace's changes, even if there are none.
	Patch func(io.Reader) error
	// Tenant, if set, owns the artifacts, which are then the exports' only copy.
	Tenant string
	// Reach bounds the network that the tenant can ask for.
	Reach egress.Reach
	// Operations are those that the operator has declared.
	Operations operation.Catalog
	// Turn, if set, waits until the wall may be built, which it is until done is called.
	Turn func(context.Context) (done func(), err error)
	// Passed, if set, follows each piece of output, and may hold up the next.
	Passed func(bytes int)
	// Room, if set, takes room for the artifacts, or says why there is none. They are being
	// written until done is called.
	Room func(bytes int64) (done func(), err error)
	// Pending, if set, counts the bytes of cells' results that the host holds for the tenant.
	Pending *atomic.Int64
	// Erased, if set, is that of the tenant's [audit.Trail].
	Erased *atomic.Bool
	// Images, if set, is in place of the supervisor's own, and Cache is that of the [tier.Plan].
	Images Images
	Cache  string
	// Building readies a session for [Session.Layer].
	Building bool
	// Volumes are mounted in a session, and Restore is what it starts from.
	Volumes []tier.Volume
	Restore *Restoring
}

// Provision checks a contract and builds its sandbox. No workload code has run when
// it returns, and after an error nothing is left. Canceling ctx gives up on a
// download or a copy. The caller must call [Sandbox.Collect].
func (s *Supervisor) Provision(ctx context.Context, asked *contract.Contract, results Results) (*Sandbox, error) {
	if err := asked.Validate(); err != nil {
		return nil, err
	}
	walls, err := s.tier(asked.Tier)
	if err != nil {
		return nil, err
	}
	b, err := s.provision(ctx, walls, &order{asked: asked, results: results})
	unavailable, _ := errors.AsType[*tier.Unavailable](err)
	if unavailable == nil || asked.Tier != "" || s.Fallback == nil {
		return b, err
	}
	notice := fmt.Sprintf("using the %s tier: %v (`hotcell doctor` has the fix)", s.Fallback.Name(), unavailable.Cause)
	b, fallbackErr := s.provision(ctx, s.Fallback, &order{asked: asked, results: results, notice: notice})
	if fallbackErr != nil {
		return nil, errors.Join(err, fallbackErr)
	}
	return b, nil
}

// An order is what a sandbox is built from.
type order struct {
	asked   *contract.Contract
	results Results
	// notice becomes the sandbox's first message.
	notice string
	// session is the name of a [Session], if it is one.
	session string

	// preload asks for a parent, and forked that its child be the run's command.
	preload, forked bool
	// parent is the one that was last found, and cold is why no other is to be looked for.
	parent *parent
	cold   error
	// socket is set if the sandbox is itself a parent.
	socket *os.File
}

// provision builds a sandbox on one tier.
func (s *Supervisor) provision(ctx context.Context, walls tier.Tier, o *order) (_ *Sandbox, err error) {
	b := &Sandbox{contract: o.asked.WithDefaults(), traits: walls.Traits(), state: s.State, results: o.results}
	if s.State.Contained() {
		return nil, state.ErrContained
	} else if o.session != "" {
		b.contract = WithSessionDefaults(*o.asked, b.traits)
	}
	defer func() {
		if err != nil {
			b.letGo()
		}
	}()
	b.contract.Tier = walls.Name()
	b.receipt = receipt.Receipt{Version: receipt.Version, ID: receipt.NewID(), Tenant: o.results.Tenant, Sandbox: o.session, Network: receipt.Network{Access: "none"}}
	b.receipt.RunID = audit.CallerOf(ctx).Run
	b.enter(receipt.Requested)

	if err := s.plan(ctx, b, walls); err != nil {
		return nil, err
	}
	b.plan.Session, b.plan.Tenant, b.plan.Parent = o.session != "", o.results.Tenant, o.socket
	if err := cmp.Or(s.planAuthority(b), b.planSession()); err != nil {
		return nil, err
	}
	if o.preload && (o.forked || len(b.contract.Preload) > 0) {
		if err := s.planFork(ctx, b, walls, o); err != nil {
			return nil, err
		}
	}
	if err := b.planNetwork(); err != nil {
		return nil, err
	}
	if b.results.Tenant != "" {
		b.results.Out = b.plan.Folder + "-out"
	}
	if b.out, err = export.NewFolder(b.results.Out, b.receipt.ID); err != nil {
		return nil, err
	}
	if b.wall, err = walls.Prepare(b.plan); err != nil {
		return nil, err
	}
	if b.results.Building {
		b.made = madeBy(b.plan.Image)
	}
	if err = b.checkRuntime(b.results.Restore); err == nil {
		err = s.build(ctx, b, o)
	}
	if err != nil {
		return nil, errors.Join(err, b.discard())
	}
	b.hashInputs()
	b.enter(receipt.Provisioned)
	isRun := o.session == "" && o.socket == nil
	if isRun {
		if err := b.authorize(ctx, Mandate{Caller: audit.CallerOf(ctx)}); err != nil {
			return nil, errors.Join(err, b.Discard())
		}
	}
	// Again, since an incident that began before the claim does not wait for this sandbox.
	if s.State.Contained() {
		return nil, errors.Join(state.ErrContained, b.Discard())
	} else if s.guard(b); isRun {
		b.enlist(audit.CallerOf(ctx))
	}
	return b, nil
}

func (s *Supervisor) build(ctx context.Context, b *Sandbox, o *order) (err error) {
	facts, named, notice := b.wall.Facts(), &o.asked.Limits, cmp.Or(o.notice, b.wall.Facts().Notice)
	if err := b.admitOpenFiles(facts.OpenFiles, named); err != nil {
		return err
	}
	if s.Strict {
		named = &b.contract.Limits
	}
	if err := b.admitEnforcers(facts.Enforcers, named); err != nil {
		return err
	}
	if notice != "" {
		// However much is weaker than usual, it takes one line.
		b.receipt.Messages = []string{strings.Join(append([]string{notice}, b.receipt.Messages...), "; ")}
	}
	b.warnOfSecrets()
	b.describe(facts, s.Version)

	// A remote wall may wait minutes for a machine, and costs this one nothing meanwhile.
	if turn := b.results.Turn; turn != nil && !b.traits.Remote {
		done, err := turn(ctx)
		if err != nil {
			return err
		}
		defer done()
	}
	residue := facts.Residue
	if len(b.contract.Export) > 0 && b.results.Tenant != "" {
		residue = append(residue, tier.Residue{Kind: tier.Folder, Path: b.results.Out})
	} else if len(b.contract.Export) > 0 {
		residue = append(residue, tier.Residue{Kind: tier.File, Path: b.out.Partial()})
	}
	if b.claim, err = s.State.Claim(&b.receipt, residue); err != nil {
		return err
	}
	channel, err := b.wall.Build()
	if err != nil {
		return err
	}
	b.describe(facts, s.Version) // the build may have added to them
	if r := b.results.Restore; r != nil && b.traits.Remote {
		if err := checkDigest(r.From.Base, b.base()); err != nil {
			return errors.Join(err, channel.Close())
		}
	}
	adopt := b.beginFork(o.parent)
	if b.agent, err = guest.Connect(channel, guest.Patience); err != nil {
		_ = adopt()          // the agent's failure is the news
		_ = b.wall.Destroy() // for its last words; discard tries again and reports
		return errors.New(b.withLastWords(err))
	} else if err := adopt(); err != nil {
		b.agent.Close()
		return err
	}
	if wall, ok := b.wall.(tier.Informed); ok {
		b.agent.Inform = wall.Inform
	}
	b.agent.Serve(b.gateway)
	if err = b.restoreFiles(ctx); err != nil {
		b.agent.Close()
	}
	return err
}

// Tend has each tier collect its orphans until ctx ends.
func (s *Supervisor) Tend(ctx context.Context, failed func(error)) {
	var all sync.WaitGroup
	for _, walls := range s.Tiers {
		if walls, ok := walls.(tier.Tending); ok {
			all.Go(func() { walls.Tend(ctx, s.Replica, failed) })
		}
	}
	all.Wait()
}

func (s *Supervisor) tier(name contract.Tier) (tier.Tier, error) {
	var names []contract.Tier
	for _, t := range s.Tiers {
		if t.Name() == cmp.Or(name, t.Name()) {
			return t, nil
		}
		names = append(names, t.Name())
	}
	return nil, fmt.Errorf("this hotcell has no %s tier: choose from %v", name, names)
}
