package fleet

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"slices"

	"github.com/hotcell-sandbox/hotcell/internal/artifact"
	"github.com/hotcell-sandbox/hotcell/internal/audit"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
	"github.com/hotcell-sandbox/hotcell/internal/store"
)

// What runs have left, for those who ask. [audit.LocalTenant] can be asked about too. It has no key, so only
// the operator can, and no rows, so its runs are made out from the log.

// FindRun is [store.Store.Run]. A local session goes by its name alone.
func (f *Fleet) FindRun(ctx context.Context, tenant, id string) (store.Run, error) {
	if tenant != audit.LocalTenant {
		return f.Store.Run(ctx, tenant, id)
	}
	first, err := f.Events(ctx, "", store.Filter{Tenant: tenant, Sandbox: id}, 0, 1)
	if err != nil {
		return store.Run{}, err
	} else if id == "" || len(first.Events) == 0 {
		return store.Run{}, refuse(NotFound, "there is no run %.100q", id)
	}
	return f.localRun(ctx, &first.Events[0])
}

func (f *Fleet) localRun(ctx context.Context, first *audit.Event) (store.Run, error) {
	run := store.Run{ID: first.Sandbox, Tenant: first.Tenant, Started: first.Time}
	// A session's events bear its name. Until its end, only the default of its run id tells its receipt's.
	if !receipt.IsID(first.Sandbox) {
		if run.Sandbox = first.Sandbox; receipt.IsID(first.Run) {
			run.ID = first.Run
		}
	}
	if first.Run != run.ID {
		run.RunID = first.Run
	}
	last, err := f.Events(ctx, "", store.Filter{Tenant: run.Tenant, Sandbox: first.Sandbox, Kinds: []audit.Kind{audit.KindReceipt}, Backward: true, Hasty: true}, 0, 1)
	for _, e := range last.Events {
		run.ID, run.Ended, run.Outcome, run.Reason = e.Subject, e.Time, e.Action, e.Reason
	}
	return run, err
}

// Runs is [store.Store.Runs].
func (f *Fleet) Runs(ctx context.Context, tenant string, limit int, token string) (runs []store.Run, next string, _ error) {
	if tenant != audit.LocalTenant {
		return f.Store.Runs(ctx, tenant, limit, token)
	}
	after, err := f.Store.Place(token)
	if err != nil {
		return nil, "", err
	}
	isFirst := func(e *audit.Event) bool { return e.Action == string(receipt.Requested) }
	page, err := f.Events(ctx, "", store.Filter{Tenant: tenant, Kinds: []audit.Kind{audit.KindLifecycle}, Sift: isFirst, Backward: true}, after, limit)
	runs = make([]store.Run, len(page.Events))
	for i := 0; i < len(runs) && err == nil; i++ {
		runs[i], err = f.localRun(ctx, &page.Events[i])
	}
	if page.More {
		next = f.Store.Token(page.Last)
	}
	return runs, next, err
}

// Receipt returns that of one of a tenant's runs or sandboxes, once it has ended.
func (f *Fleet) Receipt(ctx context.Context, tenant, id string) (json.RawMessage, error) {
	run, err := f.FindRun(ctx, tenant, id)
	switch {
	case err != nil:
		return nil, err
	case run.Ended.IsZero():
		return nil, refuse(Conflict, "%s has not ended, so it has no receipt yet", id)
	}
	var r []byte
	if !f.Store.Shared() || tenant == audit.LocalTenant {
		r, _ = f.supervisor.State.Receipt(run.ID) // see below
	} else if r, err = f.Store.Receipt(ctx, run.ID); err != nil {
		return nil, err
	}
	if len(r) == 0 {
		return nil, refuse(NotFound, "the receipt of %s is no longer kept", id)
	}
	return r, nil
}

// CheckReceipt returns no fault if one of the server's keys signed a receipt as it is.
func (f *Fleet) CheckReceipt(text []byte) (fault, _ error) {
	keys, err := f.supervisor.State.Keys.Public()
	if err == nil {
		_, fault = receipt.Verify(text, keys)
	}
	return fault, err
}

func (f *Fleet) artifactsOf(run *store.Run) *artifact.Store {
	if run.Tenant == audit.LocalTenant {
		return f.supervisor.State.ArtifactsOf("")
	}
	return f.Artifacts
}

// Left returns the artifacts of a run, which may be none.
func (f *Fleet) Left(ctx context.Context, run *store.Run) (artifact.Run, error) {
	left, err := f.artifactsOf(run).Run(ctx, run.Tenant, run.ID)
	if errors.Is(err, artifact.ErrNotFound) {
		return artifact.Run{ID: run.ID, Items: []artifact.Item{}}, nil
	}
	return left, err
}

// Download opens the first of those that is chosen, and records that it is about to be sent.
func (f *Fleet) Download(ctx context.Context, run *store.Run, left artifact.Run, chosen func(artifact.Item) bool) (io.ReadCloser, error) {
	i := slices.IndexFunc(left.Items, chosen)
	if i < 0 {
		return nil, artifact.ErrNotFound
	}
	item := left.Items[i]
	content, err := f.artifactsOf(run).OpenIn(ctx, run.Tenant, left, item.SHA256)
	if err != nil {
		return nil, err
	}
	trail := f.trailOf(run).For(ctx)
	if err = trail.Ready(ctx); err == nil {
		err = trail.Commit(audit.Event{Kind: audit.KindArtifact, Action: "download", Subject: item.Path, Size: &item.Size, SHA256: item.SHA256})
	}
	if err != nil {
		_ = content.Close()
		return nil, err
	}
	return content, nil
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

// Home returns the path of the state directory.
func (f *Fleet) Home() string { return f.supervisor.State.Home() }
