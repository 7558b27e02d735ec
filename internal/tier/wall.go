package tier

import (
	"io"
	"io/fs"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
	"github.com/hotcell-sandbox/hotcell/internal/workspace"
)

// A Wall is the boundary of one sandbox, used once.
type Wall interface {
	Facts() *Facts
	// Build puts every control in place and starts the agent, and no workload.
	Build() (channel io.ReadWriteCloser, err error)
	// Usage reads the host's meters. After Destroy it gives their last values.
	Usage() Usage
	// Now reads what the workload is using at this moment.
	Now() Reading
	// Shed kills the workload's largest process, where no kernel does when memory runs out.
	Shed()
	// Freeze stops or restarts a session's workload, unless its facts lack a freezer.
	Freeze(frozen bool) error
	// Hold stops all that is inside for good, with no help from the agent and the agent
	// included. It may be called while another method runs. Only Destroy may follow.
	Hold() Held
	// Unthrottle lifts the limits that would slow the workload's death.
	Unthrottle()
	// Settle readies a sandbox for its exports. It fails if the host can still see
	// a process of the workload.
	Settle() error
	// Destroy kills all that is inside, with no help from the agent, and returns
	// once the host shows it all gone. It is safe to repeat, and without Build.
	Destroy() error
	// LastWords returns what a destroyed sandbox's agent printed, if anything.
	LastWords() string
}

// A Parent is a wall beneath which others are built. They end if it does.
type Parent interface {
	Wall
	// Seal makes all its files read-only, for what is forked keeps some of them mapped.
	Seal() error
}

// Held is how the host can look into a sandbox that it has stopped.
type Held struct {
	// By names what stopped it.
	By string
	// Loose is set if a process may have arranged to go on.
	Loose bool
	Pids  []int
	// Root is the path on the host of what is / inside.
	Root string
	// Files stands in for Root where the host has no such path. It holds what the workload wrote.
	Files fs.FS
	// Disk stands in for both where that is on a guest's disk, which the host must never mount.
	Disk *Disk
}

// A Disk is a file of the host.
type Disk struct {
	Path string
	// Parts lists the offset and size of each that is not a hole.
	Parts [][2]int64
}

// Facts describe a wall. Build may add to its assumptions.
type Facts struct {
	// Workspace is the working directory inside.
	Workspace string
	// ImageDigest is set by the build of a remote wall, if its machine has named one.
	ImageDigest string
	// Copy is set if a workspace is a copy. For a view of a copy, only its folders are.
	Copy workspace.Copy
	// Areas is all that a snapshot of the files takes in.
	Areas wire.Areas
	// Env holds the variables that go with the wall's own paths.
	Env map[string]string
	// Enforcers has an entry for each limit that the wall bounds or meters. The
	// supervisor adds those that it enforces alone.
	Enforcers map[contract.Limit]Enforcer
	// Root is set if a command can run as root, and Ports if there is a loopback to dial.
	Root, Ports bool
	// Freezer is what pauses a session. If it is missing, the agent's signals must do.
	Freezer Enforcer
	// FreezesAgent is set if the freezer cannot stop the workload without the agent.
	FreezesAgent bool
	// OpenFiles, if set, is a ceiling that the host puts on that limit.
	OpenFiles contract.Count
	// Residue lists what Build makes that a crash would leave behind.
	Residue []Residue

	// Notice, if set, is said to whoever asked for the sandbox.
	Notice string

	Mounts      []receipt.Mount
	Trusted     []receipt.Component
	Assumptions []string
}

// An Enforcer is what holds a workload to a limit.
type Enforcer struct {
	// Name is empty if nothing can.
	Name string
	// Missing, if set, is why the best enforcer is not in use, and Fix its cure.
	Missing error
	Fix     string
}

// Residue is something on the host that belongs to a sandbox.
type Residue struct {
	Kind ResidueKind `json:"kind"`
	Path string      `json:"path"`
}

// A ResidueKind says how a [Residue] is removed.
type ResidueKind string

// The kinds of residue. They are stored, so they never change meaning.
const (
	Cgroup ResidueKind = "cgroup"
	File   ResidueKind = "file"
	Folder ResidueKind = "folder"
	// Processes are those marked with a run's id, which stands in for the path.
	Processes ResidueKind = "processes"
)
