package config

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/fleet"
	"github.com/hotcell-sandbox/hotcell/internal/store"
)

// policySettings returns the keys of a table [tenant.NAME].
func policySettings() []setting {
	row := func(name string, shape shape, usage string, set func(*fleet.Policy, string) error) setting {
		return setting{name: name, shape: shape, usage: usage, setPolicy: set}
	}
	rows := []setting{
		row("quota.sandboxes", quantity, "sandboxes and runs at once", func(p *fleet.Policy, t string) error {
			var n contract.Count
			err := n.UnmarshalText([]byte(t))
			p.Quota.Sandboxes = max(int64(n), 0)
			return err
		}),
		row("quota.memory", quantity, "the sum of their memory limits", func(p *fleet.Policy, t string) error { return sum(&p.Quota.Memory, contract.LimitMemory, t) }),
		row("quota.cpus", quantity, "the sum of their cpus", func(p *fleet.Policy, t string) error {
			var limits contract.Limits
			err := limits.Set(contract.LimitCPUs, t)
			p.Quota.MilliCPUs = max(int64(math.Round(float64(limits.CPUs)*1000)), 0)
			return err
		}),
		row("quota.disk", quantity, "the sum of their disk limits", func(p *fleet.Policy, t string) error { return sum(&p.Quota.Disk, contract.LimitDisk, t) }),
		row("quota.storage", quantity, "the size of the artifacts, snapshots, templates and volumes kept", func(p *fleet.Policy, t string) error { return size(&p.Storage, t) }),
		row("quota.volume-size", quantity, "what one volume may hold (default 10GiB)", func(p *fleet.Policy, t string) error { return size(&p.VolumeSize, t) }),
		row("quota.create-rate", quantity, "creates and runs a second", func(p *fleet.Policy, t string) error { return ratio(&p.Quota.Rate, t) }),
		row("quota.log-rate", quantity, "bytes of the audit log a second (default 1MiB)", func(p *fleet.Policy, t string) error { return size(&p.LogRate, t) }),
		row("min-tier", word, "the weakest wall", setMinTier),
		row("images", list, "globs of the templates and images that it may use", func(p *fleet.Policy, t string) error {
			p.Images = append(p.Images, t)
			return checkGlob(t)
		}),
		row("network", list, "all that its rules may name: names, *.names, addresses, ranges and preset:NAME", addHost),
		row("operations", list, "globs of the operations that its sandboxes may have", func(p *fleet.Policy, t string) error {
			p.Operations = append(p.Operations, t)
			return checkGlob(t)
		}),
	}
	for _, name := range contract.AllLimits() {
		rows = append(rows, row("limits."+string(name), quantity, "the most that one sandbox's "+string(name)+" can be", func(p *fleet.Policy, t string) error {
			return p.Limits.Set(name, t)
		}))
	}
	return rows
}

// sum reads a quota, which must have room for the least that a limit can be.
func sum(into *int64, of contract.Limit, text string) error {
	if err := size(into, text); err != nil || *into == 0 {
		return err
	}
	return new(contract.Limits).Set(of, text)
}

func setMinTier(p *fleet.Policy, text string) error {
	if p.MinTier = contract.Tier(strings.ToLower(text)); p.MinTier != contract.Pod && !slices.Contains(fleet.Walls(), p.MinTier) {
		return fmt.Errorf("%.40q is not among %v, the weakest of which is first, nor is it pod", text, fleet.Walls())
	}
	return nil
}

func addHost(p *fleet.Policy, host string) error {
	target, err := contract.Rule{Host: host}.Target()
	if p.Network = append(p.Network, target); err == nil && len(target.Ports) == 1 {
		return errors.New("a ceiling is for every port: drop the port")
	}
	return err
}

// checkPattern refuses what can match no tenant, since its policy would bind nobody.
func checkPattern(pattern string) error {
	if prefix, open := strings.CutSuffix(pattern, "*"); open {
		pattern = prefix + "0"
	}
	if store.CheckTenant(pattern) != nil {
		return errors.New(`it names no tenant: write a name in lower case, or the start of names and a star, as in [tenant."free-*"]`)
	}
	return nil
}

// buildPolicies gives each pattern the keys of the wider ones that it does not set itself.
func buildPolicies(values []value) (fleet.Policies, error) {
	own := map[string][]value{"*": nil}
	for _, v := range values {
		if v.tenant != "" {
			own[v.tenant] = append(own[v.tenant], v)
		}
	}
	policies := fleet.Policies{}
	var first error
	// In the file's order, so that the first mistake is the one reported.
	for _, v := range slices.Concat(values, []value{{tenant: "*"}}) {
		if v.tenant == "" || policies[v.tenant] != nil {
			continue
		}
		p, name := &fleet.Policy{LogRate: 1 << 20, VolumeSize: 10 << 30}, strings.TrimSuffix(v.tenant, "*")
		for end := range len(name) + 1 {
			first = cmp.Or(first, apply(p, own[name[:end]+"*"]))
		}
		if policies[v.tenant] = p; name == v.tenant {
			first = cmp.Or(first, apply(p, own[name]))
		}
	}
	return policies, first
}

func apply(p *fleet.Policy, values []value) error {
	for _, v := range values {
		// A list replaces the wider pattern's, and one that is empty allows nothing.
		switch {
		case v.first && v.name == "images":
			p.Images = []string{}
		case v.first && v.name == "operations":
			p.Operations = []string{}
		case v.first:
			p.Network = []contract.Target{}
		default:
			if err := v.setPolicy(p, v.text); err != nil {
				return v.blame(err)
			}
		}
	}
	return nil
}
