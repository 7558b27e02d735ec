package fleet

import (
	"cmp"
	"slices"
	"strings"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/admission"
	"github.com/hotcell-sandbox/hotcell/internal/supervisor"
)

// Template returns the contract that a name stands for, and its name without a tag. Its
// error names only the templates that the tenant may use.
func (config *Config) Template(tenant, asked string) (string, contract.Contract, error) {
	switch name, c, found := config.Offer.template(asked); {
	case found:
		return name, c, nil
	case name == Base || name == Interpreter:
		return "", contract.Contract{}, refuse(NotFound, "this server has no template %q: its operator can map one with --template %[1]s=IMAGE", name)
	}
	usable := slices.DeleteFunc(config.Offer.TemplateNames(), func(name string) bool {
		_, err := config.Limits(tenant, name)
		return err != nil
	})
	return "", contract.Contract{}, refuse(NotFound, "this server has no template %.100q: choose from %q, or have its operator map it with --template NAME=IMAGE", asked, usable)
}

// shape returns the contract for a lineage on a tier, and what it will take. adjust, if set, comes before the tenant's policy.
func (config *Config) shape(tenant string, l lineage, tier contract.Tier, adjust func(*contract.Contract)) (shape, contract.Contract, admission.Amount, error) {
	template, c, err := config.Template(tenant, l.Template)
	unnamed := c.Limits == contract.Limits{}
	c.Limits.CPUs, c.Limits.Memory = cmp.Or(l.CPUs, c.Limits.CPUs), cmp.Or(l.Memory, c.Limits.Memory)
	if l.Template = template; adjust != nil {
		adjust(&c)
	}
	// E2B's SDKs give every build a size, so that is held to no more than a default is.
	c.BestEffort = c.BestEffort || unnamed && c.Limits != contract.Limits{} && config.Offer.BestEffort
	if err == nil && tier != "" && c.Tier != "" && tier != c.Tier {
		err = refuse(NotOffered, "the template %s is on the %s tier: drop hotcell.tier, or choose another template", template, c.Tier)
	} else if withheld := config.Offer.admitTier(tier); err == nil && c.Tier == "" && withheld != nil {
		err = &Refusal{NotOffered, withheld}
	}
	var need admission.Amount
	if c.Tier = cmp.Or(c.Tier, tier); err == nil {
		need, err = config.settle(tenant, template, &c, config.withSessionDefaults)
	}
	c.Image = cmp.Or(l.Built, c.Image)
	return shape{config, tenant, l, c.Tier, strings.Join(c.Operation, " ")}, c, need, err
}

func (config *Config) withSessionDefaults(c contract.Contract) contract.Contract {
	return supervisor.WithSessionDefaults(c, config.Room.Tiers[c.Tier])
}

// Limits returns those that a tenant's sandbox of a template would have, or why it may have none.
func (config *Config) Limits(tenant, template string) (contract.Limits, error) {
	_, c, _, err := config.shape(tenant, lineage{Template: template}, "", nil)
	return config.withSessionDefaults(c).Limits, err
}

// lineage returns what a name stands for, among the tenant's own first.
func (f *Fleet) lineage(tenant, template string) (lineage, error) {
	k, done, err := f.use(f.stopping, f.tenant(tenant), template)
	if done(); k != nil {
		return k.Lineage, nil
	}
	return lineage{Template: template}, err
}
