package cli

import (
	"fmt"
	"maps"
	"net/netip"

	"github.com/spf13/pflag"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/spelling"
)

// networkFlags are checked after parsing, unlike the other flags: pflag repeats a
// value that is refused, and these may hold a password by mistake.
type networkFlags struct {
	allow, resolve, secret []string
}

func (f *networkFlags) register(flags *pflag.FlagSet) {
	flags.StringArrayVar(&f.allow, "allow", nil, "allow connections to `HOST[:PORT]`: a name, *.name, an address, a range or preset:NAME (default ports 80 and 443)")
	flags.StringArrayVar(&f.resolve, "resolve", nil, "pin a name to an address, which may be private: `NAME=ADDR`")
	flags.StringArrayVar(&f.secret, "secret", nil, "use your $VAR in requests to HOST, and leave a placeholder inside: `VAR@HOST[:PORT]`")
}

// apply binds the secrets last, so that they find every rule.
func (f *networkFlags) apply(c *contract.Contract) error {
	for _, flag := range [...]struct {
		name   string
		values []string
		apply  edit
	}{{"allow", f.allow, allowHost}, {"resolve", f.resolve, pinName}, {"secret", f.secret, bindSecret}} {
		for _, text := range flag.values {
			if err := flag.apply(c, text); err != nil {
				return fmt.Errorf("--%s: %w", flag.name, err)
			}
		}
	}
	return nil
}

func allowHost(c *contract.Contract, text string) error {
	rule := contract.Rule{Host: text}
	c.Network.Allow = append(c.Network.Allow, rule)
	return rule.Validate()
}

func pinName(c *contract.Contract, text string) error {
	name, address, err := spelling.Pin(text)
	if err != nil {
		return err
	}
	// The flag wins, however the file spells the name.
	maps.DeleteFunc(c.Network.Resolve, func(spelled string, _ netip.Addr) bool {
		normal, _ := contract.NormalizeName(spelled)
		return normal == name
	})
	if c.Network.Resolve == nil {
		c.Network.Resolve = map[string]netip.Addr{}
	}
	c.Network.Resolve[name] = address
	return nil
}
