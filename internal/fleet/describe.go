package fleet

import (
	"context"
	"errors"
	"io"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/supervisor"
)

// A Description is as much of a template as a tenant needs to know.
type Description struct {
	Contract contract.Contract `json:"contract"`
	// Internet is set if its sandboxes have that unless they decline it.
	Internet bool `json:"internet"`
	// Modules, Languages and Missing are those of its tier's traits.
	Modules   bool     `json:"modules,omitempty"`
	Languages []string `json:"languages,omitempty"`
	Missing   []string `json:"missing,omitempty"`
}

// Describe tells of a template on a tier, which may be empty as in an [Order].
func (f *Fleet) Describe(tenant, template string, on contract.Tier) (*Description, error) {
	if err := (&Order{Tier: on}).check(); err != nil {
		return nil, err
	}
	config := f.Config()
	l, err := f.lineage(tenant, template)
	if err != nil {
		return nil, err
	}
	of, c, _, err := config.shape(tenant, l, on, nil)
	if err != nil {
		return nil, err
	}
	c = config.withSessionDefaults(c)
	c.Env, c.Secret, c.Network.Resolve = nil, nil, nil
	if repo, err := contract.ParseRepo(c.Repo); err == nil {
		c.Repo = repo.Redacted()
	}
	grant, err := f.grant(config, tenant, of.tier, new(Network))
	traits := config.Room.Tiers[of.tier]
	d := &Description{Contract: c, Internet: grant.Internet, Modules: traits.Modules}
	d.Languages, d.Missing = traits.Languages()
	return d, err
}

// Patch is [supervisor.Session.Patch] for one of a tenant's sandboxes, by its id or its receipt's.
func (f *Fleet) Patch(ctx context.Context, tenant, id string) (io.ReadCloser, error) {
	run, err := f.Store.Run(ctx, tenant, id)
	if err != nil {
		return nil, err
	}
	b, err := f.Locate(ctx, tenant, run.Sandbox)
	if err != nil {
		return nil, err
	} else if b == nil {
		return nil, refuse(Conflict, "%s is not a sandbox that is running: once it has ended, its patch is among its artifacts", id)
	}
	session, err := b.running()
	if err != nil {
		return nil, err
	}
	switch patch, err := session.Patch(ctx); {
	case errors.Is(err, supervisor.ErrNoWorkspace):
		return nil, &Refusal{Conflict, err}
	case errors.Is(err, supervisor.ErrBusy):
		return nil, &Refusal{Full, err}
	default:
		return patch, b.explain(err)
	}
}
