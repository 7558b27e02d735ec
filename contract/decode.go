package contract

import (
	"slices"

	"github.com/hotcell-sandbox/hotcell/internal/document"
)

// topKeys are the keys at the top of a contract.
var topKeys = []string{
	"$schema", "version", "tier", "dedicated", "image", "command", "user", "tty",
	"tool", "preload", "input", "workspace", "exclude", "repo", "export", "retention",
	"env", "network", "secret", "operation", "subject", "grant", "limits", "best-effort",
}

func decode(root *document.Node) (*Contract, error) {
	// A newer format has keys that this one lacks, so its version is the real news.
	for _, member := range root.Children {
		if member.Key == "version" {
			if _, err := decodeVersion(member); err != nil {
				return nil, err
			}
		}
	}
	c := new(Contract)
	if err := root.EachMember("the contract", c.decodeMember); err != nil {
		return nil, err
	}
	return c, nil
}

func (c *Contract) decodeMember(n *document.Node) (err error) {
	switch n.Key {
	case "$schema":
		err = n.Expect(n.Key, document.String)
	case "version":
		c.Version, err = decodeVersion(n)
	case "tier":
		err = n.Unmarshal(n.Key, &c.Tier)
	case "image":
		c.Image, err = decodeFilled(n, quote(HostImage))
	case "command":
		c.Command, err = n.Strings()
	case "user":
		err = n.Unmarshal(n.Key, &c.User)
	case "tty":
		c.TTY, err = n.Boolean()
	case "tool":
		c.Tool, err = n.Strings()
	case "preload":
		// An empty list is kept apart from none: it turns a default off.
		c.Preload, err = n.Strings()
		c.Preload = append([]string{}, c.Preload...)
	case "input":
		c.Input, err = decodeInputs(n)
	case "workspace":
		c.Workspace, err = decodeFilled(n, "an empty working directory")
	case "exclude":
		c.Exclude, err = n.Strings()
	case "repo":
		c.Repo, err = decodeFilled(n, "an empty working directory")
	case "retention":
		c.Retention, err = decodeRetention(n)
	case "export":
		c.Export, err = n.Strings()
	case "env":
		err = n.EachMember(n.Key, c.decodeEnvVar)
	case "network":
		err = n.EachMember(n.Key, c.Network.decodeMember)
	case "secret":
		err = n.EachMember(n.Key, c.decodeSecret)
	case "operation":
		if c.Operation, err = n.Strings(); n.Kind == document.Table {
			err = document.ErrorAt(n.Offset, "a contract only lists operations, as in operation = [\"name\"]; declare them in a file for --broker")
		}
	case "subject":
		c.Subject, err = decodeFilledString(n)
	case "grant":
		err = n.EachMember(n.Key, c.decodeGrant)
	case "limits":
		err = n.EachMember(n.Key, c.Limits.decodeMember)
	case "dedicated":
		c.Dedicated, err = n.Boolean()
	case "best-effort":
		c.BestEffort, err = n.Boolean()
	default:
		err = unknownKey(n, "")
	}
	return err
}

func (c *Contract) decodeEnvVar(n *document.Node) error {
	if c.Env == nil {
		c.Env = map[string]string{}
	}
	c.Env[n.Key] = n.Text
	return n.Expect("env variable "+quote(n.Key), document.String)
}

func (l *Limits) decodeMember(n *document.Node) error {
	if !slices.Contains(AllLimits(), Limit(n.Key)) {
		return unknownKey(n, limitsPrefix)
	}
	if err := n.ExpectQuantity(limitsPrefix + n.Key); err != nil {
		return err
	}
	if err := l.Set(Limit(n.Key), n.Text); err != nil {
		return document.ErrorAt(n.Offset, "%s%s: %w", limitsPrefix, n.Key, err)
	}
	return nil
}

func decodeVersion(n *document.Node) (int, error) {
	if err := n.Expect(n.Key, document.Number); err != nil {
		return 0, err
	}
	var version Count
	if version.UnmarshalText([]byte(n.Text)) != nil {
		return 0, document.ErrorAt(n.Offset, "there is no contract version %s; write %d or leave it out", quote(n.Text), Version)
	}
	if err := checkVersion(int64(version)); err != nil {
		return 0, document.ErrorAt(n.Offset, "%w", err)
	}
	return int(version), nil
}

// decodeFilled refuses an empty string, which would otherwise mean the default.
func decodeFilled(n *document.Node, byDefault string) (string, error) {
	if n.Kind == document.String && n.Text == "" {
		return "", document.ErrorAt(n.Offset, "%s is empty; name one, or leave it out for %s", n.Key, byDefault)
	}
	return n.Text, n.Expect(n.Key, document.String)
}

func decodeRetention(n *document.Node) (Duration, error) {
	if err := n.ExpectQuantity(n.Key); err != nil {
		return 0, err
	}
	var d Duration
	if d.UnmarshalText([]byte(n.Text)) != nil || d == None {
		return 0, document.ErrorAt(n.Offset, "retention cannot be %s; write a duration above zero, such as 12h or 30d", quote(n.Text))
	}
	return d, nil
}

func decodeInputs(n *document.Node) ([]Input, error) {
	if _, err := n.Strings(); err != nil {
		return nil, err
	}
	var inputs []Input
	for _, item := range n.Children {
		var in Input
		if err := item.Unmarshal(n.Key, &in); err != nil {
			return nil, err
		}
		inputs = append(inputs, in)
	}
	return inputs, nil
}
