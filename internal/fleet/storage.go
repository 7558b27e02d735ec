package fleet

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/store"
)

// recount is how old a count of a tenant's artifacts may be, for a refusal to rest on it.
const recount = 2 * time.Second

// storage is how much of the disk a tenant's artifacts take. Between counts it only grows.
type storage struct {
	sync.Mutex
	// used includes writing, which a count would not find.
	used, writing int64
	counted       time.Time
	// seen is the last [store.Account.Stored] that used has taken in.
	seen  int64
	stale atomic.Bool
	// elsewhere is the last size of its volumes on another replica.
	elsewhere atomic.Int64
}

// forget has the next count come at once, since something has been removed. It does not wait for one that is under way.
func (s *storage) forget() { s.stale.Store(true) }

// checkStorage refuses a tenant that has no room for any artifact.
func (f *Fleet) checkStorage(t *tenant) error {
	done, err := f.store(t, 0)
	if err == nil {
		done()
	}
	return err
}

// storageLeft returns how much more a tenant may store, and the host's disk can take.
func (f *Fleet) storageLeft(t *tenant) int64 {
	free, least := f.freeDisk()
	quota := f.Config().Policies.Of(t.name).Storage
	if quota <= 0 {
		return free - least
	}
	return min(free-least, quota-f.storageUsed(t)-f.volumeBytes(t.name)-t.storage.elsewhere.Load())
}

// storageUsed returns what a tenant with a quota has stored, apart from its volumes.
func (f *Fleet) storageUsed(t *tenant) int64 {
	_ = f.checkStorage(t) // only for its count
	t.storage.Lock()
	defer t.storage.Unlock()
	return t.storage.used
}

// store counts more artifacts toward a tenant's quota. They are being written until done is called.
func (f *Fleet) store(t *tenant, more int64) (done func(), _ error) {
	s, quota := &t.storage, f.Config().Policies.Of(t.name).Storage
	s.Lock()
	defer s.Unlock()
	if s.stale.Swap(false) {
		s.counted = time.Time{}
	}
	var all store.Account
	if f.Replica.Shares && quota > 0 {
		var err error
		if all, err = f.Store.Account(context.Background(), t.name); err != nil {
			return nil, hideAway(err)
		}
		if s.takeIn(&all); f.Replica.Link != nil { // alone, that is only its own former name
			s.elsewhere.Store(all.AtHome)
		}
	}
	// Volumes keep a count of their own, which is always fresh.
	volumes := f.volumeBytes(t.name) + s.elsewhere.Load()
	beside := volumes + max(more, 1)
	full := func() bool { return s.used+beside > quota }
	if quota > 0 && (s.counted.IsZero() || full() && time.Since(s.counted) > recount) {
		kept, err := f.countArtifacts(t.name)
		if err == nil {
			err = f.refresh(context.Background(), t)
		}
		if err != nil {
			return nil, fmt.Errorf("cannot count the tenant's artifacts: %w", err)
		}
		kept += t.catalog.bytes() + s.writing + all.Others.Writing
		built := f.workshopBytes(t.name)
		if kept+built+beside > quota && !f.supervisor.State.Contained() && f.tidyWorkshop(t, 0) == nil {
			built = f.workshopBytes(t.name)
		}
		// The count passes over those that have expired, which are free only once they are gone.
		if f.pruneArtifacts(t.name) {
			s.used = 0
		}
		s.used, s.counted = max(s.used, kept+built), time.Now()
	}
	check := func() error {
		if quota > 0 && full() {
			return refuse(NotOffered, "the tenant's quota of storage is %s, and it has %d bytes of artifacts, snapshots, templates and volumes: delete some, or wait for some to expire", contract.Size(quota), s.used+volumes)
		}
		return nil
	}
	var allow func(*store.Account, *store.Holding) error
	if err := check(); err != nil {
		return nil, err
	} else if f.Replica.Shares && quota > 0 && more > 0 {
		allow = func(all *store.Account, _ *store.Holding) error {
			s.takeIn(all)
			all.Stored += more
			return check()
		}
	}
	release, err := f.claim(t, store.Holding{Writing: more}, allow)
	if err != nil {
		return nil, err
	} else if allow != nil {
		s.seen += more
	}
	s.used, s.writing = s.used+more, s.writing+more
	return func() {
		release()
		s.Lock()
		defer s.Unlock()
		s.writing -= more
	}, nil
}

// noteStored tells the other replicas of bytes that this one has counted in another way.
func (f *Fleet) noteStored(t *tenant, bytes int64) error {
	if !f.Replica.Shares || bytes == 0 || f.Config().Policies.Of(t.name).Storage <= 0 {
		return nil
	}
	_, err := f.claim(t, store.Holding{}, func(all *store.Account, _ *store.Holding) error {
		all.Stored += bytes
		return nil
	})
	t.storage.forget() // or this one would count them twice
	return err
}

// takeIn adds what the other replicas have let the tenant store since the last time.
func (s *storage) takeIn(all *store.Account) { s.used, s.seen = s.used+all.Stored-s.seen, all.Stored }

func (f *Fleet) countArtifacts(tenant string) (size int64, _ error) {
	runs, err := f.Artifacts.List(context.Background(), tenant) // also for a pause, while the server stops
	for _, run := range runs {
		size += run.Footprint()
	}
	return size, err
}

// pruneArtifacts reports whether all of a tenant's that have expired are gone.
func (f *Fleet) pruneArtifacts(tenant string) bool {
	if f.supervisor.State.Contained() || f.containedElsewhere() {
		return false
	}
	err := f.Artifacts.PruneTenant(context.Background(), tenant, time.Now())
	if err != nil {
		f.Logger.Error("cannot remove the artifacts that have expired", "tenant", tenant, "error", err)
	}
	return err == nil
}
