package fleet

import (
	"context"
	"errors"
	"fmt"
)

// Erase ends all of a tenant's work, and removes all that is kept of it. If it is cut
// short, the next server finishes it.
func (f *Fleet) Erase(ctx context.Context, name string) error {
	f.erasing.Lock()
	defer f.erasing.Unlock()
	ctx, cancel := until(context.WithoutCancel(ctx), f.stopping)
	defer cancel()
	return f.erase(ctx, name)
}

func (f *Fleet) erase(ctx context.Context, name string) error {
	dir := f.supervisor.State
	errEvidence := refuse(Conflict, "the host is contained, so all that it holds is evidence: erase the tenant once that has been lifted")
	if dir.Contained() {
		return errEvidence
	} else if err := f.Store.BeginErasure(ctx, name); err != nil {
		return err
	}
	t := f.tenant(name)
	t.cancel(refuse(Unavailable, "the tenant was erased"))
	f.awaitIdle(t)
	f.clearShelves(func(of shape) bool { return of.tenant == name })
	f.supervisor.RetireParents(name)
	if dir.Contained() {
		return errEvidence
	}
	t.erased.Store(true)
	for _, b := range f.List(name) {
		b.Kill() // it is paused
	}
	f.coolAll(t)
	// The sweep is first, since it may write a receipt.
	err := errors.Join(dir.SweepTenant(name), f.log.Flush(), f.Artifacts.Erase(ctx, name), f.eraseVolumes(name), f.eraseWorkshop(name),
		dir.EraseReceipts(name), dir.ClearTemp())
	if err == nil {
		err = f.Broker.CheckErasable(ctx, name)
	}
	if err == nil {
		err = f.Store.Erase(ctx, name)
	}
	if err == nil {
		err = f.Store.Scrub(ctx)
	}
	if err == nil {
		err = f.Store.EndErasure(ctx, name)
	}
	if err != nil {
		return fmt.Errorf("the tenant's keys are gone, but not all else: %w: ask again", err)
	}
	f.mu.Lock()
	delete(f.tenants, name)
	f.mu.Unlock()
	f.queue.Forget(name)
	f.Metrics.Forget(name)
	return nil
}

func (f *Fleet) finishErasures() error {
	// Not while one is under way, whose tenant may be there anew once it is done.
	f.erasing.Lock()
	defer f.erasing.Unlock()
	names, err := f.Store.Erasures(f.stopping)
	for _, name := range names {
		err = errors.Join(err, f.erase(f.stopping, name))
	}
	return err
}
