// Package contract states what may enter a sandbox, what may leave it and what
// it may consume. One type stands behind hotcell's flags, its TOML and JSON
// files and its API, and it means the same on every tier.
package contract

// Version is the newest contract format that this package reads.
const Version = 1

// Workspace is the working directory of a command inside a sandbox.
const Workspace = "/workspace"

// HostImage is the default image: the host's system directories, read-only.
const HostImage = "host"

// DataModules returns what the code interpreter's own template preloads.
func DataModules() []string { return []string{"pandas", "numpy", "matplotlib"} }

// A Contract describes one sandbox. A zero field asks for the default.
type Contract struct {
	// Version is the format of the contract. The default is 1.
	Version int `json:"version,omitempty" toml:"version,omitempty"`
	// Tier is the wall. A named tier is that tier or a refusal.
	Tier Tier `json:"tier,omitempty" toml:"tier,omitempty"`
	// Dedicated asks for a node that no other sandbox shares. Only the [Pod] tier has nodes.
	Dedicated bool `json:"dedicated,omitempty" toml:"dedicated,omitempty"`
	// Image is the root filesystem. The default is [HostImage]. Any other is a
	// registry reference, or a path if [IsImagePath] says so.
	Image string `json:"image,omitempty" toml:"image,omitempty"`
	// Command is the program and its arguments. No shell reads it.
	Command []string `json:"command,omitempty" toml:"command,omitempty"`
	// User runs the command. The default is the image's USER, or [Unprivileged]
	// if it names none.
	User User `json:"user,omitempty" toml:"user,omitempty"`
	// TTY gives the command a terminal.
	TTY bool `json:"tty,omitempty" toml:"tty,omitempty"`
	// Tool names commands whose installation on the host is lent, read-only. It
	// needs [HostImage].
	Tool []string `json:"tool,omitempty" toml:"tool,omitempty"`
	// Preload names Python modules that are imported once for many sandboxes, whose
	// interpreters then start with them. One that the image lacks is left out.
	Preload []string `json:"preload,omitzero" toml:"preload,omitempty"`
	// Input lists the host files and folders that the sandbox may read.
	Input []Input `json:"input,omitempty" toml:"input,omitempty"`
	// Workspace is a host folder. The working directory starts as a private,
	// writable view of it, and the folder never changes.
	Workspace string `json:"workspace,omitempty" toml:"workspace,omitempty"`
	// Exclude lists globs for the paths of Workspace that the sandbox does not see.
	Exclude []string `json:"exclude,omitempty" toml:"exclude,omitempty"`
	// Repo is PATH[@REV] or URL[@REV], as [ParseRepo] reads it. The working
	// directory starts as a checkout of it.
	Repo string `json:"repo,omitempty" toml:"repo,omitempty"`
	// Export lists the paths and globs, under [Workspace], that are copied out
	// once the workload has ended.
	Export []string `json:"export,omitempty" toml:"export,omitempty"`
	// Retention is how long the run's exports, patch and plots are kept as artifacts. The
	// default is 7 days.
	Retention Duration `json:"retention,omitempty" toml:"retention,omitempty"`
	// Env adds to the command's environment. No host variable is inherited.
	Env map[string]string `json:"env,omitempty" toml:"env,omitempty"`
	// Network says what the sandbox may reach. The default is nothing.
	Network Network `json:"network,omitzero" toml:"network,omitempty"`
	// Secret holds the sources of the secrets that rules name, where a host variable
	// of the same name is not the source.
	Secret map[string]Secret `json:"secret,omitempty" toml:"secret,omitempty"`
	// Operation names those of the operator's declared operations that the sandbox may call.
	Operation []string `json:"operation,omitempty" toml:"operation,omitempty"`
	// Subject is on whose behalf the sandbox acts, such as a user's id. The sandbox cannot change it.
	Subject string `json:"subject,omitempty" toml:"subject,omitempty"`
	// Grant bounds the lifetime and the uses of secrets and operations, by name.
	Grant map[string]Grant `json:"grant,omitempty" toml:"grant,omitempty"`
	// Limits bounds what the sandbox consumes.
	Limits Limits `json:"limits,omitzero" toml:"limits,omitempty"`
	// BestEffort accepts a weaker enforcer for a named limit whose best one is
	// missing on the host. It never weakens the wall.
	BestEffort bool `json:"best-effort,omitempty" toml:"best-effort,omitempty"`
}

// A Tier is a kind of wall.
type Tier string

// The tiers.
const (
	Process   Tier = "process"
	Container Tier = "container"
	GVisor    Tier = "gvisor"
	MicroVM   Tier = "microvm"
	WASM      Tier = "wasm"
	Pod       Tier = "pod"
)

// A User is an account inside a sandbox.
type User string

// The accounts.
const (
	Unprivileged User = "user"
	Root         User = "root"
)

// An Input is a host file or folder that the sandbox may read. Its text form
// is SRC or SRC:DEST.
type Input struct {
	// Source is the path on the host.
	Source string
	// Dest is the path inside, absolute or relative to [Workspace]. The default
	// is the base name of Source.
	Dest string
}
