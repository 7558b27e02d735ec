package cli

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/spelling"
)

// A binding is one --secret flag.
type binding struct {
	rule    contract.Rule // What is added when no rule speaks of the host.
	target  contract.Target
	hasPort bool
}

func bindSecret(c *contract.Contract, text string) error {
	b, err := parseBinding(text)
	if err != nil {
		return err
	}
	rules, found := b.attach(c.Network.Allow)
	if !found {
		added, err := b.newRules(rules)
		if err != nil {
			return err
		}
		rules = append(rules, added...)
	}
	// Several secrets for one host would otherwise double its rules each time.
	c.Network.Allow = nil
	for _, rule := range rules {
		if rule.Secret != b.rule.Secret || !slices.ContainsFunc(c.Network.Allow, func(r contract.Rule) bool { return reflect.DeepEqual(r, rule) }) {
			c.Network.Allow = append(c.Network.Allow, rule)
		}
	}
	return nil
}

func parseBinding(text string) (b binding, err error) {
	if b.rule, err = spelling.Secret(text); err != nil {
		return b, err
	}
	// Without a secret there are two default ports, so a single one was given.
	plain, _ := contract.Rule{Host: b.rule.Host}.Target()
	b.hasPort = len(plain.Ports) == 1
	b.target, err = b.rule.Target()
	return b, err
}

// attach gives the secret to the rules for exactly its host. Together, the rules
// allow what they did before.
func (b binding) attach(rules []contract.Rule) (changed []contract.Rule, found bool) {
	for _, rule := range rules {
		target, err := rule.Target()
		sameHost := err == nil && !target.Wildcard && target.Name == b.target.Name && target.Range == b.target.Range
		if !sameHost || (b.hasPort && !b.hasPortOf(target)) {
			changed = append(changed, rule)
			continue
		}
		found = true
		bound := rule
		bound.Secret = b.rule.Secret
		var otherPorts []uint16
		if len(target.Ports) > 1 { // A single port is spelled out already, or is a secret's default.
			bound.Ports = target.Ports
			if b.hasPort {
				bound.Ports = b.target.Ports
				otherPorts = slices.DeleteFunc(target.Ports, func(port uint16) bool { return port == b.target.Ports[0] })
			}
		}
		switch {
		case rule.Secret == bound.Secret:
			changed = append(changed, rule)
		case rule.Secret != "":
			changed = append(changed, rule, bound)
		case otherPorts != nil:
			rule.Ports = otherPorts
			changed = append(changed, rule, bound)
		default:
			changed = append(changed, bound)
		}
	}
	return changed, found
}

// newRules keeps the methods and paths of each wildcard or range that covers the
// host, since a rule without them would lift that restriction.
func (b binding) newRules(rules []contract.Rule) (added []contract.Rule, err error) {
	for _, rule := range rules {
		target, err := rule.Target()
		if err != nil {
			return nil, err
		}
		if target.Preset != "" && (rule.Methods != nil || rule.Paths != nil) {
			return nil, fmt.Errorf("a new rule for %s could lift the methods or paths of preset:%s; give the host a rule of its own, in the file or with --allow",
				b.rule.Host, target.Preset)
		}
		covers := target.Wildcard && strings.HasSuffix(b.target.Name, "."+target.Name) || target.Range.Contains(b.target.Range.Addr())
		if covers && b.hasPortOf(target) {
			narrow := b.rule
			narrow.Methods, narrow.Paths = rule.Methods, rule.Paths
			added = append(added, narrow)
		}
	}
	if added == nil {
		added = append(added, b.rule)
	}
	return added, nil
}

func (b binding) hasPortOf(target contract.Target) bool {
	return slices.Contains(target.Ports, b.target.Ports[0])
}
