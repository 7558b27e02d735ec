package cli

import (
	"encoding"
	"errors"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/hotcell-sandbox/hotcell/contract"
)

// contractFlags are the flags that stand for the keys of a contract.
type contractFlags struct {
	// file has the contract, and broker the operations that it may name.
	file, broker string
	network      networkFlags
	// edits holds the flags as they were given, to apply on top of the file.
	edits []func(*contract.Contract) error
}

// An edit sets one key from a flag's text.
type edit func(c *contract.Contract, text string) error

func (f *contractFlags) register(flags *pflag.FlagSet) {
	add := func(name, short, usage string, set edit) {
		flags.VarP(&editFlag{f, set}, name, short, usage)
	}
	text := func(field func(*contract.Contract) encoding.TextUnmarshaler) edit {
		return func(c *contract.Contract, text string) error { return field(c).UnmarshalText([]byte(text)) }
	}
	toggle := func(name, short, usage string, field func(*contract.Contract) *bool) {
		flag := flags.VarPF(&toggleFlag{editFlag{f, func(c *contract.Contract, text string) (err error) {
			*field(c), err = strconv.ParseBool(text)
			return err
		}}}, name, short, usage)
		flag.NoOptDefVal = "true"
	}

	flags.SortFlags = false
	flags.StringVarP(&f.file, "contract", "f", "", "read the contract from a TOML or JSON `FILE`; flags win over it")
	add("input", "i", "let in a file or folder, read-only: `SRC[:DEST]`", func(c *contract.Contract, text string) error {
		c.Input = append(c.Input, contract.Input{})
		return c.Input[len(c.Input)-1].UnmarshalText([]byte(text))
	})
	add("workspace", "w", "start in a private, writable view of `DIR`, which never changes", nonEmpty(func(c *contract.Contract, text string) {
		c.Workspace, c.Repo = text, ""
	}))
	add("exclude", "", "hide the paths in the workspace that match `GLOB`", nonEmpty(func(c *contract.Contract, text string) {
		c.Exclude = append(c.Exclude, text)
	}))
	add("repo", "", "start in a checkout of `PATH|URL[@REV]`", nonEmpty(func(c *contract.Contract, text string) {
		c.Workspace, c.Repo = "", text
	}))
	add("export", "o", "copy a `PATH|GLOB` out of the workspace at the end", func(c *contract.Contract, text string) error {
		c.Export = append(c.Export, text)
		return nil
	})
	add("retention", "", "keep the exports and the patch as artifacts for this `DURATION` (default 7d)", text(func(c *contract.Contract) encoding.TextUnmarshaler { return &c.Retention }))
	add("env", "e", "set a variable: `K=V`", setVariable)
	add("tool", "", "bring in your own installation of the command `NAME`, read-only", func(c *contract.Contract, text string) error {
		c.Tool = append(c.Tool, text)
		return nil
	})
	f.network.register(flags)
	flags.StringVar(&f.broker, "broker", "", brokerUsage)
	add("operation", "", "let the sandbox call the declared operation `NAME`", addOperation)
	add("subject", "", "act on behalf of `ID`, which the sandbox cannot change", nonEmpty(func(c *contract.Contract, text string) { c.Subject = text }))
	add("grant-lifetime", "", "end the grant of a secret or an operation after a time: `NAME=DURATION`", boundGrant(func(g *contract.Grant) encoding.TextUnmarshaler { return &g.Lifetime }))
	add("grant-uses", "", "bound the uses of a secret or an operation: `NAME=N`", boundGrant(func(g *contract.Grant) encoding.TextUnmarshaler { return &g.Uses }))
	toggle("tty", "t", "give the command a terminal", func(c *contract.Contract) *bool { return &c.TTY })
	add("user", "", "run as `user|root` inside (default user, or the image's USER)", text(func(c *contract.Contract) encoding.TextUnmarshaler { return &c.User }))
	add("tier", "", "the `TIER` of the wall (default container, or process where the host allows no other; off Linux, wasm)", text(func(c *contract.Contract) encoding.TextUnmarshaler { return &c.Tier }))
	toggle("dedicated", "", "on the pod tier, take a node that no other sandbox shares", func(c *contract.Contract) *bool { return &c.Dedicated })
	add("image", "", "the root filesystem: a `REF` in a registry, or a path (default host)", nonEmpty(func(c *contract.Contract, text string) {
		c.Image = text
	}))
	for _, limit := range contract.AllLimits() {
		add(string(limit), "", limit.Usage(), func(c *contract.Contract, text string) error { return c.Limits.Set(limit, text) })
	}
	toggle("best-effort", "", "accept a weaker enforcer for a named limit, where the host has no better", func(c *contract.Contract) *bool { return &c.BestEffort })
}

// nonEmpty refuses an empty value, as from an unset variable, which would otherwise
// mean the default.
func nonEmpty(set func(c *contract.Contract, text string)) edit {
	return func(c *contract.Contract, text string) error {
		if text == "" {
			return errors.New("it is empty")
		}
		set(c, text)
		return nil
	}
}

func setVariable(c *contract.Contract, text string) error {
	name, value, ok := strings.Cut(text, "=")
	if !ok {
		return errors.New(`no value, and none is taken from the host: write ` + name + `=VALUE, or ` + name + `="$` + name + `"`)
	}
	if c.Env == nil {
		c.Env = map[string]string{}
	}
	c.Env[name] = value
	return nil
}

// contract returns the file's contract, if there is one, with the flags on top.
func (f *contractFlags) contract(command []string) (c *contract.Contract, err error) {
	if c = new(contract.Contract); f.file != "" {
		if c, err = contract.Load(f.file); err != nil {
			return nil, err
		}
	}
	for _, apply := range f.edits {
		if err := apply(c); err != nil {
			return nil, err
		}
	}
	if err := f.network.apply(c); err != nil {
		return nil, err
	}
	if len(command) > 0 {
		c.Command = command
	}
	return c, nil
}

// An editFlag is a [pflag.Value] that records an edit.
type editFlag struct {
	flags *contractFlags
	edit  edit
}

func (e *editFlag) Set(text string) error {
	e.flags.edits = append(e.flags.edits, func(c *contract.Contract) error { return e.edit(c, text) })
	// Tried at once, so that an error names the flag.
	return e.edit(new(contract.Contract), text)
}

func (*editFlag) String() string { return "" }
func (*editFlag) Type() string   { return "string" }

// A toggleFlag is an editFlag that needs no value.
type toggleFlag struct{ editFlag }

func (*toggleFlag) Type() string { return "bool" }
