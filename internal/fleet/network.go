//go:build linux

package fleet

import (
	"context"
	"errors"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/egress"
)

// Network is what a caller asks that a sandbox may reach, besides its template's rules.
type Network struct {
	// Allow holds names, *.names, addresses and ranges, each for every port.
	Allow []string
	// Internet, unless it is false, asks for every public address but those of Deny. It
	// gets them only if the operator offers that.
	Internet *bool
	Deny     []string
	// Headers are set on HTTPS requests, by host and then by name.
	Headers map[string]map[string]string
}

// OpensInternet reports whether a sandbox with the given tier and network gets it.
func (f *Fleet) OpensInternet(tier contract.Tier, n *Network) bool {
	return f.Offer.Internet && tier != contract.Process && (n.Internet == nil || *n.Internet)
}

func (f *Fleet) grant(tenant string, tier contract.Tier, n *Network) (egress.Grant, error) {
	grant := egress.Grant{Allow: n.Allow, Internet: f.OpensInternet(tier, n), Deny: n.Deny, Headers: n.Headers}
	grant.Secret = func(ctx context.Context, name string) (string, error) { return f.Store.SecretValue(ctx, tenant, name) }
	if err := f.Offer.reach().Check(grant); errors.Is(err, egress.ErrNotOffered) {
		return grant, &Refusal{NotOffered, err}
	} else if err != nil {
		return grant, &Refusal{Malformed, err}
	}
	return grant, nil
}

// SetNetwork replaces what the sandbox may reach, for open connections too.
func (b *Sandbox) SetNetwork(n Network) error {
	grant, err := b.fleet.grant(b.Tenant, b.Tier, &n)
	if err != nil {
		return err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if err := b.Grant(grant); err != nil {
		return &Refusal{Unenforceable, err}
	}
	b.network = n
	return nil
}

// NetworkNow returns what was last asked for.
func (b *Sandbox) NetworkNow() Network {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.network
}
