package fleet

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/broker/operation"
	"github.com/hotcell-sandbox/hotcell/internal/egress"
)

// The templates of a caller who names none.
const (
	Base = "base"
	// Interpreter is that of the code interpreter's clients. Unless the operator has
	// one of this name, it is Base with modules preloaded.
	Interpreter = "code-interpreter-v1"
)

// An Offer is all of the host that a caller may name. The zero one offers nothing.
type Offer struct {
	// Templates are contracts of the operator's own, by name.
	Templates map[string]contract.Contract
	// Images holds globs of references. The host image is offered only by its name.
	Images []string
	// Paths are inputs, workspaces and repositories, to be spelled just so.
	Paths []string
	// Private are addresses that are not public, and Presets the names of presets, which
	// lead wherever the host's own tools do.
	Private []netip.Prefix
	Presets []string
	// Resolve pins names, which a caller may then allow.
	Resolve map[string]netip.Addr
	// Secrets are host variables, each with the one host that it may be sent to.
	Secrets []contract.Rule
	// Operations are all that are declared, which a template may name. A caller may name those that match Callable.
	Operations operation.Catalog
	Callable   []string
	// Internet opens public addresses to a sandbox whose caller does not decline.
	Internet bool
	// Withheld are the tiers that only a template may name.
	Withheld []contract.Tier
	// Dedicated lets a caller take a node. A template always may.
	Dedicated bool
	// BestEffort lets a caller accept a weaker enforcer.
	BestEffort bool
}

func (o *Offer) reach() egress.Reach {
	return egress.Reach{Private: o.Private, Names: slices.Collect(maps.Keys(o.Resolve))}
}

// template returns the contract that a name stands for, and its name without a tag. It
// is the operator's, or else an image that has been offered.
func (o *Offer) template(name string) (_ string, _ contract.Contract, found bool) {
	bare := strings.TrimSuffix(strings.TrimSuffix(name, ":default"), ":latest")
	if bare == Interpreter {
		c, found := o.Templates[Interpreter]
		modules := contract.DataModules()
		if c = o.pinned(c); !found {
			_, c, found = o.template(Base)
			modules = c.DefaultPreload()
		}
		if c.Preload == nil {
			c.Preload = modules
		}
		if _, tagged := o.Templates[name]; !tagged || name == bare {
			return Interpreter, c, found
		}
	}
	for _, name := range []string{name, bare} {
		if c, ok := o.Templates[name]; ok {
			return name, o.pinned(c), true
		}
	}
	if bare == Base {
		return Base, o.pinned(contract.Contract{}), o.offersImage(contract.HostImage)
	}
	return name, o.pinned(contract.Contract{Image: name}), o.offersImage(name)
}

