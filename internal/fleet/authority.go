package fleet

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/audit"
	"github.com/hotcell-sandbox/hotcell/internal/broker"
	"github.com/hotcell-sandbox/hotcell/internal/broker/operation"
	"github.com/hotcell-sandbox/hotcell/internal/supervisor"
)

const (
	// mostMending bounds what a tenant has the broker do at once with no sandbox.
	mostMending = 4
	// mendEvents is about the size of what one such act leaves in the log.
	mendEvents = 4 << 10
)

func matchesAny(globs []string, name string) bool {
	return slices.ContainsFunc(globs, func(glob string) bool {
		matches, _ := path.Match(glob, name) // it has been checked
		return matches
	})
}

// admitOperations refuses those that a caller may not name.
func (o *Offer) admitOperations(names []string) error {
	for _, name := range names {
		if o.Operations[name] == nil || !matchesAny(o.Callable, name) {
			return notOffered("the operation "+name, "--broker and --offer-operation")
		}
	}
	return nil
}

func (p *Policy) checkOperations(names ...string) error {
	for _, name := range names {
		if p.Operations != nil && !matchesAny(p.Operations, name) {
			return beyond("does not allow the operation %s: drop it, or have the operator add it to the tenant's operations", name)
		}
	}
	return nil
}

// entrust adds the order's operations to its template's.
func (o *Order) entrust(c *contract.Contract) {
	if len(o.Operations) > 0 {
		c.Operation = slices.Compact(slices.Sorted(slices.Values(slices.Concat(c.Operation, o.Operations))))
	}
}

// checkAuthority comes once the sandbox has its contract.
func (o *Order) checkAuthority(offer *Offer, c *contract.Contract) error {
	if err := offer.admitOperations(o.Operations); err != nil {
		return &Refusal{NotOffered, err}
	} else if c.Subject != "" && cmp.Or(o.Subject, c.Subject) != c.Subject {
		return refuse(NotOffered, "the template has a subject of its own: drop hotcell.subject, or choose another template")
	}
	for _, name := range c.Operation {
		if offer.Operations[name].ForSubject && cmp.Or(o.Subject, c.Subject) == "" {
			return refuse(Malformed, "the operation %s acts on someone's behalf: name them in the metadata hotcell.subject", name)
		}
	}
	return nil
}

func (b *Sandbox) authorize(ctx context.Context, session *supervisor.Session) error {
	caller := audit.CallerOf(ctx)
	caller.Run = b.runID
	if err := session.Authorize(ctx, supervisor.Mandate{Caller: caller, Subject: b.Subject, Line: b.Line, Family: b.Family}); err != nil {
		return b.fleet.unbuilt(ctx, err)
	}
	return nil
}

// Mend has the broker act on a tenant's word, at the pace of its log, with the operations that
// its policy allows.
func (f *Fleet) Mend(ctx context.Context, tenant string, act func(operation.Catalog) error) error {
	t, config := f.tenant(tenant), f.Config()
	defer f.busy(t)()
	select {
	case t.mending <- struct{}{}:
		defer func() { <-t.mending }()
	case <-ctx.Done():
		return interrupted(ctx)
	}
	if f.supervisor.State.Contained() || f.admitting.Err() != nil {
		return f.Health()
	} else if err := f.trail(t).Ready(ctx); err != nil {
		return err
	}
	f.log.Charge(tenant, mendEvents)
	allowed := operation.Catalog{}
	for name, o := range config.Offer.Operations {
		if config.Policies.Of(tenant).checkOperations(name) == nil {
			allowed[name] = o
		}
	}
	return act(allowed)
}

// openBroker gives the supervisor the server's own, which has recovered what an earlier one left.
func (f *Fleet) openBroker(ctx context.Context) error {
	f.peers = f.supervisor.State.Peers()
	f.Broker = &broker.Broker{Ledger: f.Store, Peers: f.peers}
	f.supervisor.Broker = func() (*broker.Broker, error) { return f.Broker, nil }
	if err := f.Broker.Recover(ctx); err != nil {
		return fmt.Errorf("cannot read the broker's ledger: %w", err)
	}
	return nil
}
