// Package spelling reads the forms that `hotcell run` and a server's settings have in common.
package spelling

import (
	"errors"
	"net/netip"
	"strings"

	"github.com/hotcell-sandbox/hotcell/contract"
)

// Pin reads NAME=ADDR.
func Pin(text string) (name string, address netip.Addr, err error) {
	name, addressText, ok := strings.Cut(text, "=")
	if !ok {
		return "", address, errors.New("there is no =; write NAME=ADDR, such as db.example.com=192.0.2.1")
	}
	if name, err = contract.NormalizeName(strings.TrimSpace(name)); err == nil {
		address, err = contract.ParseAddress(addressText)
	}
	return name, address, err
}

// Secret reads VAR@HOST[:PORT].
func Secret(text string) (contract.Rule, error) {
	if strings.Contains(text, "=") {
		return contract.Rule{}, errors.New("it takes no value, since a command line is not private; export VAR, and write VAR@HOST")
	}
	name, host, _ := strings.Cut(text, "@")
	if name == "" || host == "" {
		return contract.Rule{}, errors.New("write VAR@HOST, with the name of a variable and not its value")
	}
	rule := contract.Rule{Host: host, Secret: name}
	return rule, rule.Validate()
}
