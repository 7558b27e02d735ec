package fleet

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"time"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/audit"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
	"github.com/hotcell-sandbox/hotcell/internal/snapshot"
	"github.com/hotcell-sandbox/hotcell/internal/supervisor"
)

// A tier that saves memory cannot fork a preloaded interpreter. It restores one from a snapshot of the
// tenant's own, which is taken when a template is first asked for, and has run no code of a caller's.

// Such a snapshot lasts for warmRest after its last use. One that failed is not tried again for warmRetry.
const warmRest, warmRetry, warmPatience = 30 * time.Minute, time.Minute, 45 * time.Second

type warmth struct {
	// ready is closed once kept is set, or is to stay nil.
	ready  chan struct{}
	kept   *kept
	expiry *time.Timer
}

// openWarm is [Fleet.open], with the contract's modules imported if that can be.
func (f *Fleet) openWarm(ctx context.Context, of shape, c *contract.Contract) (*supervisor.Session, error) {
	results, t := f.resultsOf(of), f.tenant(of.tenant)
	if len(c.Preload) == 0 || !of.config.Room.Tiers[of.tier].SavesMemory || isLent(c) {
		return f.open(ctx, of, c, newID(), results)
	}
	t.catalog.Lock()
	w, first := t.warm[of], t.warm[of] == nil
	if first {
		w = &warmth{ready: make(chan struct{})}
		t.warm[of], w.expiry = w, time.AfterFunc(warmRest, func() { f.cool(t, of, w) })
	}
	if t.catalog.Unlock(); first {
		f.warmUp(t, of, c, w)
	}
	<-w.ready
	t.catalog.Lock()
	if w.kept == nil || w.kept.dropped {
		t.catalog.Unlock()
		return f.open(ctx, of, c, newID(), results)
	}
	defer f.hold(t, w.kept)()
	w.expiry.Reset(warmRest)
	t.catalog.Unlock()
	results.Restore = &supervisor.Restoring{From: w.kept.Snapshot, Memory: true}
	if session, err := f.supervisor.Open(ctx, c, newID(), results); err == nil {
		return session, nil
	} else if ctx.Err() == nil {
		if f.cool(t, of, w); !errors.Is(err, snapshot.ErrBound) && !errors.Is(err, snapshot.ErrStale) {
			f.Logger.Warn("cannot restore a preloaded interpreter", "template", of.Template, "error", err)
		}
	}
	results.Restore = nil
	return f.open(ctx, of, c, newID(), results)
}

// warmUp has the room of the sandbox that is waiting for it.
func (f *Fleet) warmUp(t *tenant, of shape, c *contract.Contract, w *warmth) {
	defer close(w.ready)
	defer f.busy(t)()
	ctx, cancel := context.WithTimeout(t.ctx, warmPatience)
	defer cancel()
	k, err := f.draft(t, record{})
	var session *supervisor.Session
	if err == nil {
		session, err = f.supervisor.Open(ctx, c, newID(), f.resultsOf(of))
	}
	if err == nil {
		_ = session.Begin(audit.Caller{}, nil, func(*receipt.Receipt, string) {}) // it has restored nothing
		if err = session.Interpreter().Warm(ctx, c.Preload); err == nil {
			err = session.Save(ctx, k.Snapshot, supervisor.Saving{Memory: true, Brief: true, Pause: func() error { return nil }})
		}
		session.Retire()
	}
	if err = cmp.Or(err, context.Cause(t.ctx)); err == nil {
		t.catalog.Lock()
		defer t.catalog.Unlock()
		w.kept = k
		return
	}
	if w.expiry.Reset(warmRetry); k != nil {
		f.dropAll(t, []*kept{k})
	}
	if t.ctx.Err() == nil {
		f.Logger.Warn("Python starts cold, with nothing preloaded", "template", of.Template, "tier", of.tier, "error", err)
	}
}

func (f *Fleet) cool(t *tenant, of shape, w *warmth) {
	<-w.ready
	t.catalog.Lock()
	if w.expiry.Stop(); t.warm[of] == w {
		delete(t.warm, of)
	}
	if t.catalog.Unlock(); w.kept != nil {
		f.dropAll(t, []*kept{w.kept})
	}
}

func (f *Fleet) coolAll(t *tenant) {
	t.catalog.Lock()
	all := maps.Clone(t.warm)
	t.catalog.Unlock()
	for of, w := range all {
		f.cool(t, of, w)
	}
}
