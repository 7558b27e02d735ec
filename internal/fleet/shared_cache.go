package fleet

import (
	"context"
	"errors"
	"maps"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/snapshot"
	"github.com/hotcell-sandbox/hotcell/internal/supervisor"
)

// cachedRest is how long the parts of a snapshot stay on the disk unused, while that has room.
const cachedRest = 10 * time.Minute

type cachedUse struct {
	owner *tenant
	last  time.Time
}

func (f *Fleet) noteCached(t *tenant, k *kept) {
	f.sharing.Lock()
	defer f.sharing.Unlock()
	f.sharing.cached[k] = cachedUse{t, time.Now()}
}

// fetch brings to this host what a sandbox starts from: the image that its tenant has built, if any,
// and a snapshot, which is held and may be nil.
func (f *Fleet) fetch(ctx context.Context, t *tenant, built string, from *supervisor.Restoring) error {
	if f.sharing == nil {
		return nil
	} else if err := f.fetchBuilt(ctx, t, built); err != nil || from == nil {
		return f.unshared(ctx, err)
	}
	t.catalog.Lock()
	k := t.catalog.kept[from.From.ID]
	if k == nil {
		k = t.catalog.inHand[from.From.ID]
	}
	t.catalog.Unlock()
	errDeleted := refuse(NotFound, "the snapshot has just been deleted")
	if k == nil && from.From.IsCached() {
		return nil // that of a fork
	} else if k == nil {
		return errDeleted
	}
	err := f.fetchParts(ctx, t, k)
	if err == nil && from.Memory {
		err = k.FetchAgent(ctx)
	} else if errors.Is(err, snapshot.ErrDamaged) && f.refresh(ctx, t) == nil && t.catalog.hasDropped(k) {
		return errDeleted
	}
	return f.unshared(ctx, err)
}

func (c *catalog) hasDropped(k *kept) bool {
	c.Lock()
	defer c.Unlock()
	return k.dropped
}

func (f *Fleet) fetchParts(ctx context.Context, t *tenant, k *kept) error {
	k.fetching.Lock()
	defer k.fetching.Unlock()
	if !k.IsCached() {
		defer f.drafting.Add(-k.Size())
		wanted := f.drafting.Add(k.Size())
		if f.isShortOf(wanted) {
			f.trimCache(0)
		}
		if f.isShortOf(wanted) {
			return refuse(Unavailable, "the server's disk has no room for the snapshot just now: try again later")
		} else if err := k.Fetch(ctx); err != nil {
			return err
		}
	}
	f.noteCached(t, k)
	return nil
}

func (f *Fleet) isShortOf(bytes int64) bool {
	free, least := f.freeDisk()
	return free-bytes < least
}

// trimCache takes out what is gone or has rested, and all that it can once the disk is nearly full.
func (f *Fleet) trimCache(rest time.Duration) {
	s := f.sharing
	if s == nil || f.supervisor.State.Contained() {
		return
	} else if free, least := f.freeDisk(); free < 2*least {
		rest = 0
	}
	s.Lock()
	cached := maps.Clone(s.cached)
	s.Unlock()
	for k, use := range cached {
		c := &use.owner.catalog
		c.Lock()
		// Whoever holds it from now on waits for the eviction, and fetches it again.
		evict := k.users == 0 && (k.dropped || time.Since(use.last) >= rest) && k.fetching.TryLock()
		if c.Unlock(); evict {
			if err := f.evict(k); err != nil {
				f.Logger.Error("cannot remove the copy of a snapshot", "tenant", k.Tenant, "snapshot", k.ID, "error", err)
			}
			k.fetching.Unlock()
		}
	}
}

// evict is called with its lock for fetching.
func (f *Fleet) evict(k *kept) error {
	f.sharing.Lock()
	delete(f.sharing.cached, k)
	f.sharing.Unlock()
	return k.Remove()
}
