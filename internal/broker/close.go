package broker

import (
	"context"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/receipt"
)

// Stop breaks off every call, and ends every grant. It does not wait.
func (h *Holder) Stop() { h.stop(errEnded) }

// Close gives the calls under way some time to end, then stops, and returns once it has tried to revoke every lease.
func (h *Holder) Close(patience time.Duration) (a receipt.Authority) {
	h.mu.Lock()
	h.closing = true
	h.mu.Unlock()
	late := time.AfterFunc(patience, h.Stop)
	h.calls.Wait()
	late.Stop()
	h.Stop()
	h.issuing.Lock()
	defer h.issuing.Unlock()
	holds, ctx := h.all(), context.Background()
	if len(holds) == 0 {
		return a
	}
	h.denials.Settle()
	b := holds[0].broker
	for _, g := range holds {
		g.cancel()
		g.released()
		// A receipt is written even if the ledger cannot be read.
		last := receipt.Grant{Item: receipt.Item{ID: g.id, Name: g.name, State: receipt.Closed}, Terms: g.purse.terms}
		if now, err := Get[Grant](ctx, b, "", g.id); err == nil {
			last = receipt.Grant{Item: now.Item, Terms: now.Terms}
		}
		a.Grants = append(a.Grants, last)
	}
	leases, _ := List[Lease](ctx, b, Filter{Receipt: h.receipt, Limit: maxListed}) // as above
	a.Leases, a.Effects, a.UnlistedEffects = items(leases), h.effects.list, h.effects.unlisted
	for i, e := range a.Effects {
		if e.State == receipt.Confirmed {
			continue
		} else if now, err := Get[Effect](ctx, b, "", e.ID); err == nil && (now.State != receipt.Pending || e.State == receipt.Pending) {
			a.Effects[i] = now.Item
		}
	}
	return a
}

// A tally lists the effects that a sandbox has asked for.
type tally struct {
	list     []receipt.Item
	places   map[string]int
	unlisted int64
}

// note leaves room for those that are unknown, so that a flood of others cannot hide one.
func (t *tally) note(e receipt.Item) {
	switch i, listed := t.places[e.ID]; {
	case listed:
		t.list[i] = e
	case len(t.list) < maxListed || e.State == receipt.Unknown && len(t.list) < 2*maxListed:
		if t.places == nil {
			t.places = map[string]int{}
		}
		t.places[e.ID], t.list = len(t.list), append(t.list, e)
	default:
		t.unlisted++
	}
}
