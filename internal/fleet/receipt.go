package fleet

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"os"
	"slices"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/artifact"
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

// Receipt returns that of one of a tenant's runs or sandboxes, once it has ended.
func (f *Fleet) Receipt(ctx context.Context, tenant, id string) (json.RawMessage, error) {
	run, err := f.Store.Run(ctx, tenant, id)
	switch {
	case err != nil:
		return nil, err
	case run.Ended.IsZero():
		return nil, refuse(Conflict, "%s has not ended, so it has no receipt yet", id)
	}
	var r []byte
	if !f.Store.Shared() {
		r, _ = f.supervisor.State.Receipt(run.ID) // see below
	} else if r, err = f.Store.Receipt(ctx, run.ID); err != nil {
		return nil, err
	}
	if len(r) == 0 {
		return nil, refuse(NotFound, "the receipt of %s is no longer kept", id)
	}
	return r, nil
}

// Downloading records that a tenant is about to be sent one of a run's artifacts.
func (f *Fleet) Downloading(ctx context.Context, tenant string, left artifact.Run, sha256 string) error {
	run, err := f.Store.Run(ctx, tenant, left.ID)
	trail := f.trailOf(&run).For(ctx)
	if err = cmp.Or(err, trail.Ready(ctx)); err != nil {
		return err
	}
	item := left.Items[slices.IndexFunc(left.Items, func(item artifact.Item) bool { return item.SHA256 == sha256 })]
	return trail.Commit(audit.Event{Kind: audit.KindArtifact, Action: "download", Subject: item.Path, Size: &item.Size, SHA256: sha256})
}

func (f *Fleet) trailOf(run *store.Run) audit.Trail {
	return audit.Trail{Log: f.log, Tenant: run.Tenant, Sandbox: cmp.Or(run.Sandbox, run.ID), Caller: audit.Caller{Run: cmp.Or(run.RunID, run.ID)}}
}

// Events is [store.Store.Events], with all that has happened until now.
func (f *Fleet) Events(ctx context.Context, asker string, filter store.Filter, after int64, limit int) (store.Page, error) {
	done, err := takeTurn(ctx, f.tenant(asker).searching)
	if err != nil {
		return store.Page{}, err
	}
	defer done()
	_ = f.log.Flush() // what has been written can be read all the same
	return f.Store.Events(ctx, filter, after, limit)
}

// PublicKeys returns, as PEM, those that verify the server's receipts.
func (f *Fleet) PublicKeys() ([]byte, error) {
	keys, err := f.supervisor.State.Keys.Public()
	return keys.PEM(), err
}

// Note records something that has happened to the server itself.
func (f *Fleet) Note(e audit.Event) {
	e.Kind = audit.KindHost
	_ = audit.Trail{Log: f.log}.Commit(e) // it is tried again
}
