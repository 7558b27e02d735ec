// Package tier says what the supervisor needs of a wall. A tier only builds the
// wall and yields a channel to the agent inside it. Commands, files and exports
// are written once, above the channel, and never ask which tier they are on.
package tier

import (
	"context"
	"io"
	"io/fs"
	"net/netip"
	"os"
	"time"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
	"github.com/hotcell-sandbox/hotcell/internal/image"
	"github.com/hotcell-sandbox/hotcell/internal/input"
	"github.com/hotcell-sandbox/hotcell/internal/interpreter/kernels"
	"github.com/hotcell-sandbox/hotcell/internal/linux/owners"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
	"github.com/hotcell-sandbox/hotcell/internal/workspace"
)

// A Tier builds one kind of wall.
type Tier interface {
	Name() contract.Tier
	Traits() Traits
	// Account describes a user of the sandbox with the given id.
	Account(id string, user contract.User) image.Account
	// Owners says how an image's layers must be kept on disk, for a sandbox in which
	// the caller's own files belong to uid. It fails if the tier runs no image.
	Owners(uid int) (owners.Scheme, error)
	// Prepare works out how this host would enforce a plan, or refuses it. It
	// makes nothing that would outlive the process. The wall must be destroyed.
	Prepare(*Plan) (Wall, error)
}

// A Tending tier has orphans that no record on this host knows of.
type Tending interface {
	Tier
	// Tend collects them from time to time, until ctx ends. self may be nil.
	Tend(ctx context.Context, self *Replica, failed func(error))
}

// A Replica is a server with a shared database, and so one that knows which others have died.
type Replica struct {
	// Cluster is the same for all that share the database.
	Cluster, ID string
	// Alive is true in any doubt.
	Alive func(id string) bool
	// Others returns the ids of most of those that live.
	Others func() []string
}

// MaxLife is how long a session may last, and a remote sandbox with no timeout.
const MaxLife = 30 * 24 * time.Hour

// Traits are true of a tier on any host, so they are known before it has a sandbox.
type Traits struct {
	// Network is set if a workload has a network of its own, which a gateway can serve.
	Network bool
	// Modules is set if a command is a WASI module. There is then no image, shell or terminal.
	Modules bool
	// ImageOnly is set if none of the host's own programs can run inside.
	ImageOnly bool
	// Untested, if set, is what hotcell's own tests have not run of it.
	Untested string
	// InProcess is set if a sandbox lives in hotcell's own memory, its scratch included. It
	// takes no process, id or namespace of the host.
	InProcess bool
	// Remote is set if a sandbox runs on another machine, which pulls its image. It takes none of
	// the host's memory, disk or processors, and can be dedicated.
	Remote bool
	// TrialImage, for a remote tier, is one that its machines can pull.
	TrialImage string
	// Footprint, if set, is the host's memory that a wall takes with no workload, in bytes. It is
	// for one so large that this bounds how many fit.
	Footprint int64
	// SavesFiles is set if a session's can be saved, and SavesMemory if its walls are [Saving].
	SavesFiles, SavesMemory bool
	// Volumes is set if it can mount them.
	Volumes bool
	// Kernels, if set, returns the only languages that run cells.
	Kernels func() map[kernels.Language]Kernel
}

// Languages sorts those of Kernels into the ones that run, Python first, and why each of the
// rest does not.
func (t Traits) Languages() (ready, missing []string) {
	if t.Kernels == nil {
		return nil, nil
	}
	all := t.Kernels()
	for _, name := range [...]kernels.Language{kernels.Python, kernels.JavaScript, kernels.TypeScript, kernels.Bash} {
		if kernel, known := all[name]; known && kernel.Missing == nil {
			ready = append(ready, string(name))
		} else if known {
			missing = append(missing, kernel.Missing.Error())
		}
	}
	return ready, missing
}

// A Kernel is a tier's own way to run a language's cells.
type Kernel struct {
	// Argv starts it, in place of the usual command.
	Argv []string
	// Missing, if set, is why it cannot start, with the fix.
	Missing error
}

// A Plan is what is fixed when a sandbox is provisioned. The command and its
// environment bind later, at the start.
type Plan struct {
	// Context ends if the caller gives up on a wall that is slow to build.
	Context context.Context
	// ID is unique, and safe in a file name.
	ID string
	// Tenant is set on a server. A wall shares the processors among tenants before sandboxes.
	Tenant string
	// Replica is set on a server with a shared database.
	Replica *Replica
	// Folder is a path on the host's disk that a wall may make, and must then remove.
	Folder string
	// Cache, if set, is a folder of the tenant's own, for what a wall derives from an image that is private.
	Cache string
	// Limits has every default filled in.
	Limits contract.Limits
	Image  *image.Layout
	Inputs []*input.Input
	// Workspace, if set, is what the working directory starts as. It never changes.
	Workspace *workspace.Folder
	Volumes   []Volume
	// Restore, if set, is what a session starts from.
	Restore *Restore
	// Connections asks that the workload's TCP connections be handed to the agent,
	// for the gateway. Of those to loopback, only the ones to Loopback are.
	Connections bool
	Loopback    []netip.AddrPort
	// Targets are those of the contract's rules, for a wall that cannot capture every connection.
	Targets []contract.Target
	// Dedicated asks a remote tier for a machine that no other sandbox shares.
	Dedicated bool
	// Broker is set if the workload has operations. It is for a tier with no network to capture.
	Broker Broker
	// Session is set for a sandbox that runs many commands. It can be frozen, has sudo if
	// it has a root, and loses one process and not all when memory runs out.
	Session bool
	// Parent, if set, is a socket for the sandbox's one command, which forks itself into the
	// sandboxes that are built Beneath this one. Both are for a tier that is Forking.
	Parent  *os.File
	Beneath Parent
}

// A Broker makes a sandbox's calls.
type Broker interface {
	// Serve answers a connection's HTTP request, and closes it.
	Serve(conn io.ReadWriteCloser)
	// Call returns the reply's JSON, or nil once ctx has ended.
	Call(ctx context.Context, name, key string, arguments []byte) []byte
}

// Own returns the paths of the files that each sandbox is given anew.
func (p *Plan) Own() (paths []string) {
	for _, e := range p.Image.Entries {
		if e.Unique {
			paths = append(paths, e.Path)
		}
	}
	return paths
}

// Unavailable means that a tier cannot work on this host, whatever the contract.
type Unavailable struct {
	Cause error
	Fix   string
}

func (e *Unavailable) Error() string { return e.Cause.Error() + ": " + e.Fix }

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

// A Reading is what a workload is using at one moment.
type Reading struct {
	// Memory leaves out Cache, which is the pages of files on disk.
	Memory, Cache, Pids int64
	// OOMKills counts the processes that the kernel has killed for want of memory.
	OOMKills int64
	CPUTime  time.Duration
}

// Usage is what the host's meters show.
type Usage struct {
	// Memory and Pids are peaks, or the current values where no peak is kept.
	Memory, Pids int64
	// OutOfMemory means that the workload needed more than it could have, and
	// Starved that it was not its own limit that ran out.
	OutOfMemory, Starved bool
	// KilledWhole means that the kill for want of memory took the agent too.
	KilledWhole bool
	ForkRefused bool
	CPUTime     time.Duration
	Throttled   time.Duration
	IOBytes     int64
	// Disk and Inodes are set where scratch is a watched folder. OutOfDisk then
	// means that it has grown past either limit.
	Disk, Inodes int64
	OutOfDisk    bool
}
