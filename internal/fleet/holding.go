package fleet

import (
	"cmp"
	"context"
	"errors"
	"math"
	"sync"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/admission"
	"github.com/hotcell-sandbox/hotcell/internal/store"
)

// A quota is the cluster's. Each replica keeps a tenant's total in the database, and raises that
// only under the tenant's lock there, if the sum of all has room. It may be late to lower it.

// quotaPoll is how often a create that waits asks again.
const quotaPoll = 50 * time.Millisecond

// A holding is what a tenant has on this replica.
type holding struct {
	// asking holds a token for the first of the creates that wait.
	asking chan struct{}
	// volumes is the last size of those that was written, if one has been. It is the upkeep's alone.
	volumes *int64

	// writing is held while the database is told, so that the last write has the latest.
	writing sync.Mutex
	written store.Holding
	unsure  bool

	mu  sync.Mutex
	now store.Holding
}

func (h *holding) add(more store.Holding, times int64) store.Holding {
	h.mu.Lock()
	defer h.mu.Unlock()
	now := &h.now
	now.Sandboxes, now.Memory, now.Disk = now.Sandboxes+times*more.Sandboxes, now.Memory+times*more.Memory, now.Disk+times*more.Disk
	now.MilliCPUs, now.Writing = now.MilliCPUs+times*more.MilliCPUs, now.Writing+times*more.Writing
	return *now
}

// claim adds to a tenant's holding until release is called. allow is given the whole that this replica would
// then have. Without it there is no bound, and nobody waits for the database.
func (f *Fleet) claim(t *tenant, more store.Holding, allow func(all *store.Account, here *store.Holding) error) (release func(), _ error) {
	h := &t.holding
	release = sync.OnceFunc(func() {
		// At once, for a caller who kills here and then creates elsewhere.
		if h.add(more, -1); allow != nil && f.Replica.Err() == nil {
			_ = f.writeHolding(t) // it is tried again
		}
	})
	if allow == nil {
		h.add(more, 1)
		return release, nil
	}
	h.writing.Lock()
	defer h.writing.Unlock()
	here := h.add(more, 1)
	var refusal error
	err := f.Store.Take(context.Background(), t.name, &here, func(all *store.Account) error {
		refusal = allow(all, &here)
		return refusal
	})
	if err != nil {
		h.add(more, -1)
		h.unsure = h.unsure || refusal == nil
		return nil, hideAway(err)
	}
	h.written, h.unsure = here, false
	return release, nil
}

func (f *Fleet) writeHolding(t *tenant) error {
	h := &t.holding
	h.writing.Lock()
	defer h.writing.Unlock()
	here := h.add(store.Holding{}, 0)
	if here == h.written && !h.unsure {
		return nil
	}
	err := f.Store.SetHolding(context.Background(), t.name, &here)
	h.written, h.unsure = here, err != nil
	return err
}

func (f *Fleet) writeVolumeBytes(ctx context.Context, t *tenant) error {
	h, bytes := &t.holding, f.volumeBytes(t.name)
	if h.volumes != nil && *h.volumes == bytes {
		return nil
	}
	err := f.Store.SetHomeBytes(ctx, t.name, string(Volumes), bytes)
	if h.volumes = nil; err == nil {
		h.volumes = &bytes
	}
	return err
}

// admitShared is [admission.Queue.Admit], for the tenant's quota on all replicas together too. Whoever
// waits for that gives its room here back meanwhile, for other tenants to use.
func (f *Fleet) admitShared(ctx context.Context, t *tenant, need admission.Amount) (release func(), err error) {
	if !f.Replica.Shares {
		return f.queue.Admit(ctx, t.name, need)
	}
	asked := time.Now()
	// It does not pass those who are waiting.
	if len(t.holding.asking) == 0 {
		if release, err = f.tryQuota(ctx, t, need, asked); !errors.As(err, new(atQuota)) {
			return release, err
		}
	}
	leave, crowded := f.queue.Detain(t.name)
	if crowded != nil {
		return nil, cmp.Or(err, crowded)
	}
	defer leave()
	done, err := takeTurn(ctx, t.holding.asking)
	if err != nil {
		return nil, err
	}
	defer done()
	for {
		if err := cmp.Or(f.passOn(ctx, need), f.Health()); err != nil {
			return nil, err
		} else if release, err = f.tryQuota(ctx, t, need, asked); !errors.As(err, new(atQuota)) || time.Since(asked) >= f.Config().Room.Wait {
			return release, err
		}
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-time.After(quotaPoll):
		}
	}
}

// atQuota is a refusal by the cluster, and not by this replica's own queue.
type atQuota struct{ error }

func (a atQuota) Unwrap() error { return a.error }

func (f *Fleet) tryQuota(ctx context.Context, t *tenant, need admission.Amount, asked time.Time) (func(), error) {
	here, err := f.queue.AdmitAfter(ctx, t.name, need, time.Since(asked))
	if err != nil {
		return nil, err
	}
	var allow func(*store.Account, *store.Holding) error
	if quota := f.Config().Policies.Of(t.name).Quota; quota != (admission.Quota{}) {
		allow = within(quota)
	}
	everywhere, err := f.claim(t, store.Holding{Sandboxes: need.Sandboxes, Memory: need.Memory, Disk: need.Disk, MilliCPUs: need.MilliCPUs}, allow)
	if err == nil {
		return func() { everywhere(); here() }, nil
	} else if here(); errors.Is(err, admission.ErrFull) {
		return nil, atQuota{err}
	}
	return nil, err
}

// within allows one more create if a quota has room for it.
func within(quota admission.Quota) func(*store.Account, *store.Holding) error {
	return func(all *store.Account, here *store.Holding) error {
		var hurried bool
		if quota.Rate > 0 {
			each := time.Duration(float64(time.Second) / quota.Rate)
			all.Owed += each
			hurried = all.Owed > each*time.Duration(math.Ceil(quota.Rate))
		}
		o := &all.Others
		return quota.Check(admission.Amount{
			Sandboxes: o.Sandboxes + here.Sandboxes, Memory: o.Memory + here.Memory, Disk: o.Disk + here.Disk, MilliCPUs: o.MilliCPUs + here.MilliCPUs,
		}, hurried)
	}
}