// TemplateNames lists the templates in order.
func (o *Offer) TemplateNames() []string {
	names := slices.Collect(maps.Keys(o.Templates))
	if _, _, found := o.template(Base); found {
		names = append(names, Base, Interpreter)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// pinned adds the operator's pins, which stand over the contract's own.
func (o *Offer) pinned(c contract.Contract) contract.Contract {
	if len(o.Resolve) > 0 {
		pins := map[string]netip.Addr{}
		for name, address := range c.Network.Resolve {
			name, _ = contract.NormalizeName(name) // it has been validated
			pins[name] = address
		}
		maps.Copy(pins, o.Resolve)
		c.Network.Resolve = pins
	}
	return c
}

func (o *Offer) offersImage(image string) bool {
	if image == contract.HostImage || contract.IsImagePath(image) {
		return slices.Contains(o.Images, image)
	}
	return slices.ContainsFunc(o.Images, func(glob string) bool {
		matches, _ := path.Match(glob, image)
		// A wildcard never chooses the registry, which the host would connect to.
		first, _, nested := strings.Cut(image, "/")
		return matches && (!nested || first != "localhost" && !strings.ContainsAny(first, ".:") && first == strings.ToLower(first) || strings.HasPrefix(glob, first+"/"))
	})
}

// admit returns a caller's well-formed contract as it is to be run, if all that it names
// has been offered. A relative path names something in the folder uploads.
func (o *Offer) admit(c contract.Contract, uploads string) (contract.Contract, error) {
	err := errors.Join(o.admitImage(&c), o.admitPaths(&c, uploads), o.admitNetwork(&c), o.admitOperations(c.Operation))
	if c.BestEffort && !o.BestEffort {
		err = errors.Join(err, notOffered("best-effort", "--best-effort"))
	}
	if err != nil {
		return c, &Refusal{NotOffered, err}
	}
	return o.pinned(c), nil
}

func notOffered(what, flag string) error {
	return fmt.Errorf("this server does not offer %s: its operator can, with %s", what, flag)
}

func (o *Offer) admitTier(asked contract.Tier) error {
	if slices.Contains(o.Withheld, asked) {
		where := "in its own process"
		if asked == contract.Pod {
			where = "on a cluster's nodes"
		}
		return notOffered(fmt.Sprintf("the %s tier, which runs %s", asked, where), "--offer-tier")
	}
	return nil
}

// admitImage also takes a template's name for its image, tier and dedicated, and base for none.
func (o *Offer) admitImage(c *contract.Contract) error {
	if len(c.Tool) > 0 {
		return errors.New("a tool is a path of the host, so only a template can name one")
	}
	name := cmp.Or(c.Image, Base)
	_, template, found := o.template(name)
	if !found {
		return notOffered(fmt.Sprintf("the image %.100q", name), "--offer-image or --template")
	}
	if c.Tier != "" && template.Tier != "" && c.Tier != template.Tier {
		return fmt.Errorf("the template %s is on the %s tier: drop the contract's, or choose another image", name, template.Tier)
	} else if err := o.admitTier(c.Tier); err != nil && template.Tier == "" {
		return err
	} else if c.Dedicated && !template.Dedicated && !o.Dedicated {
		return notOffered("dedicated nodes", "--offer-dedicated")
	}
	c.Image, c.Tier, c.Dedicated = template.Image, cmp.Or(template.Tier, c.Tier), c.Dedicated || template.Dedicated
	return nil
}

func (o *Offer) admitPaths(c *contract.Contract, uploads string) (err error) {
	place := func(name string) string {
		switch {
		case name == "" || slices.Contains(o.Paths, name):
			return name
		case uploads != "" && filepath.IsLocal(name):
			return filepath.Join(uploads, name)
		}
		err = notOffered(fmt.Sprintf("the path %.200q, and it was not uploaded", name), "--offer-path")
		return ""
	}
	c.Input = slices.Clone(c.Input)
	for i := range c.Input {
		c.Input[i].Source = place(c.Input[i].Source)
	}
	c.Workspace = place(c.Workspace)
	// Never an upload: the host's git would read its configuration.
	if repo, _ := contract.ParseRepo(c.Repo); c.Repo != "" && !slices.Contains(o.Paths, repo.Location) {
		err = notOffered("that repository", "--offer-path")
	}
	return err
}

func (o *Offer) admitNetwork(c *contract.Contract) error {
	if len(c.Secret) > 0 {
		return errors.New("a secret's source is on the host, so only a template can name one")
	}
	for name, address := range c.Network.Resolve {
		if name, _ := contract.NormalizeName(name); o.Resolve[name] != address {
			return notOffered("a pin of "+name+" to "+address.String(), "--resolve")
		}
	}
	for _, rule := range c.Network.Allow {
		target, err := rule.Target()
		if err != nil {
			return err
		}
		switch {
		case rule.Secret != "" && !o.offersSecret(rule.Secret, target):
			return notOffered(fmt.Sprintf("the secret %s for %s", rule.Secret, rule.Host), "--offer-secret")
		case target.Preset == "internet":
		case target.Preset != "" && len(target.Ports) > 0:
			return errors.New("a preset leads to the host's own mirrors, so it takes no ports: drop them")
		case target.Preset != "":
			if !slices.Contains(o.Presets, target.Preset) {
				return notOffered(rule.Host, "--offer-host")
			}
		default:
			if err := o.reach().CheckRule(rule); err != nil {
				return err
			}
		}
	}
	return nil
}

func (o *Offer) offersSecret(variable string, asked contract.Target) bool {
	return slices.ContainsFunc(o.Secrets, func(rule contract.Rule) bool {
		offered, err := rule.Target()
		return err == nil && rule.Secret == variable && asked.Preset == "" &&
			asked.Name == offered.Name && asked.Wildcard == offered.Wildcard && asked.Range == offered.Range &&
			!slices.ContainsFunc(asked.Ports, func(port uint16) bool { return !slices.Contains(offered.Ports, port) })
	})
}
