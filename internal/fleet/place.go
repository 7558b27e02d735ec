package fleet

import (
	"context"
	"slices"

	"github.com/hotcell-sandbox/hotcell/internal/admission"
	"github.com/hotcell-sandbox/hotcell/internal/cluster"
	"github.com/hotcell-sandbox/hotcell/internal/store"
)

// mostPasses is how many replicas may decline a request for want of room.
const mostPasses = 2

type movableKey struct{}

// movable returns the context of work that its caller can send to another replica, or cannot.
func movable(ctx context.Context, can bool) context.Context {
	return context.WithValue(ctx, movableKey{}, can)
}

// PassOn returns a [cluster.Elsewhere] if this replica has no room for one more sandbox, and another may.
func (f *Fleet) PassOn(ctx context.Context) error {
	return f.passOn(movable(ctx, true), admission.Amount{Sandboxes: 1, Apart: 1})
}

func (f *Fleet) passOn(ctx context.Context, need admission.Amount) error {
	declined := cluster.Declined(ctx)
	if f.Replica.Link == nil || ctx.Value(movableKey{}) != true || len(declined) >= mostPasses || f.queue.Fits(need) && f.Health() == nil {
		return nil
	} else if peer := f.Replica.Roomy(declined); peer != nil {
		return &cluster.Elsewhere{To: peer, Full: true}
	}
	return nil
}

// A Belonging is something of a tenant's that lies on one replica's disk. They are stored.
type Belonging string

// Volumes stay with a replica's name, through its restarts. Builds under way are lost with theirs.
const (
	Volumes Belonging = "volumes"
	Builds  Belonging = "builds"
)

// AtHome returns a [cluster.Elsewhere] if another replica has a tenant's belongings of a kind.
func (f *Fleet) AtHome(ctx context.Context, tenant string, kind Belonging) error {
	if f.Replica.Link == nil {
		return nil
	}
	home, err := f.Store.Home(ctx, tenant, string(kind))
	if err != nil {
		return err
	}
	return f.wayTo(ctx, home, kind)
}

// wayTo returns nil for this replica, and for one that has nothing left.
func (f *Fleet) wayTo(ctx context.Context, home string, kind Belonging) error {
	if home == "" || home == f.Replica.Name || f.Replica.Link == nil {
		return nil
	}
	switch peer, err := f.Replica.ByName(ctx, home); {
	case peer != nil:
		return &cluster.Elsewhere{To: peer}
	case err == nil && kind == Volumes:
		return refuse(Unavailable, "the replica %s has the tenant's volumes, and is down: try again once the operator has started it", home)
	default:
		return err
	}
}

// MakeHome is [Fleet.AtHome] for one who is about to add some, and so chooses a replica if there is none.
func (f *Fleet) MakeHome(ctx context.Context, tenant string, kind Belonging) error {
	if !f.Replica.Shares {
		return nil
	}
	old, err := f.Store.Home(ctx, tenant, string(kind))
	if err == nil {
		err = f.wayTo(ctx, old, kind)
	}
	chosen := f.Replica.Name
	if err != nil || old == chosen {
		return err
	} else if kind == Volumes {
		// The least name is the last that a StatefulSet removes.
		living, err := f.Replica.Refresh(ctx)
		if err != nil {
			return err
		}
		for _, r := range slices.DeleteFunc(living, func(r store.Replica) bool { return r.Name == "" }) {
			chosen = min(chosen, r.Name)
		}
	}
	home, err := f.Store.SetHome(ctx, tenant, string(kind), old, chosen)
	if err != nil {
		return err
	}
	return f.wayTo(ctx, home, kind)
}
