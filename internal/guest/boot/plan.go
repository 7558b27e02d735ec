//go:build linux

// Package boot is the first process of a microVM. It builds the sandbox's root, starts the agent
// there and waits. A snapshot is taken then, so whatever differs between sandboxes comes in a [Wake].
//
// All of it runs inside the wall, and no promise of the host's depends on it. Any program that
// imports this package becomes that process when a kernel executes it beside [PlanPath].
package boot

import (
	"io/fs"

	"github.com/hotcell-sandbox/hotcell/internal/guest/agent"
)

// Paths in the initramfs.
const (
	InitPath = "/init"
	PlanPath = "/hotcell-plan.json"
)

// Paths in a sandbox.
const (
	// AgentPath is hotcell's binary, as on the other tiers.
	AgentPath = "/run/hotcell/agent"
	// SharedMemory is the one place that shows the scratch itself.
	SharedMemory   = "/dev/shm"
	WorkloadCgroup = cgroups + "/workload"
	cgroups        = "/sys/fs/cgroup"
)

// MostFiles is the kernel's own ceiling on one process's descriptors.
const MostFiles = 1 << 20

// VsockPort is where a guest with no serial port listens.
const VsockPort = 1024

// LentSize is that of every disk of what is lent, since a snapshot fixes it. Most is a hole, and none
// is mounted before the wake. The odd sector tells it from an image's disk.
const LentSize = 64<<30 + 512

// A Plan is all that is in a snapshot.
type Plan struct {
	// Modules are files of the initramfs, each after those that it needs.
	Modules []string
	Vsock   bool
	Entries []Entry
	// Owner is the account's user and group.
	Owner [2]int
	// Memory and Pids bound the workload. If it is Lasting, it loses one process and not all
	// when memory runs out.
	Memory, Pids int64
	Lasting      bool
	Disk, Inodes int64
	// Sockets capture the workload's traffic.
	Sockets []agent.Socket
	// The agent runs as AgentID, under Filter. Its descriptors are filled in here.
	Agent   agent.Config
	AgentID int
	Filter  []byte
}

// An Entry is one thing to put in the root. Its path has no links in it.
type Entry struct {
	Path []byte
	// Mode is that of a folder, file or link.
	Mode fs.FileMode
	// Owned gives it to the account, and not to root.
	Owned bool `json:",omitempty"`
	// Content is a file's, or a link's target.
	Content []byte `json:",omitempty"`
	// Lent, if set, is the name on the disk of what is lent that is mounted here, read-only.
	Lent string `json:",omitempty"`
}

// A Request is answered by a [wire.Reply]. One with no wake only asks whether the guest has booted.
type Request struct {
	Wake *Wake `json:",omitempty"`
}

// maxRequest has room for the largest bundle of authorities, and for thousands of inputs.
const maxRequest = 16 << 20

// A Wake makes a guest one sandbox. After the reply, the channel is the agent's.
type Wake struct {
	// Seed and Time, in nanoseconds since 1970, replace what a snapshot holds.
	Seed []byte
	Time int64
	// Workspace, if set, is a folder that is lent, and is mounted writable.
	Workspace *Entry  `json:",omitempty"`
	Entries   []Entry `json:",omitempty"`
}
