package egress

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/hotcell-sandbox/hotcell/contract"
)

// mostGranted bounds each of a grant's two lists.
const mostGranted = 1024

// ErrNotOffered refuses an address that is neither public nor within reach.
var ErrNotOffered = errors.New("is not a public address, and this server does not offer it: its operator can, with --offer-host")

// Reach is all that a [Grant] may lead to beyond public addresses.
type Reach struct {
	Private []netip.Prefix
	// Names are those of the contract's pinned names that a grant may use.
	Names []string
}

// A Grant is what a sandbox may reach on top of its contract's rules. It is the word of
// an API's caller and not of the operator, and can change while the sandbox runs.
type Grant struct {
	// Allow holds names, *.names, addresses and ranges, each for every port.
	Allow []string
	// Internet allows every public address outside the ranges of Deny.
	Internet bool
	Deny     []string
	// Headers are set on HTTPS requests, by host and then by name. They allow nothing.
	Headers map[string]map[string]string
	// Secret gives the value of a placeholder in a header, at each request.
	Secret func(ctx context.Context, name string) (string, error)
}

// NewLive is [New] for a gateway that takes grants, and so always has an authority.
func NewLive(ctx context.Context, sandbox string, c *contract.Contract, reach Reach) (*Gateway, error) {
	g, err := New(ctx, sandbox, c)
	if err != nil {
		return nil, err
	}
	if g.policy.reach = reach; g.authority == nil {
		g.authority, err = newAuthority(time.Duration(c.Limits.Timeout))
	}
	return g, err
}

// NewWithin is [New] for a contract that a caller wrote, whose rules are held to what a
// grant could do. The hosts of a preset are the operator's choice.
func NewWithin(ctx context.Context, sandbox string, c *contract.Contract, reach Reach) (*Gateway, error) {
	g, err := New(ctx, sandbox, c)
	if err != nil {
		return nil, err
	}
	g.policy.reach = reach
	for _, r := range g.policy.rules {
		written, _ := contract.Rule{Host: r.text}.Target() // it has been read once
		r.granted = written.Preset == "" || written.Preset == internet
	}
	return g, nil
}

// Grant replaces the last grant, and breaks off each connection that it bears on.
func (g *Gateway) Grant(grant Grant) (err error) {
	next := *g.policy
	granted, err := next.reach.rules(&grant)
	if err != nil {
		return err
	}
	next.rules = slices.Concat(next.rules, granted)
	if next.headers, err = newHeaders(&grant); err != nil {
		return err
	}
	g.mu.Lock()
	g.granted.Store(&next)
	open := slices.Collect(maps.Keys(g.open))
	g.mu.Unlock()
	for _, c := range open {
		if c.policy.treatment(c.to) != next.treatment(c.to) {
			c.cancel()
			c.guest.Reset()
		}
	}
	return nil
}

// Audiences returns the hosts that each of its stored secrets is sent to, by the name of that one's grant.
func (grant *Grant) Audiences() (map[string][]string, error) {
	h, err := newHeaders(grant)
	if err != nil {
		return nil, err
	}
	return h.audiences(), nil
}

// treatment spells out all of a policy that a destination's fate can depend on.
func (p *policy) treatment(d destination) string {
	var text strings.Builder
	for _, r := range p.rules {
		// A range can open the address that a name leads to.
		if r.granted && (r.names(d) || d.name != "" && r.Range.IsValid()) {
			fmt.Fprintln(&text, r.Target, r.except)
		}
	}
	fmt.Fprintf(&text, "%q", p.headers.of(d.name))
	return text.String()
}

// Check reports the first way in which a grant is not well formed, or is out of reach.
func (r Reach) Check(grant Grant) error {
	_, err := r.rules(&grant)
	if err == nil {
		_, err = newHeaders(&grant)
	}
	return err
}

func (r Reach) rules(grant *Grant) (rules []*rule, err error) {
	if max(len(grant.Allow), len(grant.Deny)) > mostGranted {
		return nil, fmt.Errorf("a list of hosts may have %d: name a range, or *.name", mostGranted)
	}
	own := new(hostAddresses)
	for _, host := range grant.Allow {
		target, err := ParseHost(host)
		if err == nil {
			err = r.check(target.Range, own)
		}
		if err == nil && target.Range.Addr().IsLoopback() {
			err = errors.New("inside a sandbox, loopback is its own: the host's takes a rule in a template, or a pinned name")
		}
		if err != nil {
			return nil, fmt.Errorf("cannot allow a host: %w", err)
		}
		rules = append(rules, &rule{Target: target, text: host, granted: true})
	}
	public := &rule{Target: contract.Target{Preset: internet}, text: "preset:" + internet, granted: true}
	open := grant.Internet
	for _, host := range grant.Deny {
		switch target, err := ParseHost(host); {
		case err != nil:
			return nil, fmt.Errorf("cannot deny a host: %w", err)
		case target.Preset == internet:
			open = false
		case target.Name != "":
			return nil, fmt.Errorf("cannot deny the name %s: deny addresses and ranges, or allow only the names that are needed", target.Name)
		default:
			public.except = append(public.except, target.Range)
		}
	}
	if open {
		rules = append(rules, public)
	}
	return rules, nil
}

// ParseHost reads a grant's host. All of IPv4 stands for all of IPv6 too, since E2B's
// clients know only the one.
func ParseHost(host string) (contract.Target, error) {
	if host = strings.TrimSpace(host); host == "*" || host == "0.0.0.0/0" {
		return contract.Target{Preset: internet}, nil
	}
	target, err := contract.Rule{Host: host}.Target()
	if err == nil && (target.Preset != "" || len(target.Ports) == 1) {
		err = fmt.Errorf("%.100q has a port or is a preset: write a name, *.name, an address or a range, which is for every port", host)
	}
	target.Ports = nil
	return target, err
}

// CheckRule refuses a contract's rule for an address that is out of reach.
func (r Reach) CheckRule(rule contract.Rule) error {
	target, err := rule.Target()
	if err != nil {
		return err
	}
	return r.check(target.Range, new(hostAddresses))
}

// check lets a range pass that only happens to hold special addresses, which it does not open.
func (r Reach) check(asked netip.Prefix, host *hostAddresses) error {
	if !asked.IsValid() {
		return nil
	}
	var offered bool
	if asked.IsSingleIP() {
		own, err := host.get()
		if err != nil {
			return fmt.Errorf("cannot list the host's own addresses: %w", err)
		}
		class := classify(asked.Addr(), own)
		offered = class == nil || r.offers(asked.Addr(), class)
	} else {
		holds := func(outer, inner netip.Prefix) bool {
			return outer.Bits() <= inner.Bits() && outer.Contains(inner.Addr())
		}
		i := slices.IndexFunc(specials(), func(s special) bool { return holds(s.Prefix, asked) })
		offered = i < 0 || slices.ContainsFunc(r.Private, func(offer netip.Prefix) bool { return holds(specials()[i].Prefix, offer) && holds(offer, asked) })
	}
	if !offered {
		return fmt.Errorf("%s %w", asked, ErrNotOffered)
	}
	return nil
}

func (r Reach) offers(address netip.Addr, class *special) bool {
	return slices.ContainsFunc(r.Private, func(offer netip.Prefix) bool { return opens(offer, address, class) })
}
