package fleet

import (
	"context"
	"errors"
	"io"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/supervisor"
)

// Describe returns as much of a template's contract as a tenant needs to know, and whether
// its sandboxes have the internet unless they decline it.
func (f *Fleet) Describe(tenant, template string) (c contract.Contract, internet bool, err error) {
	config := f.Config()
	of, c, _, err := config.shape(tenant, template, "")
	if err != nil {
		return contract.Contract{}, false, err
	}
	c = supervisor.WithSessionDefaults(c)
	c.Env, c.Secret, c.Network.Resolve = nil, nil, nil
	if repo, err := contract.ParseRepo(c.Repo); err == nil {
		c.Repo = repo.Redacted()
	}
	grant, err := f.grant(config, tenant, of.tier, new(Network))
	return c, grant.Internet, err
}

// Patch is [supervisor.Session.Patch] for one of a tenant's sandboxes, by its id or its receipt's.
func (f *Fleet) Patch(ctx context.Context, tenant, id string) (io.ReadCloser, error) {
	run, err := f.Store.Run(ctx, tenant, id)
	if err != nil {
		return nil, err
	}
	b := f.Find(run.Sandbox)
	if b == nil {
		return nil, refuse(Conflict, "%s is not a sandbox that is running: once it has ended, its patch is among its artifacts", id)
	}
	switch patch, err := b.Patch(ctx); {
	case errors.Is(err, supervisor.ErrNoWorkspace):
		return nil, &Refusal{Conflict, err}
	case errors.Is(err, supervisor.ErrBusy):
		return nil, &Refusal{Full, err}
	default:
		return patch, b.explain(err)
	}
}
