package fleet

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/hotcell-sandbox/hotcell/internal/cluster"
)

// Erase ends all of a tenant's work, and removes all that is kept of it. If it is cut
// short, the next server finishes it.
func (f *Fleet) Erase(ctx context.Context, name string) error {
	ctx, cancel := until(context.WithoutCancel(ctx), f.stopping)
	defer cancel()
	return f.whileErasing(ctx, func() error { return f.erase(ctx, name) })
}

// whileErasing lets one erasure go on at a time, among all replicas.
func (f *Fleet) whileErasing(ctx context.Context, erase func() error) error {
	f.erasing.Lock()
	defer f.erasing.Unlock()
	done, err := f.Store.LockErasures(ctx)
	if err != nil {
		return err
	}
	defer done()
	return erase()
}

func errEvidence() error {
	return refuse(Conflict, "a host is contained, so all that it holds is evidence: erase the tenant once that has been lifted")
}

func (f *Fleet) erase(ctx context.Context, name string) error {
	if f.supervisor.State.Contained() || f.containedElsewhere() {
		return errEvidence()
	} else if err := f.Store.BeginErasure(ctx, name); err != nil {
		return err
	}
	// What is shared comes after the end of all that could add to it.
	for _, step := range []func(context.Context, string) error{
		f.eraseHere, f.eraseElsewhere, f.Artifacts.Erase, f.Broker.CheckErasable, f.Store.Erase,
		func(ctx context.Context, _ string) error { return f.Store.Scrub(ctx) }, f.Store.EndErasure,
	} {
		if err := step(ctx, name); err != nil {
			return fmt.Errorf("the tenant's keys are gone, but not all else: %w: ask again", err)
		}
	}
	if f.forgetTenant(f.tenant(name)); f.Replica.Link != nil {
		_, _ = askToForget.AskAll(ctx, f.Replica.Link, f.Replica.Peers(), struct{}{}) // each also looks by itself
	}
	return nil
}

// eraseHere deals with what is this host's own.
func (f *Fleet) eraseHere(_ context.Context, name string) error {
	dir, t := f.supervisor.State, f.tenant(name)
	t.cancel(refuse(Unavailable, "the tenant was erased"))
	f.awaitIdle(t)
	f.clearShelves(func(of shape) bool { return of.tenant == name })
	f.supervisor.RetireParents(name)
	if dir.Contained() {
		return errEvidence()
	}
	t.erased.Store(true)
	f.awaitIdle(t) // an adoption may have begun
	for _, b := range f.List(name) {
		b.Kill() // it is paused
	}
	f.coolAll(t)
	// The sweep is first, since it may write a receipt.
	return errors.Join(dir.SweepTenant(name), f.log.Flush(), f.eraseVolumes(name), f.eraseWorkshop(name), dir.EraseReceipts(name), dir.ClearTemp())
}

const (
	askToErase  cluster.Call[string, struct{}]   = "erase"
	askToForget cluster.Call[struct{}, struct{}] = "forget-erased"
)

func (f *Fleet) answerErasures() {
	askToErase.Answer(f.Replica.Link, func(ctx context.Context, name string) (none struct{}, _ error) { return none, f.eraseHere(ctx, name) })
	askToForget.Answer(f.Replica.Link, func(ctx context.Context, none struct{}) (struct{}, error) { return none, f.forgetErased(ctx) })
}

func (f *Fleet) eraseElsewhere(ctx context.Context, name string) error {
	if f.Replica.Link == nil {
		return nil
	}
	// A replica that is down must not come back with the volumes, for another tenant of that name.
	if err := f.AtHome(ctx, name, Volumes); err != nil && !errors.As(err, new(*cluster.Elsewhere)) {
		return err
	}
	_, unlisted := f.Replica.Refresh(ctx)
	_, err := askToErase.AskAll(ctx, f.Replica.Link, f.Replica.Peers(), name)
	if err != nil {
		return &Refusal{Unavailable, err}
	}
	return unlisted
}

// forgetErased makes way for new tenants, where another replica has finished the erasure of the old.
func (f *Fleet) forgetErased(ctx context.Context) error {
	erased := slices.DeleteFunc(f.tenantsNow(), func(t *tenant) bool { return !t.erased.Load() })
	if len(erased) == 0 {
		return nil
	}
	unfinished, err := f.Store.Erasures(ctx)
	for _, t := range erased {
		if err == nil && !slices.Contains(unfinished, t.name) {
			f.forgetTenant(t)
		}
	}
	return err
}

func (f *Fleet) forgetTenant(t *tenant) {
	f.mu.Lock()
	forget := f.tenants[t.name] == t && t.erased.Load()
	if forget {
		delete(f.tenants, t.name)
	}
	if f.mu.Unlock(); forget {
		f.queue.Forget(t.name)
		f.Metrics.Forget(t.name)
	}
}

func (f *Fleet) finishErasures() error {
	// Not while one is under way, whose tenant may be there anew once it is done.
	return f.whileErasing(f.stopping, func() error {
		names, err := f.Store.Erasures(f.stopping)
		for _, name := range names {
			err = errors.Join(err, f.erase(f.stopping, name))
		}
		return err
	})
}
