package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/artifact"
	"github.com/hotcell-sandbox/hotcell/internal/state"
	"github.com/hotcell-sandbox/hotcell/internal/store"
	"github.com/hotcell-sandbox/hotcell/internal/supervisor"
)

// Each tidyPeriod, what has expired is removed and the head of the log is reported.
const syncPeriod, tidyPeriod = time.Second, time.Hour

// keepUp brings the log to disk, and tells the operator when the server's health changes.
func (f *Fleet) keepUp() {
	var unsynced, unwell error
	for tick := time.Tick(syncPeriod); ; {
		select {
		case <-f.stopping.Done():
			return
		case <-tick:
		}
		err := errors.Join(f.Store.Drain(f.stopping, f.supervisor.State.Spool), f.Store.Sync(f.stopping))
		if err != nil && unsynced == nil && f.stopping.Err() == nil {
			f.Logger.Error("cannot bring the audit log to disk", "error", err)
		}
		f.catchUp()
		health := f.Health()
		switch {
		case f.admitting.Err() != nil, fmt.Sprint(health) == fmt.Sprint(unwell):
		case health == nil:
			f.Logger.Info("admission goes on")
		default:
			f.Logger.Error("admission has stopped", "reason", cmp.Or(f.leaseErr(), f.log.Err(), health))
		}
		unsynced, unwell = err, health
		f.weed()
	}
}

// tidy removes what has expired, at the start and from then on. A short retention is looked at more often.
func (f *Fleet) tidy() {
	for {
		select {
		case <-f.reconfigured:
		default:
		}
		keep, period := f.Config().Retention, tidyPeriod
		for _, d := range [...]time.Duration{keep.Log, keep.Receipts, keep.Artifacts, keep.Snapshots} {
			if d > 0 {
				period = min(period, max(d/10, time.Second))
			}
		}
		if err := f.tidyOnce(keep); err != nil && f.stopping.Err() == nil {
			f.Logger.Error("cannot remove all that has expired or been erased", "error", err)
		}
		select {
		case <-f.stopping.Done():
			return
		case <-f.reconfigured:
		case <-time.After(period):
			f.reportHead()
		}
	}
}

func (f *Fleet) tidyOnce(keep Retention) error {
	if f.containedElsewhere() {
		return nil
	}
	_, err := Expire(f.stopping, f.supervisor.State, f.Store, keep)
	if errors.Is(err, state.ErrContained) {
		return nil
	}
	for _, t := range f.tenantsNow() {
		done := f.busy(t)
		if t.ctx.Err() == nil {
			f.expireSnapshots(t, keep.Snapshots)
			err = errors.Join(err, f.tidyWorkshop(t, cacheRest))
		}
		done()
	}
	if f.Store.Shared() {
		err = errors.Join(err, f.Store.ForgetDead(f.stopping))
	}
	return errors.Join(err, f.finishErasures())
}

// reportHead puts an anchor where the operator keeps the server's own log.
func (f *Fleet) reportHead() {
	if head, err := f.Store.Head(context.Background()); err == nil && head.Seq != f.reported {
		f.reported = head.Seq
		f.Logger.Info("the audit log's head", "anchor", head.String())
	}
}

// Expired counts what [Expire] has removed.
type Expired struct {
	Events    int64           `json:"events"`
	Receipts  int             `json:"receipts"`
	Artifacts artifact.Pruned `json:"artifacts"`
}

// Expire removes from a state directory what is past its retention.
func Expire(ctx context.Context, dir *state.Dir, records *store.Store, keep Retention) (gone Expired, _ error) {
	if dir.Contained() {
		return gone, fmt.Errorf("nothing expires: %w", state.ErrContained)
	}
	var errs [4]error
	gone.Artifacts, errs[0] = dir.TenantsArtifacts().Prune(ctx, time.Now())
	if keep.Log > 0 {
		gone.Events, errs[1] = records.ExpireLog(ctx, time.Now().Add(-keep.Log))
	}
	if before := time.Now().Add(-keep.Receipts); keep.Receipts > 0 {
		gone.Receipts, errs[2] = dir.ExpireReceipts(before)
		errs[3] = errors.Join(records.ExpireRuns(ctx, before), records.ExpireLedger(ctx, before, supervisor.MaxLife))
	}
	return gone, errors.Join(errs[:]...)
}

// repeat does a chore after a first wait, and then with a pause between, until the fleet stops. It
// reports only the first of a series of failures.
func (f *Fleet) repeat(what string, first, pause time.Duration, chore func(context.Context) error) {
	f.upkeep.Go(func() {
		var last error
		for wait := first; ; wait = pause {
			select {
			case <-f.stopping.Done():
				return
			case <-time.After(wait):
			}
			err := chore(f.stopping)
			if err != nil && last == nil && f.stopping.Err() == nil {
				f.Logger.Error("cannot "+what, "error", err)
			}
			last = err
		}
	})
}
