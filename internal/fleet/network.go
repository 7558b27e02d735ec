package fleet

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/audit"
	"github.com/hotcell-sandbox/hotcell/internal/egress"
)

// Network is what a caller asks that a sandbox may reach, besides its template's rules.
type Network struct {
	// Allow holds names, *.names, addresses and ranges, each for every port.
	Allow []string `json:"allow,omitempty"`
	// Internet, unless it is false, asks for every public address but those of Deny. It
	// gets them only if the operator offers that.
	Internet *bool    `json:"internet,omitempty"`
	Deny     []string `json:"deny,omitempty"`
	// Headers are set on HTTPS requests, by host and then by name.
	Headers map[string]map[string]string `json:"headers,omitempty"`
}

func (f *Fleet) grant(config *Config, tenant string, tier contract.Tier, n *Network) (egress.Grant, error) {
	policy := config.Policies.Of(tenant)
	grant := egress.Grant{Allow: n.Allow, Deny: n.Deny, Headers: n.Headers}
	grant.Internet = config.Offer.Internet && policy.allowsInternet() && config.Room.Tiers[tier].Network && (n.Internet == nil || *n.Internet)
	grant.Secret = func(ctx context.Context, name string) (string, error) { return f.Store.SecretValue(ctx, tenant, name) }
	if err := config.Offer.reach().Check(grant); errors.Is(err, egress.ErrNotOffered) {
		return grant, &Refusal{NotOffered, err}
	} else if err != nil {
		return grant, &Refusal{Malformed, err}
	}
	for _, host := range n.Allow {
		target, _ := egress.ParseHost(host) // it has just been checked
		if err := policy.checkHost(host, target, config.Offer.Resolve); err != nil {
			return grant, err
		}
	}
	return grant, nil
}

func (b *Sandbox) recordGrant(ctx context.Context, g *egress.Grant) {
	granted := &audit.Grant{Allow: g.Allow, Deny: g.Deny, Internet: g.Internet, Headers: slices.Sorted(maps.Keys(g.Headers))}
	b.Trail().For(ctx).Record(audit.Event{Kind: audit.KindNetwork, Action: "granted", Grant: granted})
}

// SetNetwork replaces what the sandbox may reach, for open connections too.
func (b *Sandbox) SetNetwork(ctx context.Context, n Network) error {
	grant, err := b.fleet.grant(b.fleet.Config(), b.Tenant, b.Tier, &n)
	if err == nil {
		err = b.Trail().Ready(ctx)
	}
	if err != nil {
		return err
	}
	// A pause stores what it finds, and a resume would bring that back.
	b.turn.Lock()
	defer b.turn.Unlock()
	session, err := b.running()
	if err != nil {
		return err
	} else if err := session.Grant(grant); err != nil {
		return &Refusal{Unenforceable, err}
	}
	b.mu.Lock()
	b.network, b.internet = n, grant.Internet
	b.mu.Unlock()
	b.recordGrant(ctx, &grant)
	return nil
}

// NetworkNow returns what was last asked for, and whether it has the internet.
func (b *Sandbox) NetworkNow() (Network, bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.network, b.internet
}
