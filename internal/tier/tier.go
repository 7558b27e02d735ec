// Package tier says what the supervisor needs of a wall. A tier only builds the
// wall and yields a channel to the agent inside it. Commands, files and exports
// are written once, above the channel, and never ask which tier they are on.
package tier

import (
	"context"
	"time"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/image"
	"github.com/hotcell-sandbox/hotcell/internal/interpreter/kernels"
	"github.com/hotcell-sandbox/hotcell/internal/linux/owners"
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

// Unavailable means that a tier cannot work on this host, whatever the contract.
type Unavailable struct {
	Cause error
	Fix   string
}

func (e *Unavailable) Error() string { return e.Cause.Error() + ": " + e.Fix }
