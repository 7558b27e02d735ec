package contract

import (
	"cmp"
	"net/netip"
	"strings"

	"github.com/hotcell-sandbox/hotcell/internal/document"
)

func (w *Network) decodeMember(n *document.Node) error {
	switch n.Key {
	case "allow":
		return w.decodeRules(n)
	case "resolve":
		return w.decodeResolve(n)
	}
	return unknownKey(n, networkPrefix)
}

func (w *Network) decodeRules(n *document.Node) error {
	if n.Kind != document.List {
		return document.ErrorAt(n.Offset, "network.allow must be a list of rules, not %s; in TOML, start each with [[network.allow]]", n.Kind)
	}
	for _, item := range n.Children {
		if item.Kind == document.String {
			return document.ErrorAt(item.Offset, "a rule must be a table of keys, not a string; give it as the rule's host key")
		}
		var rule Rule
		if err := item.EachMember("a rule", rule.decodeMember); err != nil {
			return err
		}
		if err := rule.Validate(); err != nil {
			return document.ErrorAt(item.Offset, "network.allow: %w", err)
		}
		w.Allow = append(w.Allow, rule)
	}
	return nil
}

func (r *Rule) decodeMember(n *document.Node) (err error) {
	switch n.Key {
	case "host":
		r.Host, err = n.Text, n.Expect(n.Key, document.String)
	case "ports":
		r.Ports, err = decodePorts(n)
	case "methods":
		r.Methods, err = decodePresentStrings(n)
	case "paths":
		r.Paths, err = decodePresentStrings(n)
	case "secret":
		r.Secret, err = decodeFilledString(n)
	default:
		err = unknownKey(n, rulePrefix)
	}
	return err
}

func (w *Network) decodeResolve(table *document.Node) error {
	spelled := map[string]string{}
	return table.EachMember("network.resolve", func(n *document.Node) error {
		name := "network.resolve " + quoteHost(n.Key)
		if n.Kind == document.Table {
			return document.ErrorAt(n.Offset, "%s must be an address, not %s; put a name that has dots in quotes", name, n.Kind)
		}
		if err := n.Expect(name, document.String); err != nil {
			return err
		}
		address, err := ParseAddress(n.Text)
		if err = cmp.Or(addResolvedName(spelled, n.Key), err); err != nil {
			return document.ErrorAt(n.Offset, "%s: %w", name, err)
		}
		if w.Resolve == nil {
			w.Resolve = map[string]netip.Addr{}
		}
		w.Resolve[n.Key] = address
		return nil
	})
}

func (c *Contract) decodeSecret(n *document.Node) error {
	if err := checkVariable(n.Key); err != nil {
		return document.ErrorAt(n.Offset, "a key in secret %w", err)
	}
	name := secretPrefix + n.Key
	if n.Kind == document.String {
		return document.ErrorAt(n.Offset, "%s must be a table of keys, not a string; a contract never holds the value, so name its env, file or command", name)
	}
	var secret Secret
	if err := n.EachMember(name, func(member *document.Node) error { return secret.decodeMember(member, name+".") }); err != nil {
		return err
	}
	if err := secret.validate(n.Key); err != nil {
		return document.ErrorAt(n.Offset, "%w", err)
	}
	if c.Secret == nil {
		c.Secret = map[string]Secret{}
	}
	c.Secret[n.Key] = secret
	return nil
}

func (s *Secret) decodeMember(n *document.Node, prefix string) (err error) {
	switch n.Key {
	case "env":
		s.Env, err = decodeFilledString(n)
	case "file":
		s.File, err = decodeFilledString(n)
	case "command":
		s.Command, err = decodePresentStrings(n)
	case "issue":
		s.Issue, err = decodePresentStrings(n)
	case "revoke":
		s.Revoke, err = decodePresentStrings(n)
	case "headers":
		s.Headers, err = decodePresentStrings(n)
	default:
		err = unknownKey(n, prefix)
	}
	return err
}

// decodePresentStrings keeps an empty list apart from a missing one, which is nil.
func decodePresentStrings(n *document.Node) ([]string, error) {
	list, err := n.Strings()
	return append([]string{}, list...), err
}

// decodeFilledString refuses an empty string, which would read as a missing key.
func decodeFilledString(n *document.Node) (string, error) {
	if n.Kind == document.String && strings.TrimSpace(n.Text) == "" {
		return "", document.ErrorAt(n.Offset, "%s is empty; fill it in or leave it out", n.Key)
	}
	return n.Text, n.Expect(n.Key, document.String)
}

func decodePorts(n *document.Node) ([]uint16, error) {
	if n.Kind != document.List {
		return nil, document.ErrorAt(n.Offset, "ports must be a list, not %s; write it as [443, 8443]", n.Kind)
	}
	ports := []uint16{}
	for _, item := range n.Children {
		if err := item.Expect("each item of ports", document.Number); err != nil {
			return nil, err
		}
		port, err := parsePort(strings.TrimSuffix(item.Text, ".0")) // Some JSON writers add it.
		if err != nil {
			return nil, document.ErrorAt(item.Offset, "%w", err)
		}
		ports = append(ports, port)
	}
	return ports, nil
}
