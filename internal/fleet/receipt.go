//go:build linux

package fleet

import (
	"context"
	"fmt"
	"strings"

	"github.com/hotcell-sandbox/hotcell/internal/receipt"
)

// record notes how a run ended. Its receipt has been kept already.
func (f *Fleet) record(r *receipt.Receipt, reason string) {
	if err := f.Store.EndRun(context.Background(), r.ID, r.Lifecycle[len(r.Lifecycle)-1].Time, string(r.Outcome), reason); err != nil {
		f.Say(fmt.Sprintf("cannot record the end of run %s: %v", r.ID, err))
	}
	if r.Outcome == receipt.Failed {
		f.Say(fmt.Sprintf("run %s of tenant %s failed: %.500q", r.ID, r.Tenant, r.Messages))
	}
}

// Receipt returns that of one of a tenant's runs or sandboxes, once it has ended.
func (f *Fleet) Receipt(ctx context.Context, tenant, id string) (*receipt.Receipt, error) {
	run, err := f.Store.Run(ctx, tenant, id)
	switch {
	case err != nil:
		return nil, err
	case run.Ended.IsZero():
		return nil, refuse(Conflict, "%s has not ended, so it has no receipt yet", id)
	}
	r, err := f.supervisor.State.Receipt(run.ID)
	if err != nil {
		return nil, refuse(NotFound, "the receipt of %s is no longer kept", id)
	}
	r.Sandbox = run.Sandbox // one that a crash left was begun before the sandbox had an id
	return f.shown(r), nil
}

// shown takes out of a receipt what is the operator's alone: where secrets come from, the
// pinned addresses, and where uploads were kept. The stored one has them.
func (f *Fleet) shown(r *receipt.Receipt) *receipt.Receipt {
	c := &r.Contract
	c.Secret, c.Network.Resolve = nil, nil
	paths := []*string{&c.Workspace}
	for i := range c.Input {
		paths = append(paths, &c.Input[i].Source)
	}
	for i := range r.Inputs {
		paths = append(paths, &r.Inputs[i].Source)
	}
	for i := range r.Mounts {
		paths = append(paths, &r.Mounts[i].Source)
	}
	if r.Workspace != nil {
		paths = append(paths, &r.Workspace.Source)
	}
	for _, path := range paths {
		// An upload is UPLOADS/RANDOM/files/NAME.
		if before, rest, uploaded := strings.Cut(*path, f.uploads()+"/"); uploaded {
			_, rest, _ = strings.Cut(rest, "/")
			_, rest, _ = strings.Cut(rest, "/")
			*path = before + "./" + rest
		}
	}
	return r
}
