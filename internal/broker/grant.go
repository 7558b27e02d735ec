package broker

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/audit"
	"github.com/hotcell-sandbox/hotcell/internal/broker/operation"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
)

// A Grant is a sandbox's hold on one secret or operation.
type Grant struct {
	Entry
	receipt.Terms
}

func (*Grant) kind() audit.Kind { return audit.KindGrant }

func (*Grant) states() []receipt.Standing {
	return []receipt.Standing{receipt.Active, receipt.Closed, receipt.Expired, receipt.Revoked}
}

func (g *Grant) abandon() {
	if g.private.Owner, g.touched = "", true; g.State == receipt.Active {
		g.State = receipt.Closed
	}
}

// end keeps its owner, which has yet to hear of it.
func (g *Grant) end(state receipt.Standing, reason string) {
	owner := g.private.Owner
	g.become(state, reason)
	g.private.Owner = owner
}

// A hold is a grant in the process of its sandbox.
type hold struct {
	broker *Broker
	id     string
	name   string
	actor  actor
	terms  receipt.Terms
	// operation is nil for a secret.
	operation *operation.Operation
	purse     *purse
	// writing is held from the payment for an effect until that is on record. lookups paces those, which take no use.
	writing sync.Mutex
	lookups *rate.Limiter

	// ctx ends with the grant.
	ctx    context.Context
	cancel context.CancelFunc
	// released is called to revoke its leases once it has, and again to wait for that.
	released func()
}

// issue puts a grant on record. One that the line of sandboxes has had before gets the new terms,
// but no more time or uses than it had left: neither a pause nor a reset undoes a revocation.
func (h *hold) issue(ctx context.Context, most contract.Grant) error {
	self, err := h.broker.Peers.Self()
	if err != nil {
		return err
	}
	g, err := touch(ctx, h.broker, h.id, func(g *Grant) error {
		had := g.Terms
		g.Terms, g.Name = h.terms, h.name
		g.Uses, g.MaxUses, g.Expires = had.Uses, tighter(had.MaxUses, int64(most.Uses)), had.Expires
		if expires := time.Now().UTC().Add(time.Duration(most.Lifetime)); most.Lifetime > 0 && (had.Expires.IsZero() || expires.Before(had.Expires)) {
			g.Expires = expires
		}
		if g.by(h.actor); g.State != receipt.Revoked && g.State != receipt.Expired {
			g.become(receipt.Active, "")
			g.news.Action, g.news.Terms = "issued", &g.Terms
		}
		g.private.Owner, g.touched = self, true
		return nil
	})
	if err != nil {
		return err
	}
	if h.purse.terms = g.Terms; g.Expires.IsZero() {
		h.ctx, h.cancel = context.WithCancel(context.Background())
	} else {
		h.ctx, h.cancel = context.WithDeadline(context.Background(), g.Expires)
	}
	h.released = sync.OnceFunc(h.release)
	defer context.AfterFunc(h.ctx, h.released)

	b := h.broker
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.live == nil {
		b.live = map[string]*hold{}
	}
	b.live[h.id] = h
	return nil
}

// tighter returns the lower of two bounds, of which one that is not above zero is none.
func tighter[T ~int64](a, b T) T {
	if a <= 0 || b > 0 && b < a {
		return max(b, 0)
	}
	return a
}

// refusal says why the grant is not in force, if it is not, and then sees to its release.
func (h *hold) refusal(g *Grant) error {
	var why string
	switch {
	case g.State == receipt.Revoked:
		why = "has been revoked"
	case g.State == receipt.Expired || isPast(g.Expires):
		why = "has expired"
	case g.State != receipt.Active || g.Receipt != h.actor.receipt || h.ctx.Err() != nil:
		why = "is closed"
	default:
		return nil
	}
	h.cancel()
	return refuse(http.StatusForbidden, "the grant of %s %s", h.name, why)
}

// check fails unless the grant is in force.
func (h *hold) check(ctx context.Context) error {
	g, err := Get[Grant](ctx, h.broker, "", h.id)
	if err != nil {
		return err
	}
	return h.refusal(&g)
}

// spend is check, and takes a use in the same transaction.
func (h *hold) spend(ctx context.Context) error {
	_, err := touch(ctx, h.broker, h.id, func(g *Grant) error {
		if err := h.refusal(g); err != nil {
			return err
		} else if g.MaxUses > 0 && g.Uses >= g.MaxUses {
			return refuse(http.StatusForbidden, "the grant of %s has no uses left, of %d", h.name, g.MaxUses)
		}
		g.Uses, g.touched = g.Uses+1, true
		return nil
	})
	return err
}

// refund gives back a use of which nothing came. If that fails, the grant is only narrower.
func (h *hold) refund(ctx context.Context) {
	_, _ = touch(ctx, h.broker, h.id, func(g *Grant) error {
		g.Uses, g.touched = g.Uses-1, true
		return nil
	})
}

// release records the end of the grant, unless another has, and revokes its leases.
func (h *hold) release() {
	ctx := context.Background()
	// If this fails, the grant is refused all the same, and is closed once its process has gone.
	_, _ = touch(ctx, h.broker, h.id, func(g *Grant) error {
		if g.Receipt != h.actor.receipt {
			return nil // the next session has it
		} else if g.State == receipt.Active && (errors.Is(h.ctx.Err(), context.DeadlineExceeded) || isPast(g.Expires)) {
			g.end(receipt.Expired, "")
		}
		g.abandon()
		return nil
	})
	h.broker.mu.Lock()
	if h.broker.live[h.id] == h {
		delete(h.broker.live, h.id)
	}
	h.broker.mu.Unlock()
	h.purse.close(ctx)
}

// Revoked is a grant that has been, with its leases.
type Revoked struct {
	Grant
	Leases []Lease `json:"leases"`
}

// Revoke ends one of a tenant's grants for good, or anyone's if tenant is empty. No use begins once it has
// returned. It has by then tried to revoke the grant's leases.
func (b *Broker) Revoke(ctx context.Context, tenant, id string) (Revoked, error) {
	g, err := Get[Grant](ctx, b, tenant, id)
	if err == nil {
		g, err = change(ctx, b, id, func(g *Grant) error {
			if g.State == receipt.Active || g.State == receipt.Closed {
				g.end(receipt.Revoked, "")
			}
			return nil
		})
	}
	if err != nil {
		return Revoked{}, err
	}
	b.mu.Lock()
	h := b.live[id]
	if b.mu.Unlock(); h != nil {
		h.cancel()
		h.released()
	}
	err = b.revokeAll(ctx, Filter{Group: id, State: receipt.Active})
	leases, unread := List[Lease](ctx, b, Filter{Group: id, Limit: maxListed})
	return Revoked{g, leases}, errors.Join(err, unread)
}
