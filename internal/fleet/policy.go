package fleet

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"runtime"
	"slices"
	"strings"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/admission"
	"github.com/hotcell-sandbox/hotcell/internal/egress"
	"github.com/hotcell-sandbox/hotcell/internal/tier"
)

// A Policy bounds a tenant. It only ever narrows what the server offers. What is zero or
// nil in it is no bound.
type Policy struct {
	Quota admission.Quota
	// Storage bounds the artifacts kept, in bytes, and LogRate those logged a second.
	Storage, LogRate int64

	// VolumeSize bounds what one volume holds.
	VolumeSize int64
	MinTier    contract.Tier
	// Images holds globs of templates and images, and Network all that a rule may name.
	Images  []string
	Network []contract.Target
	// Operations holds globs of those that its sandboxes may have.
	Operations []string
	Limits     contract.Limits
}

// Policies holds them by a tenant's name, or by a prefix of names and a star. It has "*".
type Policies map[string]*Policy

// Of returns the one that names a tenant most closely.
func (all Policies) Of(tenant string) *Policy {
	p := all[tenant]
	for end := len(tenant); p == nil; end-- {
		p = all[tenant[:end]+"*"]
	}
	return p
}

// Walls lists the tiers that can be compared, the weakest first. The wasm tier is not among
// them, and so meets no minimum: what breaks out of it is in the server, with every tenant's secrets.
func Walls() []contract.Tier {
	return []contract.Tier{contract.Process, contract.Container, contract.GVisor, contract.MicroVM}
}

// tooWeak counts a pod as a container, since hotcell cannot tell what a RuntimeClass is. Yet only
// a pod meets the minimum of one, which keeps a tenant off the server's own host.
func (p *Policy) tooWeak(tier contract.Tier) bool {
	if p.MinTier == contract.Pod {
		return tier != contract.Pod
	} else if tier == contract.Pod {
		tier = contract.Container
	}
	return slices.Index(Walls(), tier) < slices.Index(Walls(), p.MinTier)
}

func beyond(format string, args ...any) error {
	return refuse(NotOffered, "the tenant's policy %s", fmt.Sprintf(format, args...))
}

// settle completes a contract that has been offered under a name, if it is within a tenant's
// policy, and returns what it will take. defaults fills in those of its kind of sandbox.
func (config *Config) settle(tenant, name string, c *contract.Contract, defaults func(contract.Contract) contract.Contract) (admission.Amount, error) {
	p := config.Policies.Of(tenant)
	if c.BestEffort = c.BestEffort || config.BestEffort; c.Tier == "" && p.tooWeak(config.Tier) {
		c.Tier = p.MinTier
	}
	if c.Tier = cmp.Or(c.Tier, config.Tier); p.tooWeak(c.Tier) {
		return admission.Amount{}, beyond("has min-tier %s, which %s does not meet: choose another tier", p.MinTier, c.Tier)
	} else if !p.allowsImage(name, cmp.Or(c.Image, contract.HostImage)) {
		return admission.Amount{}, beyond("does not allow the image or template %.100q: choose from %q", name, p.Images)
	} else if err := cmp.Or(p.checkRules(&c.Network), p.checkOperations(c.Operation...), p.lowerLimits(c, defaults)); err != nil {
		return admission.Amount{}, err
	}
	whole := defaults(*c)
	if most := contract.Duration(config.Retention.Artifacts); most > 0 && whole.Retention > most {
		c.Retention = most
	}
	return amountOf(&whole.Limits, config.Room.Tiers[c.Tier]), nil
}

func amountOf(limits *contract.Limits, traits tier.Traits) admission.Amount {
	cpus := limits.CPUs
	if !traits.Remote || cpus <= 0 {
		cpus = tighter(cpus, contract.CPUs(runtime.NumCPU())) // it cannot use more than the host has
	}
	need := admission.Amount{Sandboxes: 1, Memory: int64(limits.Memory), MilliCPUs: int64(math.Round(float64(cpus) * 1000))}
	if !traits.InProcess {
		need.Apart, need.Disk, need.Walls = 1, int64(limits.Disk), traits.Footprint
	}
	if traits.Remote {
		need.Away = admission.Away{Memory: need.Memory, Disk: need.Disk, MilliCPUs: need.MilliCPUs}
	}
	return need
}

