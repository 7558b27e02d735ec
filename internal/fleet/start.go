package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/admission"
	"github.com/hotcell-sandbox/hotcell/internal/audit"
	"github.com/hotcell-sandbox/hotcell/internal/egress"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
	"github.com/hotcell-sandbox/hotcell/internal/snapshot"
	"github.com/hotcell-sandbox/hotcell/internal/store"
	"github.com/hotcell-sandbox/hotcell/internal/supervisor"
)

// start gives a sandbox a session, once there is room: its first, or the next after a pause. All that
// it has is asked for anew, whatever a snapshot had. from may be nil. After an error it is as it was.
func (b *Sandbox) start(ctx context.Context, from *supervisor.Restoring, timeout time.Duration) error {
	f, t, asked := b.fleet, b.owner, time.Now()
	ctx, cancel := until(ctx, t.ctx)
	defer cancel()
	if len(b.Volumes) > 0 {
		if err := f.AtHome(ctx, b.Tenant, Volumes); err != nil {
			return err
		}
		ctx = movable(ctx, false)
	}
	volumes, err := f.mountVolumes(t, b.Volumes)
	if err != nil {
		return err
	}
	var of shape
	var c contract.Contract
	var grant egress.Grant
	network, _ := b.NetworkNow()
	admitted, err := f.admit(ctx, t, func(config *Config) (_ *contract.Contract, need admission.Amount, err error) {
		if of, c, need, err = b.shape(config, from); err == nil {
			err = b.checkAuthority(&config.Offer, &c)
		}
		if err == nil {
			grant, err = f.grant(config, b.Tenant, of.tier, &network)
		}
		return &c, need, err
	})
	if err != nil {
		volumes.release()
		return err
	}
	release := func() { volumes.release(); admitted() }
	if err := f.fetch(ctx, t, of.Built, from); err != nil {
		release()
		return err
	}
	var session *supervisor.Session
	if from == nil && len(b.Volumes) == 0 && b.building == nil {
		session, err = f.obtain(ctx, of, &c)
	} else if err = f.makeRoom(of.tier); err == nil {
		results := f.resultsOf(of)
		results.Volumes, results.Restore, results.Building = volumes.lent, from, b.building != nil && b.building.layered
		session, err = f.open(ctx, of, &c, cmp.Or(b.ID, newID()), results)
	}
	if err != nil {
		release()
		return err
	}
	unspend, err := b.spendPause()
	if err == nil {
		err = b.enrol(ctx, session, of, c.Subject, &grant)
	}
	if err != nil {
		unspend()
		f.drop(session)
		release()
		return err
	} else if err := b.begin(ctx, session, &grant, timeout, release); err != nil {
		unspend()
		return err
	}
	volumes.watch(session)
	f.Metrics.Started(time.Since(asked))
	return nil
}

// enrol does all that can fail before a session begins.
func (b *Sandbox) enrol(ctx context.Context, session *supervisor.Session, of shape, subject string, grant *egress.Grant) error {
	if b.timer == nil {
		b.ID, b.Started, b.limits, b.runID = session.Name(), time.Now(), session.Limits(), audit.CallerOf(ctx).Run
		b.Tier, b.lineage.Template, b.Template = of.tier, of.Template, cmp.Or(b.Template, of.Template)
		b.Family, b.Subject = cmp.Or(b.Family, b.runID, b.Line, b.ID), cmp.Or(b.Subject, subject)
	}
	if err := b.authorize(ctx, session); err != nil {
		return err
	} else if err := session.Grant(*grant); err != nil {
		return &Refusal{Unenforceable, err}
	}
	return b.fleet.beginRun(store.Run{ID: session.ID(), Tenant: b.Tenant, Sandbox: b.ID, Template: b.Template, RunID: b.runID})
}

