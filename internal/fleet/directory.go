package fleet

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/cluster"
	"github.com/hotcell-sandbox/hotcell/internal/snapshot"
	"github.com/hotcell-sandbox/hotcell/internal/store"
	"github.com/hotcell-sandbox/hotcell/internal/supervisor"
)

// The directory says which replica has each sandbox. Only that one changes the entry, or gives it up.

// An entry is what a sandbox knows of its own.
type entry struct {
	// The lock is held to write it.
	sync.Mutex
	deadline          time.Time
	paused, withdrawn bool
}

// act holds the sandbox's turn until done is called, which also publishes what has changed.
func (b *Sandbox) act() (done func()) {
	b.turn.Lock()
	return func() {
		defer b.turn.Unlock()
		_ = b.publish() // it is tried again
	}
}

// publish brings the entry up to date, or removes that of a sandbox which is gone.
func (b *Sandbox) publish() (err error) {
	f, e := b.fleet, &b.entry
	if !f.Replica.Shares || b.building != nil {
		return nil
	}
	e.Lock()
	defer e.Unlock()
	summary := b.Summary()
	switch gone := errors.Is(b.State(), supervisor.ErrGone); {
	case e.withdrawn, !gone && e.deadline.Equal(summary.Deadline) && e.paused == summary.Paused:
	case f.Replica.Err() != nil:
		err = errAway()
	case gone:
		err = f.Store.Withdraw(context.Background(), b.ID)
		e.withdrawn = err == nil
	default:
		body, _ := json.Marshal(summary) //nolint:errchkjson // It has only text, numbers and times of today.
		listing := &store.Listing{ID: b.ID, Tenant: b.Tenant, Position: summary.Position(), Labels: labels(b.Template, b.Metadata), Paused: summary.Paused, Body: string(body)}
		if err = f.Store.Publish(context.Background(), listing); err == nil {
			e.deadline, e.paused = summary.Deadline, summary.Paused
		} else {
			e.deadline = time.Time{} // it may have been written
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if delete(f.unpublished, b); err != nil {
		f.unpublished[b] = true
	}
	return err
}

func (f *Fleet) republish() error {
	f.mu.Lock()
	all := slices.Collect(maps.Keys(f.unpublished))
	f.mu.Unlock()
	for _, b := range all {
		if err := b.publish(); err != nil {
			return err
		}
	}
	return nil
}

func errAway() error {
	return refuse(Unavailable, "the server cannot reach its database: try another, or try again later")
}

// hideAway keeps from a tenant the database's own error, which has its address and its user.
func hideAway(err error) error {
	if store.IsAway(err) {
		return errAway()
	}
	return err
}

// Locate returns the sandbox with an id if it is here, a [cluster.Elsewhere] if another replica has it, and
// otherwise neither. With no tenant it may be anyone's, and the caller must check one of its tokens.
func (f *Fleet) Locate(ctx context.Context, tenant, id string) (*Sandbox, error) {
	isAsked := func(owner string) bool { return tenant == "" || tenant == owner }
	// The second try follows the disowning of a dead replica's, and the third a rival's adoption.
	for range 3 {
		if b := f.Find(id); b != nil && isAsked(b.Tenant) {
			return b, nil
		} else if b != nil || !f.Replica.Shares || !IsID(id) {
			return nil, nil
		} else if to := f.Sightings.Recall(ctx, tenant+"/"+id); to != nil {
			return nil, to
		}
		owner, replica, err := f.Store.Locate(ctx, id)
		if errors.Is(err, store.ErrNotFound) || err == nil && !isAsked(owner) {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
		if replica == "" || replica == f.Replica.ID {
			if settled, err := f.adopt(ctx, f.tenant(owner), id, replica); settled || err != nil {
				return f.Find(id), err
			}
		} else if peer, err := f.Replica.ByID(ctx, replica); peer != nil {
			return nil, f.Sightings.Note(tenant+"/"+id, peer)
		} else if err != nil {
			return nil, err
		} else if err := f.Store.Disown(context.WithoutCancel(ctx), replica); err != nil {
			return nil, err
		}
	}
	return nil, refuse(Unavailable, "sandbox %s is moving to another replica: try again", id)
}

// adopt takes a paused sandbox from a replica that is this one, or none. It is not settled if another came first.
func (f *Fleet) adopt(ctx context.Context, t *tenant, id, from string) (settled bool, _ error) {
	ctx = context.WithoutCancel(ctx)
	f.adopting.Lock()
	defer f.adopting.Unlock()
	defer f.busy(t)()
	f.mu.Lock()
	b := f.sandboxes[id]
	if f.mu.Unlock(); b != nil || t.erased.Load() {
		return true, nil
	} else if moved, err := f.Store.Move(ctx, id, from, f.Replica.ID); !moved {
		return false, err
	}
	k, err := f.pauseOf(ctx, t, id)
	if k != nil {
		f.revive(t, k)
		return true, nil
	}
	var saved string
	if err == nil {
		// A snapshot that is damaged stays for its tenant to see and delete, as on one host.
		if saved, err = f.Store.SavedAs(ctx, id); err == nil && (saved == "" || t.catalog.isDamaged(saved)) {
			return true, f.Store.Withdraw(ctx, id)
		}
	}
	_, _ = f.Store.Move(ctx, id, f.Replica.ID, "") // if it stays, the next request for it comes here
	return false, cmp.Or(err, refuse(Unavailable, "this replica cannot read the snapshot of sandbox %s, which a newer hotcell may have made: try again", id))
}

func (c *catalog) isDamaged(id string) bool {
	c.Lock()
	defer c.Unlock()
	return c.kept[id] != nil && errors.Is(c.kept[id].Err, snapshot.ErrDamaged)
}

// adoptStrays gives paused sandboxes a replica, without which none would end when its time is up.
func (f *Fleet) adoptStrays(ctx context.Context) error {
	if !f.Replica.Shares || f.Health() != nil {
		return nil //nolint:nilerr // Another replica takes them.
	}
	strays, err := f.Store.Strays(ctx)
	for i := 0; i < len(strays) && err == nil; i++ {
		if _, err = f.Locate(ctx, "", strays[i]); errors.As(err, new(*cluster.Elsewhere)) || errors.As(err, new(*Refusal)) {
			err = nil
		}
	}
	return err
}

// handOver gives up a sandbox that is only a snapshot, for whichever replica is next asked for it. The turn is held.
func (b *Sandbox) handOver(k *kept, to *cluster.Elsewhere) error {
	f := b.fleet
	// An earlier resume may have failed to, and the next replica would take the snapshot for spent.
	if err := f.putBack(k); err != nil {
		return err
	}
	f.adopting.Lock()
	defer f.adopting.Unlock()
	b.entry.Lock()
	defer b.entry.Unlock()
	b.mu.Lock()
	if b.gone {
		b.mu.Unlock()
		return notFound(b.ID)
	}
	b.gone, b.saved, b.entry.withdrawn = true, nil, true
	b.moved.Store(to)
	b.timer.Stop()
	b.mu.Unlock()
	b.unlist()
	// After a failure it may still be this replica's, which then adopts it again.
	if _, err := f.Store.Move(context.Background(), b.ID, f.Replica.ID, ""); err != nil {
		return err
	}
	return to
}

// Moved returns a [cluster.Elsewhere] if the sandbox has been given up, so that nothing done to it here counted.
func (b *Sandbox) Moved() error {
	if to := b.moved.Load(); to != nil {
		return to
	}
	return nil
}
