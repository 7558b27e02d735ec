package fleet

import (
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
	// asking holds a token for the create that is next.
	asking chan struct{}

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
	here.Volumes = f.volumeBytes(t.name)
	var refusal error
	err := f.Store.Take(context.Background(), t.name, &here, func(all *store.Account) error {
		refusal = allow(all, &here)
		return refusal
	})
	if err != nil {
		h.add(more, -1)
		h.unsure = h.unsure || refusal == nil
		return nil, err
	}
	h.written, h.unsure = here, false
	return release, nil
}

func (f *Fleet) writeHolding(t *tenant) error {
	h := &t.holding
	h.writing.Lock()
	defer h.writing.Unlock()
	here := h.add(store.Holding{}, 0)
	if here.Volumes = f.volumeBytes(t.name); here == h.written && !h.unsure {
		return nil
	}
	err := f.Store.SetHolding(context.Background(), t.name, &here)
	h.written, h.unsure = here, err != nil
	return err
}

// admitShared is [admission.Queue.Admit], for the tenant's quota on all replicas together too.
func (f *Fleet) admitShared(ctx context.Context, t *tenant, need admission.Amount) (func(), error) {
	asked := time.Now()
	here, err := f.queue.Admit(ctx, t.name, need)
	if err != nil || !f.Replica.Shares {
		return here, err
	}
	everywhere, err := f.awaitQuota(ctx, t, need, asked)
	if err != nil {
		here()
		return nil, err
	}
	return func() { everywhere(); here() }, nil
}

func (f *Fleet) awaitQuota(ctx context.Context, t *tenant, need admission.Amount, asked time.Time) (func(), error) {
	more := store.Holding{Sandboxes: need.Sandboxes, Memory: need.Memory, Disk: need.Disk, MilliCPUs: need.MilliCPUs}
	if f.Config().Policies.Of(t.name).Quota == (admission.Quota{}) {
		return f.claim(t, more, nil)
	}
	done, err := takeTurn(ctx, t.holding.asking)
	if err != nil {
		return nil, err
	}
	defer done()
	for {
		config := f.Config()
		if f.Replica.Err() != nil {
			return nil, errAway()
		}
		release, err := f.claim(t, more, within(config.Policies.Of(t.name).Quota))
		if !errors.Is(err, admission.ErrFull) || config.Room.Queue == 0 || time.Since(asked) >= config.Room.Wait {
			return release, err
		}
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-time.After(quotaPoll):
		}
	}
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