// begin puts a session to use, and the sandbox in the fleet. After an error the session ends by itself,
// and a sandbox that was paused still is.
func (b *Sandbox) begin(ctx context.Context, session *supervisor.Session, grant *egress.Grant, timeout time.Duration, release func()) error {
	f, caller, first, tier := b.fleet, audit.CallerOf(ctx), b.timer == nil, b.Tier
	caller.Run = b.runID
	env := map[string]string{"E2B_SANDBOX": "true", "E2B_SANDBOX_ID": b.ID, "E2B_TEMPLATE_ID": b.Template}
	maps.Copy(env, b.env)

	// The end, however soon, waits until the session is the sandbox's, or never will be.
	settled := make(chan struct{})
	var unhook func() bool
	err := session.Begin(caller, env, func(r *receipt.Receipt, reason string) {
		<-settled
		gone := unhook != nil && b.outlive(unhook)
		if f.record(r, reason); gone {
			b.forget()
		}
		f.leave(tier)
		release()
	})
	if err != nil {
		close(settled)
		return &Refusal{Unenforceable, err}
	}
	b.mu.Lock()
	unhook = context.AfterFunc(b.owner.ctx, func() { b.shutDown(session) })
	if life := time.Duration(session.Limits().Timeout); first || life < b.life {
		b.life = life
	}
	if first {
		b.timer = time.AfterFunc(time.Hour, b.expire)
		f.mu.Lock()
		f.sandboxes[b.ID] = b
		f.mu.Unlock()
	}
	pause, killed := b.saved, b.gone
	b.session, b.saved, b.internet = session, nil, grant.Internet
	b.setDeadline(timeout)
	b.mu.Unlock()
	close(settled)

	if pause != nil {
		f.dropAll(b.owner, []*kept{pause})
	}
	if killed {
		b.Kill()
	} else if grant.Internet || len(grant.Allow) > 0 {
		b.recordGrant(ctx, grant)
	}
	if err := b.publish(); err != nil && first {
		b.end(receipt.Failed, "the other replicas could not be told of the sandbox")
		return err
	}
	return nil
}

// outlive notes the end of its session, and reports whether that is its own end too.
func (b *Sandbox) outlive(unhook func() bool) (gone bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	unhook()
	if b.session, b.gone = nil, b.gone || b.saved == nil; b.gone {
		b.timer.Stop()
	}
	return b.gone
}

// shape is [Config.shape] for the sandbox, which keeps the tier and the limits of its snapshot or is refused.
func (b *Sandbox) shape(config *Config, from *supervisor.Restoring) (shape, contract.Contract, admission.Amount, error) {
	if from == nil {
		return config.shape(b.Tenant, b.lineage, b.Tier, func(c *contract.Contract) { b.entrust(c); b.building.adjust(c) })
	}
	of, c, _, err := config.shape(b.Tenant, b.lineage, cmp.Or(b.Tier, from.From.Tier), nil)
	if err != nil {
		return of, c, admission.Amount{}, err
	}
	had, has := &from.From.Policy.Limits, config.withSessionDefaults(c).Limits
	if from.Resumed && time.Since(b.Started) > time.Duration(has.Timeout) {
		return of, c, admission.Amount{}, refuse(NotOffered, "%w: the tenant's sandboxes may now last for %s, and this one is older: have the operator raise that", snapshot.ErrBound, has.Timeout)
	}
	for _, name := range contract.AllLimits() {
		if name == contract.LimitTimeout || had.Text(name) == has.Text(name) {
			continue
		} else if has.Named(name) && had.Exceeds(name, &has) {
			return of, c, admission.Amount{}, refuse(NotOffered, "%w: it had limits.%s of %s, and the tenant may now have %s: have the operator raise that", snapshot.ErrBound, name, had.Text(name), has.Text(name))
		}
	}
	// gVisor's rlimits and a guest's size are in the memory.
	return config.shape(b.Tenant, b.lineage, of.tier, func(c *contract.Contract) {
		b.entrust(c)
		usedUp := []contract.Limit{contract.LimitTimeout, contract.LimitCPUTime, contract.LimitNetBytes, contract.LimitNetRequests}
		for _, name := range contract.AllLimits() {
			if from.From.Memory != nil && !slices.Contains(usedUp, name) && had.Named(name) && has.Exceeds(name, had) {
				_ = c.Limits.Set(name, had.Text(name)) // it has been a limit
			}
			if from.Left.Named(name) {
				_ = c.Limits.Set(name, from.Left.Text(name)) // as above
			}
		}
	})
}

// withoutMemory adds to the refusal of a snapshot's memory how to do without.
func withoutMemory(err error, how string) error {
	if errors.Is(err, snapshot.ErrStale) {
		return &Refusal{Unenforceable, fmt.Errorf("%w: to have only its files, %s", err, how)}
	}
	return err
}
