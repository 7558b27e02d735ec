package fleet

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"time"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/admission"
	"github.com/hotcell-sandbox/hotcell/internal/audit"
	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
	"github.com/hotcell-sandbox/hotcell/internal/store"
	"github.com/hotcell-sandbox/hotcell/internal/supervisor"
)

// A Run is one command in a sandbox of its own, under a caller's contract.
type Run struct {
	Contract contract.Contract
	// Uploads, if set, is from [Fleet.Uploads], and holds what relative paths name.
	Uploads        string
	Stdin          io.Reader
	Stdout, Stderr io.Writer
}

// Uploads returns an empty folder for a run's files.
func (f *Fleet) Uploads() (dir string, remove func(), err error) {
	if err := os.MkdirAll(f.supervisor.State.Uploads(), 0o700); err != nil {
		return "", nil, err
	}
	dir, err = os.MkdirTemp(f.supervisor.State.Uploads(), "")
	return dir, func() { _ = os.RemoveAll(dir) }, err // the next server tries again
}

// Run carries out a run for a tenant. An error means that nothing ran. The end of ctx
// interrupts the command.
func (f *Fleet) Run(ctx context.Context, tenant string, run Run) (*receipt.Receipt, error) {
	if err := run.Contract.Validate(); err != nil {
		return nil, &Refusal{Malformed, err}
	}
	asked, t := time.Now(), f.tenant(tenant)
	ctx, cancel := until(ctx, t.ctx)
	defer cancel()
	var config *Config
	var c contract.Contract
	release, err := f.admit(ctx, t, func(latest *Config) (_ *contract.Contract, need admission.Amount, err error) {
		config = latest
		if c, err = config.Offer.admit(run.Contract, run.Uploads); err == nil {
			name, _, _ := config.Offer.template(cmp.Or(run.Contract.Image, Base)) // it has been admitted
			need, err = config.settle(tenant, name, &c, contract.Contract.WithDefaults)
		}
		return &c, need, err
	})
	if err != nil {
		return nil, err
	}
	defer release()
	if err := f.makeRoom(c.Tier); err != nil {
		return nil, err
	}
	defer f.leave(c.Tier)
	sandbox, err := f.supervisor.Provision(ctx, &c, f.results(config, t))
	if err != nil {
		if err = f.unbuilt(ctx, err); run.Uploads != "" {
			err = refuse(err.(*Refusal).Kind, "%s", strings.ReplaceAll(err.Error(), run.Uploads+"/", "")) //nolint:errorlint // It is bare.
		}
		return nil, err
	}
	if err := f.beginRun(store.Run{ID: sandbox.ID(), Tenant: tenant, RunID: audit.CallerOf(ctx).Run}); err != nil {
		return nil, errors.Join(err, sandbox.Discard())
	}
	f.Metrics.Started(time.Since(asked))
	sandbox.Run(ctx, supervisor.Stdio{In: run.Stdin, Out: run.Stdout, Err: run.Stderr, Term: "xterm-256color", Size: wire.Size{Rows: 24, Cols: 80}})
	// What was made is kept for a caller who has gone, but does not hold up a shutdown.
	r := sandbox.Collect(t.ctx)
	reason := "the command ended"
	if r.Outcome != receipt.Exited && r.Outcome != receipt.Signaled {
		reason = cmp.Or(strings.Join(r.Messages, "; "), "the run was interrupted")
	}
	f.record(r, reason)
	return r, nil
}
