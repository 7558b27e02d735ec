package contract

import "net/netip"

// Network says what a sandbox may reach. With no rule, that is nothing.
type Network struct {
	// Allow lists the rules. A connection or request needs any one of them.
	Allow []Rule `json:"allow,omitempty" toml:"allow,omitempty"`
	// Resolve pins names to addresses, which may be private. A name still needs a
	// rule.
	Resolve map[string]netip.Addr `json:"resolve,omitempty" toml:"resolve,omitempty"`
}

// A Rule allows TCP to a host, or some of the HTTP requests to it. A list that
// is empty but not nil is an error, so that a filter that leaves nothing cannot
// allow everything.
type Rule struct {
	// Host is a name, *.name, an IP address, a CIDR range or preset:NAME. It may end
	// in :PORT, with an IPv6 address in brackets.
	Host string `json:"host" toml:"host"`
	// Ports defaults to 80 and 443, or to 443 alone for a rule with a secret.
	Ports []uint16 `json:"ports,omitzero" toml:"ports,omitempty"`
	// Methods and Paths, if set, allow only HTTP requests that match them. A path is
	// a glob, in which * stays within a segment and ** does not.
	Methods []string `json:"methods,omitzero" toml:"methods,omitempty"`
	Paths   []string `json:"paths,omitzero" toml:"paths,omitempty"`
	// Secret names a variable that holds a placeholder inside, which is replaced by
	// the real value in the requests that this rule allows.
	Secret string `json:"secret,omitempty" toml:"secret,omitempty"`
}

// A Secret says where the value of a rule's secret comes from. With no source, it
// is the host's variable of the same name.
type Secret struct {
	// Env, File, Command and Issue are the sources, of which at most one is set.
	Env     string   `json:"env,omitempty" toml:"env,omitempty"`
	File    string   `json:"file,omitempty" toml:"file,omitempty"`
	Command []string `json:"command,omitzero" toml:"command,omitempty"`
	// Issue is a command that prints a lease: a value that is made for one sandbox. Revoke,
	// which goes with it, is the command that ends that value's life.
	Issue  []string `json:"issue,omitzero" toml:"issue,omitempty"`
	Revoke []string `json:"revoke,omitzero" toml:"revoke,omitempty"`
	// Headers names the request headers in which the placeholder is replaced. The
	// default is Authorization, and those that are named like a key or a token.
	Headers []string `json:"headers,omitzero" toml:"headers,omitempty"`
}

// A Target is the host and ports of a [Rule], parsed. Exactly one of Preset, Name
// and Range is set.
type Target struct {
	// Preset is pip, npm, go, apt, github or internet.
	Preset string
	// Name is as [NormalizeName] returns it. With Wildcard, the target is every name
	// beneath it, and not the name itself.
	Name     string
	Wildcard bool
	// Range holds a single address as a range of one.
	Range netip.Prefix
	// Ports has the default filled in. For a preset it is empty unless ports were given.
	Ports []uint16
}