func (p *Policy) allowsImage(names ...string) bool {
	return p.Images == nil || slices.ContainsFunc(names, func(name string) bool { return matchesAny(p.Images, name) })
}

// lowerLimits brings a default down to its ceiling, and refuses a limit that is named above it.
// A quota is a ceiling too.
func (p *Policy) lowerLimits(c *contract.Contract, defaults func(contract.Contract) contract.Contract) error {
	most := p.Limits
	most.Memory = tighter(most.Memory, contract.Size(p.Quota.Memory))
	most.Disk = tighter(most.Disk, contract.Size(p.Quota.Disk))
	most.CPUs = tighter(most.CPUs, contract.CPUs(p.Quota.MilliCPUs)/1000)
	// In this order memory comes before disk, whose default follows it.
	for _, name := range contract.AllLimits() {
		if !most.Named(name) {
			continue
		}
		if whole := defaults(*c).Limits; !whole.Exceeds(name, &most) {
			continue
		} else if asked := c.Limits.Text(name); asked != "" {
			return beyond("allows limits.%s up to %s, and not %s: lower it", name, most.Text(name), asked)
		} else if err := c.Limits.Set(name, most.Text(name)); err != nil {
			return beyond("leaves no room for limits.%s: %v", name, err)
		}
	}
	return nil
}

func tighter[T contract.Size | contract.CPUs](a, b T) T {
	if a <= 0 || b > 0 && b < a {
		return b
	}
	return a
}

// lists reports whether the policy names a host, or a wildcard or range that holds it.
func (p *Policy) lists(asked contract.Target) bool {
	return p.Network == nil || slices.ContainsFunc(p.Network, func(t contract.Target) bool {
		switch {
		case t.Preset != "":
			return asked.Preset == t.Preset
		case t.Range.IsValid():
			return holds(t.Range, asked.Range)
		default:
			return asked.Name == t.Name && asked.Wildcard == t.Wildcard || t.Wildcard && strings.HasSuffix(asked.Name, "."+t.Name)
		}
	})
}

func holds(outer, inner netip.Prefix) bool {
	return inner.IsValid() && outer.Bits() <= inner.Bits() && outer.Contains(inner.Addr())
}

func (p *Policy) allowsInternet() bool { return p.lists(contract.Target{Preset: "internet"}) }

// checkHost lets the internet stand for any host that is public, and not pinned.
func (p *Policy) checkHost(host string, asked contract.Target, pins map[string]netip.Addr) error {
	if p.lists(asked) {
		return nil
	}
	public := p.allowsInternet() && asked.Preset == "" && (egress.Reach{}).CheckRule(contract.Rule{Host: host}) == nil
	for name := range pins {
		name, _ = contract.NormalizeName(name) // it has been validated
		public = public && !(&Policy{Network: []contract.Target{asked}}).lists(contract.Target{Name: name})
	}
	if !public {
		return beyond("does not allow connections to %.100s: drop that rule, or have the operator add it to the tenant's network", host)
	}
	return nil
}

func (p *Policy) checkRules(n *contract.Network) error {
	for _, rule := range n.Allow {
		target, err := rule.Target()
		if err = errors.Join(err, p.checkHost(rule.Host, target, n.Resolve)); err != nil {
			return err
		}
	}
	return nil
}

// narrow leaves of what the server offers beyond public addresses only what the policy lists.
func (p *Policy) narrow(offered egress.Reach) (reach egress.Reach) {
	if p.Network == nil {
		return offered
	}
	reach.Names = slices.DeleteFunc(offered.Names, func(name string) bool { return !p.lists(contract.Target{Name: name}) })
	for _, private := range offered.Private {
		for _, t := range p.Network {
			if holds(t.Range, private) {
				reach.Private = append(reach.Private, private)
			} else if holds(private, t.Range) {
				reach.Private = append(reach.Private, t.Range)
			}
		}
	}
	return reach
}

func (config *Config) reach(tenant string) egress.Reach {
	return config.Policies.Of(tenant).narrow(config.Offer.reach())
}
