package fleet

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/snapshot"
	"github.com/hotcell-sandbox/hotcell/internal/store"
)

// sharedCatalog is the part of a catalog that only a fleet with a bucket uses.
type sharedCatalog struct {
	cursor       store.KeptCursor
	namesVersion int64
	// inHand holds those that this process is making or removing, of which it knows better than a query that is under way.
	inHand map[string]*kept
}

// refresh brings a tenant's catalog up to date with all that any server had done when it was called.
func (f *Fleet) refresh(ctx context.Context, t *tenant) error {
	c := &t.catalog
	for f.sharing != nil {
		c.Lock()
		since := c.cursor
		c.Unlock()
		changes, err := f.Store.KeptSince(ctx, t.name, since)
		if err != nil {
			return f.unshared(ctx, err)
		}
		c.Lock()
		// Another refresh may have ended meanwhile. Versions compare only within an epoch.
		comparable := c.cursor.Epoch == since.Epoch && since.Epoch == changes.Epoch
		fresh := c.cursor == since || comparable && changes.Version > c.cursor.Version
		if fresh {
			f.apply(t, &changes)
		}
		if c.Unlock(); fresh || comparable {
			break
		}
	}
	return nil
}

// apply is called with the catalog's lock. The next sweep takes out of the cache what is gone.
func (f *Fleet) apply(t *tenant, changes *store.KeptChanges) {
	c, there := &t.catalog, map[string]bool{}
	for _, row := range changes.Snapshots {
		k := c.kept[row.ID]
		if there[row.ID] = row.State == store.KeptWhole || row.State == store.KeptTaken; !there[row.ID] {
			c.forget(k)
			continue
		} else if k == nil {
			k = c.inHand[row.ID]
		}
		if k == nil {
			k = f.recall(t.name, row.ID, row.Body)
		} else if k.dropped {
			continue
		}
		delete(c.inHand, k.ID)
		c.kept[k.ID], k.taken = k, row.State == store.KeptTaken
		k.used.Store(row.Used.UnixMicro())
	}
	if changes.All {
		for id, k := range c.kept {
			if !there[id] {
				c.forget(k)
			}
		}
		c.names, c.namesVersion, c.unreadable = names{}, 0, nil
	}
	if c.cursor = changes.KeptCursor; changes.Names != nil {
		c.namesVersion = changes.Names.Version
		c.readNames(changes.Names.Body)
	}
}

// forget is for one that another server has removed. It is safe on nil.
func (c *catalog) forget(k *kept) {
	if k != nil {
		delete(c.kept, k.ID)
		k.dropped = true
	}
}

// keptVersion is the format of a row's body. Fields may be added without raising it.
const keptVersion = 1

type keptBody struct {
	Version  int             `json:"version"`
	Manifest json.RawMessage `json:"manifest"`
	Image    *sharedImage    `json:"image,omitempty"`
}

func (f *Fleet) recall(tenant, id string, text []byte) *kept {
	var body keptBody
	if json.Unmarshal(text, &body) != nil || body.Version != keptVersion {
		body.Manifest, body.Image = nil, nil
	}
	k := readKept(f.snapshots.Recall(tenant, id, body.Manifest))
	if k.hasRow, k.image = true, body.Image; text == nil {
		k.Err = fmt.Errorf("%w: its record was not sealed with this server's key of the secrets: have the operator restore that, or delete it", snapshot.ErrDamaged)
	} else if body.Version > keptVersion {
		k.Err = fmt.Errorf("%w: a newer hotcell has made it: upgrade this one", snapshot.ErrBound)
	}
	return k
}

// renameShared is [catalog.rename] in the database. It begins again if another server was first.
func (f *Fleet) renameShared(ctx context.Context, t *tenant, change func(names) error) ([]*kept, error) {
	c := &t.catalog
	for attempt := 1; ; attempt++ {
		if err := f.refresh(ctx, t); err != nil {
			return nil, err
		}
		c.Lock()
		next, orphans, err := c.renamed(change)
		r, before := store.Renaming{Was: c.namesVersion}, c.names.bySnapshot()
		same := maps.EqualFunc(next, c.names, maps.Equal)
		if c.Unlock(); err != nil || same {
			return nil, err
		}
		for id := range next.bySnapshot() {
			if before[id] == nil {
				r.Named = append(r.Named, id)
			}
		}
		for _, k := range orphans {
			r.Orphans = append(r.Orphans, k.ID)
		}
		if r.Body, err = next.encode(); err != nil {
			return nil, err
		}
		err = f.asOwner(func(ctx context.Context, self string) error {
			r.Owner = self
			return f.Store.SetKeptNames(ctx, t.name, r)
		})
		switch {
		case err == nil:
			return orphans, nil
		case !errors.Is(err, store.ErrOvertaken):
			// It may have been committed all the same.
			for _, k := range orphans {
				f.later(k.row(), func() error { return f.finishOwn(k.row()) })
			}
			return nil, f.unshared(ctx, err)
		case attempt == 50:
			return nil, refuse(Unavailable, "the tenant's templates are changing too fast: try again")
		}
		time.Sleep(rand.N(time.Duration(attempt) * 4 * time.Millisecond)) //nolint:gosec // It only spreads the retries.
	}
}

// pauseOf returns the snapshot from which a sandbox can be resumed, or nil.
func (f *Fleet) pauseOf(ctx context.Context, t *tenant, sandbox string) (*kept, error) {
	if err := f.refresh(ctx, t); err != nil {
		return nil, err
	}
	t.catalog.Lock()
	defer t.catalog.Unlock()
	for _, k := range t.catalog.kept {
		if k.Sandbox == sandbox && k.isResumable() {
			return k, nil
		}
	}
	return nil, nil
}

// isResumable is called with the catalog's lock.
func (k *kept) isResumable() bool { return k.Err == nil && k.Paused != nil && !k.taken }
