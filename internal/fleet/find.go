package fleet

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/hotcell-sandbox/hotcell/internal/supervisor"
)

// Find returns the sandbox with an id, whoever's it is, or nil if it is not here. The caller must check
// one of its tokens.
func (f *Fleet) Find(id string) *Sandbox {
	f.mu.Lock()
	b := f.sandboxes[id]
	f.mu.Unlock()
	if b == nil || errors.Is(b.State(), supervisor.ErrGone) {
		return nil
	}
	return b
}

// Get returns one of a tenant's sandboxes, as [Fleet.Locate] does.
func (f *Fleet) Get(ctx context.Context, tenant, id string) (*Sandbox, error) {
	if b, err := f.Locate(ctx, tenant, id); err != nil || b != nil && b.Tenant == tenant && b.building == nil {
		return b, err
	}
	return nil, notFound(id)
}

func notFound(id string) error {
	return refuse(NotFound, "sandbox %.100q was not found: it may have reached its timeout", id)
}

// All returns the sandboxes of every tenant, in no order.
func (f *Fleet) All() []*Sandbox {
	f.mu.Lock()
	all := slices.Collect(maps.Values(f.sandboxes))
	f.mu.Unlock()
	return slices.DeleteFunc(all, func(b *Sandbox) bool { return errors.Is(b.State(), supervisor.ErrGone) })
}

// List returns a tenant's sandboxes, in no order.
func (f *Fleet) List(tenant string) []*Sandbox {
	return slices.DeleteFunc(f.All(), func(b *Sandbox) bool { return b.Tenant != tenant || b.building != nil })
}
