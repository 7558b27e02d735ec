package fleet

import (
	"context"
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/artifact"
	"github.com/hotcell-sandbox/hotcell/internal/snapshot"
	"github.com/hotcell-sandbox/hotcell/internal/store"
)

// With a bucket, the database has the truth about snapshots and names, and the bucket their content.
// A catalog is then a copy, which is brought up to date before each use, and the disk is a cache.
// The catalog's lock is never held over a call to either.

// sharing is what a fleet with a bucket has.
type sharing struct {
	bucket artifact.Bucket
	// sweeping is held by the one sweep that runs.
	sweeping sync.Mutex

	sync.Mutex
	// chores are what has failed and must not be left, by the snapshot that each is about.
	chores map[store.KeptID]*chore
	// cached holds the snapshots that have parts on the disk.
	cached map[*kept]cachedUse
}

// sharedKept is the part of a snapshot that only a fleet with a bucket uses.
type sharedKept struct {
	// hasRow is set once it may have one, before it is in the catalog.
	hasRow bool
	image  *sharedImage
	// strays are layers that it has written, and that no other can have come to rest on.
	strays []string
	used   atomic.Int64
	// taken is set, under the catalog's lock, while some server is resuming its sandbox.
	taken bool
	// fetching is held to add its parts to the cache or take them out.
	fetching sync.Mutex
	// spending is held to take it or put it back. spent says which was last wanted.
	spending sync.Mutex
	spent    bool
	// doomed is under spending too. It is set once its row is, and lastLayers then has those that go with it.
	doomed     bool
	lastLayers []string
}

func (k *kept) row() store.KeptID { return store.KeptID{Tenant: k.Tenant, ID: k.ID} }

// openSnapshots touches nothing.
func (f *Fleet) openSnapshots() {
	dir := f.supervisor.State
	if f.snapshots = snapshot.InFolder(dir.Artifacts()); dir.Bucket != nil {
		f.snapshots = snapshot.InBucket(dir.Bucket, dir.BucketCache())
		f.sharing = &sharing{bucket: dir.Bucket, chores: map[store.KeptID]*chore{}, cached: map[*kept]cachedUse{}}
	}
}

// emptyCache comes at a start, so that a server that was down for an erasure keeps nothing of the tenant.
func (f *Fleet) emptyCache() error {
	dir := f.supervisor.State
	if _, err := os.Stat(dir.BucketCache()); err == nil && !dir.Contained() {
		if err := removeOwned(dir.BucketCache()); err != nil {
			return err
		}
	}
	if f.sharing == nil {
		return nil
	}
	return os.MkdirAll(dir.BucketCache(), 0o700)
}

// sharedPatience bounds a call to the database that must be made whatever becomes of its request.
const sharedPatience = 15 * time.Second

// asOwner changes a row in the name of this process.
func (f *Fleet) asOwner(change func(ctx context.Context, self string) error) error {
	self, err := f.Broker.Peers.Self()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), sharedPatience)
	defer cancel()
	return change(ctx, self)
}

// unshared tells the operator what has failed, and the tenant only that it may pass.
func (f *Fleet) unshared(ctx context.Context, err error) error {
	switch _, refused := errors.AsType[*Refusal](err); {
	case err == nil || refused:
		return err
	case ctx.Err() != nil:
		return interrupted(ctx)
	case errors.Is(err, snapshot.ErrDamaged):
		return &Refusal{Unenforceable, err}
	}
	f.Logger.Error("cannot use the store of snapshots", "error", err)
	return refuse(Unavailable, "the server cannot use its store of snapshots just now: try again later")
}

// lastUse returns when it was made or last touched.
func (k *kept) lastUse() time.Time {
	if used := k.used.Load(); used != 0 {
		return time.UnixMicro(used)
	}
	return k.Used()
}

// touch notes a use, from which its retention runs anew. So that a burst of creates is not one of
// writes, a row's time may be behind by a minute, or a tenth of a short retention.
func (f *Fleet) touch(ctx context.Context, k *kept) {
	if !k.hasRow {
		k.Touch()
		return
	}
	lag, now, was := time.Minute, time.Now(), k.used.Load()
	if retention := f.Config().Retention.Snapshots; retention > 0 {
		lag = min(lag, retention/10)
	}
	if now.Sub(time.UnixMicro(was)) > lag && k.used.CompareAndSwap(was, now.UnixMicro()) {
		_ = f.Store.TouchKept(ctx, k.row(), now) // at worst it expires early
	}
}
