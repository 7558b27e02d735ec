package egress

import (
	"context"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/egress/preset"
)

// A destination is what the guest asked for: a name, or else an address.
type destination struct {
	name    string
	address netip.Addr
	port    uint16
}

func (d destination) host() string {
	if d.name != "" {
		return d.name
	}
	return d.address.String()
}

func (d destination) String() string { return net.JoinHostPort(d.host(), strconv.Itoa(int(d.port))) }

// is reports whether a host that the guest names, as in a Host header, is this one.
func (d destination) is(host string) bool {
	if address, err := netip.ParseAddr(host); err == nil {
		return address.Unmap() == d.address
	}
	name, err := contract.NormalizeName(host)
	return err == nil && (name == d.name || name == "localhost" && d.address.IsLoopback())
}

// allowFlag returns the flag that allows the destination.
func (d destination) allowFlag() string {
	if d.port == 0 || d.port == 80 || d.port == 443 {
		return "--allow " + d.host()
	}
	return "--allow " + d.String()
}

// A rule is one of the contract's, or one host of a preset.
type rule struct {
	contract.Target
	// text is the host as the contract wrote it.
	text           string
	methods, paths []string
	secret         *credential
	// granted is set for one of a [Grant]. It does not reach the addresses of except.
	granted bool
	except  []netip.Prefix
}

const internet = "internet"

func (r *rule) restricted() bool { return len(r.methods)+len(r.paths) > 0 }

// names reports whether the rule is for a destination's host, on whatever port.
func (r *rule) names(d destination) bool {
	switch {
	case r.Preset == internet:
		return true
	case d.name == "":
		return r.Range.Contains(d.address)
	case r.Wildcard:
		return strings.HasSuffix(d.name, "."+r.Name)
	default:
		return d.name == r.Name
	}
}

func (r *rule) hasPort(port uint16) bool { return len(r.Ports) == 0 || slices.Contains(r.Ports, port) }

// A policy is a contract's rules, ready to be asked.
type policy struct {
	rules   []*rule
	pinned  map[string]netip.Addr
	secrets map[string]*credential
	env     map[string]string
	own     *hostAddresses
	// reach bounds the granted rules, and headers are the grant's.
	reach   Reach
	headers *headers
}

func newPolicy(ctx context.Context, c *contract.Contract) (*policy, error) {
	p := &policy{pinned: map[string]netip.Addr{}, secrets: map[string]*credential{}, env: map[string]string{}, own: new(hostAddresses)}
	for written, address := range c.Network.Resolve {
		name, err := contract.NormalizeName(written)
		if err != nil {
			return nil, err
		}
		p.pinned[name] = address.Unmap()
	}
	for _, written := range c.Network.Allow {
		if name := written.Secret; name != "" && p.secrets[name] == nil {
			secret, err := newCredential(ctx, name, c.Secret[name])
			if err != nil {
				return nil, err
			}
			p.secrets[name], p.env[name] = secret, secret.placeholder
		}
		targets, err := p.targets(ctx, written)
		if err != nil {
			return nil, fmt.Errorf("rule %q: %w", written.Host, err)
		}
		for _, target := range targets {
			p.rules = append(p.rules, &rule{Target: target, text: written.Host, methods: written.Methods, paths: written.Paths, secret: p.secrets[written.Secret]})
		}
	}
	return p, nil
}

// targets returns a rule's target, or those of its preset.
func (p *policy) targets(ctx context.Context, written contract.Rule) (all []contract.Target, err error) {
	target, err := written.Target()
	if err != nil || target.Preset == "" || target.Preset == internet {
		return []contract.Target{target}, err
	}
	expansion, err := preset.Expand(ctx, target.Preset)
	if err != nil {
		return nil, err
	}
	maps.Copy(p.env, expansion.Env)
	for _, host := range expansion.Hosts {
		one, err := contract.Rule{Host: host}.Target()
		if err != nil {
			return nil, err
		}
		if len(target.Ports) > 0 {
			one.Ports = target.Ports
		}
		all = append(all, one)
	}
	return all, nil
}

// A denial is a decision, as apart from a failure.
type denial struct {
	// reason is told to the guest. fix and address are for the caller alone.
	reason, fix string
	address     netip.Addr
}

func (d *denial) Error() string { return d.reason }

// match returns the rules for a destination, of which there is at least one.
func (p *policy) match(d destination) (matching []*rule, err error) {
	var class *special
	if d.name == "" {
		if class, err = p.classify(d.address); err != nil {
			return nil, err
		}
	}
	for _, r := range p.rules {
		if r.names(d) && r.hasPort(d.port) && p.leads(r, d, class) {
			matching = append(matching, r)
		}
	}
	switch {
	case matching != nil:
		return matching, nil
	case class != nil:
		return nil, &denial{reason: "the address is " + class.what + ", and no rule names it", fix: d.allowFlag()}
	default:
		return nil, &denial{reason: "no rule allows it", fix: d.allowFlag()}
	}
}

// leads reports whether a rule for a destination's host may lead there. The class is that
// of its address, if it has one.
func (p *policy) leads(r *rule, d destination, class *special) bool {
	_, pinned := p.pinned[d.name]
	switch {
	case r.granted && pinned:
		// A template's own pins are for its own rules, which may allow less.
		return r.Preset != internet && slices.Contains(p.reach.Names, d.name)
	case class == nil:
		return !within(r.except, d.address)
	default:
		return opens(r.Range, d.address, class) && (!r.granted || p.reach.offers(d.address, class))
	}
}

func within(ranges []netip.Prefix, address netip.Addr) bool {
	return slices.ContainsFunc(ranges, func(r netip.Prefix) bool { return r.Contains(address) })
}

// vet checks an address that a lookup of an allowed name has returned.
func (p *policy) vet(d destination, address netip.Addr) error {
	class, err := p.classify(address)
	at := destination{address: address, port: d.port}
	denied := slices.ContainsFunc(p.rules, func(r *rule) bool { return within(r.except, address) })
	if denied && !slices.ContainsFunc(p.rules, func(r *rule) bool {
		return (r.names(d) || r.names(at) && !r.restricted()) && r.hasPort(d.port) && !within(r.except, address)
	}) {
		return &denial{reason: "the name leads to an address that is denied", address: address}
	}
	if err != nil || class == nil {
		return err
	}
	// A rule with methods or paths must not be got around by another name.
	if slices.ContainsFunc(p.rules, func(r *rule) bool { return !r.restricted() && r.hasPort(d.port) && p.leads(r, at, class) }) {
		return nil
	}
	return &denial{"the name leads to an address that is " + class.what, fmt.Sprintf("--resolve %s=%s", d.name, address), address}
}

func (p *policy) classify(address netip.Addr) (*special, error) {
	own, err := p.own.get()
	if err != nil {
		return nil, fmt.Errorf("cannot list the host's own addresses: %w", err)
	}
	return classify(address, own), nil
}

// mustRead reports whether the rules for a destination need to see its requests.
func mustRead(matching []*rule) bool {
	return slices.ContainsFunc(matching, func(r *rule) bool { return r.secret != nil }) ||
		!slices.ContainsFunc(matching, func(r *rule) bool { return !r.restricted() })
}
