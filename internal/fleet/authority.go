package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/audit"
	"github.com/hotcell-sandbox/hotcell/internal/broker"
	"github.com/hotcell-sandbox/hotcell/internal/broker/operation"
	"github.com/hotcell-sandbox/hotcell/internal/egress/secret"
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
func (b *Sandbox) checkAuthority(offer *Offer, c *contract.Contract) error {
	switch err := offer.admitOperations(b.Operations); {
	case err != nil:
		return &Refusal{NotOffered, err}
	case c.Subject == "" || c.Subject == b.Subject:
	case b.timer != nil:
		return refuse(NotOffered, "its template now has another subject: have the operator put that back, or make a new sandbox")
	case b.Subject != "":
		return refuse(NotOffered, "the template has a subject of its own: name none, or choose another template")
	}
	if err := offer.Operations.Check(c.Operation, cmp.Or(b.Subject, c.Subject)); err != nil {
		return refuse(Malformed, "%w, the metadata hotcell.subject, or subject= in the query of /mcp", err)
	}
	return nil
}

// hideSource keeps from a tenant where a secret comes from, and tells the operator instead.
func (f *Fleet) hideSource(err error) error {
	if unloaded, is := errors.AsType[*secret.LoadError](err); is {
		f.Logger.Error("cannot load a secret", "error", unloaded)
		return refuse(Unenforceable, "the server cannot load the secret %s: its log tells the operator why", unloaded.Name)
	}
	return err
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
func (f *Fleet) Mend(ctx context.Context, tenant string, act func(context.Context, operation.Catalog) error) error {
	t, config := f.tenant(tenant), f.Config()
	defer f.busy(t)()
	done, err := takeTurn(ctx, t.mending)
	if err != nil {
		return err
	}
	defer done()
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
	// To hang up would only make a write unknown.
	ctx, cancel := until(context.WithoutCancel(ctx), t.ctx)
	defer cancel()
	return f.hideSource(act(ctx, allowed))
}

// openBroker gives the supervisor the server's own, which has recovered what an earlier one left.
func (f *Fleet) openBroker(ctx context.Context) error {
	f.peers = f.supervisor.State.Peers()
	if f.Broker = (&broker.Broker{Ledger: f.Store, Peers: f.peers}); f.Replica.Member != nil {
		f.Broker.Peers = f.Replica.Member
	}
	f.supervisor.Broker = func() (*broker.Broker, error) { return f.Broker, nil }
	if err := f.Broker.Recover(ctx); err != nil {
		return fmt.Errorf("cannot read the broker's ledger: %w", err)
	}
	return nil
}
