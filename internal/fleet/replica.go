package fleet

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/audit"
	"github.com/hotcell-sandbox/hotcell/internal/cluster"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
	"github.com/hotcell-sandbox/hotcell/internal/store"
	"github.com/hotcell-sandbox/hotcell/internal/tier"
)

// A Replica is a server's part in a shared database. The zero one is that of a server on SQLite.
type Replica struct {
	*cluster.Member
	// Shares is set if it has a bucket too. Its sandboxes and its holdings are then in the database.
	Shares bool
	// Link is set if it may have others beside it.
	Link *cluster.Link
}

// nameReplica lets a remote tier tell whose sandboxes are whose. The signing key comes from the
// cluster's key, so its id is the same on every replica.
func (f *Fleet) nameReplica() error {
	if f.Replica.Member == nil {
		return nil
	}
	signature, err := f.supervisor.State.Keys.Sign("", nil)
	f.supervisor.Replica = &tier.Replica{Cluster: signature.Key, ID: f.Replica.ID, Alive: f.Replica.Alive, Others: func() (ids []string) {
		for _, p := range f.Replica.Peers() {
			ids = append(ids, p.ID)
		}
		return ids
	}}
	return err
}

// openReplica comes once the fleet can take work.
func (f *Fleet) openReplica(ctx context.Context) error {
	if f.Replica.Member == nil {
		return nil
	}
	context.AfterFunc(f.Replica.Lost, func() { f.stop(context.Cause(f.Replica.Lost)) })
	f.Replica.Advertise(func() (store.State, int64) {
		switch {
		case f.supervisor.State.Contained():
			return store.Contained, 0
		case f.ownHealth() != nil:
			return store.Closed, 0
		default:
			return store.Admitting, f.queue.Room()
		}
	})
	if f.Replica.Link != nil {
		f.answerErasures()
		f.answerSamples()
	}
	f.Replica.Renew(ctx)
	f.whileLeased("bring the database up to date", f.catchUpShared)
	f.whileLeased("take over from a dead replica", func(ctx context.Context) error { return errors.Join(f.bury(ctx), f.adoptStrays(ctx)) })
	return f.bury(ctx)
}

// whileLeased does a chore at the pace of the lease, while the database can be reached.
func (f *Fleet) whileLeased(what string, chore func(context.Context) error) {
	f.repeat(what, f.Replica.Period(), f.Replica.Period(), func(ctx context.Context) error {
		if f.Replica.Err() != nil {
			return nil //nolint:nilerr // keepUp reports that.
		}
		return chore(ctx)
	})
}

// catchUpShared writes what has failed to be written, and what nobody waited for.
func (f *Fleet) catchUpShared(ctx context.Context) (err error) {
	if !f.Replica.Shares {
		return nil
	}
	for _, t := range f.tenantsNow() {
		err = errors.Join(err, f.writeHolding(t), f.writeVolumeBytes(ctx, t))
	}
	return errors.Join(err, f.republish(), f.forgetErased(ctx))
}

// bury ends the runs of the replicas that are dead.
func (f *Fleet) bury(ctx context.Context) error {
	f.burying.Lock()
	defer f.burying.Unlock()
	// So that the broker takes them for dead too, before it testifies.
	refresh := sync.OnceFunc(func() { f.Replica.Renew(ctx) })
	var unabandoned error
	runs, err := f.Store.Bury(ctx, func(run *store.Run) (store.Ending, audit.Event) {
		if refresh(); unabandoned == nil { // what is left goes with a prune, a day later
			unabandoned = f.Artifacts.Abandon(ctx, run.Tenant, run.ID)
		}
		return f.lose(run)
	})
	if runs > 0 {
		f.Logger.Warn("a replica died, and its runs are recorded as lost", "runs", runs)
	}
	return err
}

const lostReason = "the sandbox was lost with its replica"

// lose gives a run the only receipt that can still be made. The rest of it was on the replica's disk.
func (f *Fleet) lose(run *store.Run) (store.Ending, audit.Event) {
	r := &receipt.Receipt{
		Version: receipt.Version, ID: run.ID, Outcome: receipt.Failed, ExitCode: receipt.ExitFailure, Tenant: run.Tenant, Sandbox: run.Sandbox, RunID: run.RunID,
		Messages:  []string{lostReason + ", which alone knew its contract and its use, and nobody saw it destroyed"},
		Lifecycle: []receipt.Step{{State: receipt.Running, Time: run.Started}},
		Inputs:    []receipt.File{}, Exports: []receipt.File{}, Mounts: []receipt.Mount{}, Trusted: []receipt.Component{}, Assumptions: []string{},
	}
	f.supervisor.Testify(r)
	text, _ := r.Sign(f.Store.SigningKeys()) // the key is in memory
	e, trail := audit.OfReceipt(r, lostReason), f.trailOf(run)
	e.Tenant, e.Sandbox, e.Caller = trail.Tenant, trail.Sandbox, trail.Caller
	return store.Ending{ID: r.ID, Outcome: string(r.Outcome), Reason: lostReason, At: time.Now(), Receipt: text}, e
}

// Carry counts a request that is being forwarded, so that a drain waits for it, until done is called.
func (f *Fleet) Carry() (done func()) {
	count := func(more int) {
		f.mu.Lock()
		defer f.mu.Unlock()
		if f.carried += more; f.carried == 0 {
			f.changed.Broadcast()
		}
	}
	count(1)
	return func() { count(-1) }
}

// leaseErr returns why the database is out of reach, which only the operator is told.
func (f *Fleet) leaseErr() error {
	if f.Replica.Member == nil {
		return nil
	}
	return f.Replica.Err()
}

// CutOff returns a channel that is closed when the lease is lost, and with it every sandbox.
func (f *Fleet) CutOff() <-chan struct{} {
	if f.Replica.Member == nil {
		return nil
	}
	return f.Replica.Lost.Done()
}

// isCutOff reports whether the lease is lost. Nothing more can be saved then.
func (f *Fleet) isCutOff() bool { return f.Replica.Member != nil && f.Replica.Lost.Err() != nil }

// containedElsewhere reports whether what replicas share is the evidence of another.
func (f *Fleet) containedElsewhere() bool {
	return f.Replica.Member != nil && slices.ContainsFunc(f.Replica.Peers(), func(p *cluster.Peer) bool { return p.State == store.Contained })
}

// leaveCluster frees the replica's name at once, and its paused sandboxes for the others.
func (f *Fleet) leaveCluster() error {
	if f.Replica.Member == nil {
		return nil
	} else if err := f.Replica.Leave(context.Background()); err != nil || f.isCutOff() {
		return err
	}
	return f.bury(context.Background())
}
