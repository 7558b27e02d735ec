package fleet

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"os"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/audit"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
	"github.com/hotcell-sandbox/hotcell/internal/store"
)

func endingOf(r *receipt.Receipt, reason string) store.Ending {
	e := store.Ending{ID: r.ID, Outcome: string(r.Outcome), Reason: reason, At: time.Now()}
	if len(r.Lifecycle) > 0 {
		e.At = r.Lifecycle[len(r.Lifecycle)-1].Time
	}
	return e
}

// beginRun leaves none open after an error, though the commit may have been made.
func (f *Fleet) beginRun(run store.Run) error {
	run.Started = time.Now()
	err := f.Store.BeginRun(context.Background(), run)
	if err != nil {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.unstored = append(f.unstored, store.Ending{ID: run.ID, Outcome: string(receipt.Failed), Reason: neverBegan, At: time.Now()})
	}
	return hideAway(err)
}

const neverBegan = "it never began, since its start could not be recorded"

// record notes how a run ended. Its receipt has been kept already.
func (f *Fleet) record(r *receipt.Receipt, reason string) {
	if err := f.end(endingOf(r, reason)); err != nil {
		f.Logger.Error("cannot record the end of a run yet", "receipt", r.ID, "error", err)
	}
	if r.Outcome == receipt.Failed {
		f.Logger.Warn("a run failed", "receipt", r.ID, "tenant", r.Tenant, "reason", reason[:min(len(reason), 500)])
	}
}

// end stores endings, and leaves those that it cannot to catchUp. Until the log has its end,
// a run stays open, for the next server to record if need be.
func (f *Fleet) end(endings ...store.Ending) error {
	for i, e := range endings {
		err := f.log.Err()
		if err == nil {
			err = f.endRun(e)
		}
		if err != nil {
			f.mu.Lock()
			f.unstored = append(f.unstored, endings[i:]...)
			f.mu.Unlock()
			return err
		}
	}
	return nil
}

// endRun moves the receipt to a store that is shared, where every replica finds it.
func (f *Fleet) endRun(e store.Ending) error {
	if !f.Store.Shared() {
		return f.Store.EndRun(context.Background(), e)
	}
	e.Receipt, _ = f.supervisor.State.Receipt(e.ID) // one that could not be kept has said so
	err := f.Store.EndRun(context.Background(), e)
	if err == nil {
		f.supervisor.State.DropReceipt(e.ID)
	}
	return err
}

func (f *Fleet) catchUp() {
	f.mu.Lock()
	endings := f.unstored
	f.unstored = nil
	f.mu.Unlock()
	_ = f.end(endings...) // each failure was reported the first time
}

// recover destroys what an earlier server left, and records the end of what was in use.
func (f *Fleet) recover(ctx context.Context) error {
	dir, cleanup := f.supervisor.State, "destroyed what was left"
	if dir.Contained() {
		cleanup = "kept what was left as evidence"
	} else if err := errors.Join(dir.Sweep(), os.RemoveAll(dir.Uploads())); err != nil {
		f.Logger.Error("cannot clean up after an earlier server", "error", err)
		cleanup = "could not destroy all that was left"
	}
	lost, err := f.Store.Unended(ctx)
	if err != nil || len(lost) == 0 {
		return err
	}
	endings := make([]store.Ending, len(lost))
	for i, run := range lost {
		r, reason := &receipt.Receipt{ID: run.ID, Outcome: receipt.Failed}, "the server died; the next one "+cleanup
		if text, err := dir.Receipt(run.ID); err == nil {
			_ = json.Unmarshal(text, r) // the event then has no hash of it
		}
		if r.Outcome != receipt.Failed {
			reason = "the server could not record this end; the next one did"
		}
		f.trailOf(&run).Record(audit.OfReceipt(r, reason))
		endings[i] = endingOf(r, reason)
	}
	f.Logger.Warn("the last server left runs open, and this one "+cleanup, "runs", len(lost))
	// In this order, another crash repeats an event and loses none.
	if err := f.log.Flush(); err != nil {
		return err
	}
	return f.end(endings...)
}

func (f *Fleet) trailOf(run *store.Run) audit.Trail {
	return audit.Trail{Log: f.log, Tenant: run.Tenant, Sandbox: cmp.Or(run.Sandbox, run.ID), Caller: audit.Caller{Run: cmp.Or(run.RunID, run.ID)}}
}

// Note records something that has happened to the server itself.
func (f *Fleet) Note(e audit.Event) {
	e.Kind = audit.KindHost
	_ = audit.Trail{Log: f.log}.Commit(e) // it is tried again
}
