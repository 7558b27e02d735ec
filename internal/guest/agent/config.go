//go:build linux

package agent

import (
	"encoding/json"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/internal/linux/proctree"
	"github.com/hotcell-sandbox/hotcell/internal/linux/spawn"
)

// Name is the argv[0] that makes a program the agent.
const Name = "hotcell-agent"

const configVariable = "HOTCELL_AGENT"

// RootCaps are the capabilities of root inside a sandbox: enough to install
// packages and to manage its own users' files and processes.
const RootCaps spawn.Caps = 1<<unix.CAP_CHOWN | 1<<unix.CAP_DAC_OVERRIDE | 1<<unix.CAP_FOWNER |
	1<<unix.CAP_FSETID | 1<<unix.CAP_SETUID | 1<<unix.CAP_SETGID | 1<<unix.CAP_KILL

// Config is how a tier wants each command confined, beyond what the agent's own
// process already passes on. It is fixed for the life of the sandbox.
type Config struct {
	// UID, GID and Groups are those of a command that is not root's.
	UID, GID int
	Groups   []int
	// OneID is set where the sandbox has a single id, which everything shares.
	OneID bool
	// Caps are the agent's own capabilities. A command keeps at most [RootCaps].
	Caps spawn.Caps
	// Mark is how the agent knows the sandbox's processes where it has no pid
	// namespace, and so is not process 1.
	Mark proctree.Mark
	// Scratch, if set, is a filesystem that holds all that is writable.
	Scratch string
	// Changes, if set, is the inherited descriptor of the workspace's upper layer.
	Changes int
	// ImageChanges is the same for the image's, in a sandbox whose files can be saved.
	ImageChanges int `json:",omitempty"`

	// OpenFiles, Processes and FileSize are rlimits. Zero leaves one alone.
	OpenFiles, Processes, FileSize uint64
	// CPUs lists the processors that a command starts out with. Nil is all.
	CPUs []int
	// Tasks lists inherited descriptors of v1 cgroups' tasks files, to join.
	Tasks []int
	// Cgroup is the folder of a v2 cgroup to start in. With CAP_SYS_ADMIN, a
	// cgroup namespace is rooted there.
	Cgroup string
	// Ruleset, if set, is the inherited descriptor of a Landlock ruleset to enter.
	Ruleset int
	// Resolver and Captured are inherited descriptors: a UDP socket for DNS, and
	// listeners to which the workload's connections are redirected.
	Resolver int
	Captured []int
	// Parent, if set, is an inherited socket. A command gets it as descriptor 3, and holds
	// CAP_SYS_ADMIN alone, by which it enters the sandboxes beneath this one.
	Parent int
	// Forked, if set, lists the inherited ends of the stdio of a process that a parent
	// forks into the sandbox, and ForkedTree is its mark.
	Forked     []int
	ForkedTree proctree.Mark
	// Sudo lets any process of the workload start a command as root.
	Sudo bool
	// Filter is a seccomp filter to add to the agent's own.
	Filter []byte
	// Machine is set in a virtual machine. Stdin is then not the channel, but a socket that brings it.
	Machine bool `json:",omitempty"`
	// Setup, if set, gives the agent what it would otherwise inherit.
	Setup *Setup `json:",omitempty"`

	configurers []configurer
}

// Environ returns the whole environment to execute the agent with.
func (a *Config) Environ() []string {
	encoded, _ := json.Marshal(a) //nolint:errchkjson // Numbers and strings always encode.
	// One processor starts fastest, and keeps the agent's threads within its reserve.
	return []string{configVariable + "=" + string(encoded), "GOMAXPROCS=1"}
}
