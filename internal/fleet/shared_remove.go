package fleet

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/artifact"
	"github.com/hotcell-sandbox/hotcell/internal/store"
)

// withdraw is [Fleet.dropKept] for one that has a row. It returns once no server will find it. Its
// objects go afterwards, so that neither a resume nor a delete waits for the bucket.
func (f *Fleet) withdraw(t *tenant, k *kept, unused bool) error {
	if err := f.doom(k); err != nil {
		f.later(k.row(), func() error { return f.dropKept(t, k) })
		return f.unshared(context.Background(), err)
	} else if !unused {
		return nil // its last user comes here again
	}
	t.storage.forget()
	k.fetching.Lock()
	defer k.fetching.Unlock()
	purge := func() error {
		err := f.purge(k.row(), slices.Concat(k.lastLayers, k.strays))
		t.catalog.Lock()
		defer t.catalog.Unlock()
		delete(t.catalog.inHand, k.ID)
		return err
	}
	done := f.busy(t)
	go func() {
		defer done()
		if err := purge(); err != nil {
			f.Logger.Error("cannot remove a snapshot from the bucket yet", "tenant", t.name, "snapshot", k.ID, "error", err)
			f.later(k.row(), purge)
		}
	}()
	return f.evict(k)
}

func (f *Fleet) doom(k *kept) error {
	k.spending.Lock()
	defer k.spending.Unlock()
	if k.doomed {
		return nil
	}
	err := unlessOvertaken(f.asOwner(func(ctx context.Context, self string) (err error) {
		k.lastLayers, err = f.Store.DoomKept(ctx, k.row(), self, "")
		return err
	}))
	k.doomed = err == nil
	return err
}

// purge removes the objects of a snapshot that is doomed, and then its row.
func (f *Fleet) purge(row store.KeptID, layers []string) error {
	ctx, bucket := context.Background(), f.sharing.bucket
	err := f.snapshots.Purge(ctx, row.Tenant, row.ID)
	for i := 0; i < len(layers) && err == nil; i++ {
		key := layerKey(row.Tenant, layers[i])
		if err = bucket.Abort(ctx, key, func(artifact.Object) bool { return true }); err == nil {
			err = bucket.Remove(ctx, key)
		}
	}
	if err != nil {
		return err
	}
	return unlessOvertaken(f.asOwner(func(ctx context.Context, _ string) error { return f.Store.BuryKept(ctx, row) }))
}

// takeOver removes a snapshot, if its row still names one of some processes.
func (f *Fleet) takeOver(row store.KeptID, owners ...string) error {
	for _, from := range owners {
		var layers []string
		err := f.asOwner(func(ctx context.Context, self string) (err error) {
			layers, err = f.Store.DoomKept(ctx, row, self, from)
			return err
		})
		if err == nil {
			return f.purge(row, layers)
		} else if !errors.Is(err, store.ErrOvertaken) {
			return err
		}
	}
	return nil
}

// finishOwn removes a snapshot if a change whose answer was lost has left that to this process.
func (f *Fleet) finishOwn(row store.KeptID) error {
	self, err := f.Broker.Peers.Self()
	if err != nil {
		return err
	}
	return f.takeOver(row, self)
}

// A chore is tried at each sweep until it succeeds. If its process dies first, its row tells the others.
type chore struct{ do func() error }

// later takes the place of any chore that the snapshot has.
func (f *Fleet) later(row store.KeptID, do func() error) {
	f.sharing.Lock()
	defer f.sharing.Unlock()
	f.sharing.chores[row] = &chore{do}
}

// sweepKept removes what dead processes have left half made, tries again what has failed, and trims
// the cache. With nothing to do it is one query. It stops at a failure, since the rest would wait as long.
func (f *Fleet) sweepKept(ctx context.Context) error {
	s := f.sharing
	if s == nil || f.supervisor.State.Contained() || f.containedElsewhere() || !s.sweeping.TryLock() {
		return nil
	}
	defer s.sweeping.Unlock()
	f.trimCache(cachedRest)
	inHand, err := f.Store.KeptInHand(ctx)
	if err != nil {
		return err
	}
	self, err := f.Broker.Peers.Self()
	if err != nil {
		return err
	}
	for owner, rows := range inHand {
		if owner != self && !f.Broker.Peers.Alive(owner) {
			for _, row := range rows {
				// After a failure the row may name either.
				f.later(row, func() error { return f.takeOver(row, owner, self) })
			}
		}
	}
	s.Lock()
	chores := maps.Clone(s.chores)
	s.Unlock()
	for row, c := range chores {
		if err := context.Cause(ctx); err != nil {
			return err
		} else if err := c.do(); err != nil {
			return err
		}
		if s.Lock(); s.chores[row] == c {
			delete(s.chores, row)
		}
		s.Unlock()
	}
	return nil
}

// expireStrayPauses removes those that are well past their retention. A sandbox removes its own, unless
// its server died while the database was away.
func (f *Fleet) expireStrayPauses(t *tenant, retention time.Duration) {
	var strays []*kept
	t.catalog.Lock()
	for _, k := range t.catalog.kept {
		if k.hasRow && k.isResumable() && retention > 0 && time.Since(k.Created) > retention+tidyPeriod {
			strays = append(strays, k)
		}
	}
	t.catalog.Unlock()
	f.dropAll(t, strays)
}
