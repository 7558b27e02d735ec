package fleet

import (
	"runtime"
	"time"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/admission"
	"github.com/hotcell-sandbox/hotcell/internal/tier"
)

// Config is the operator's word. One that is in force never changes.
type Config struct {
	Offer Offer
	// Tier is the wall of a sandbox whose template and caller name none.
	Tier contract.Tier
	// BestEffort accepts a weaker enforcer for every limit.
	BestEffort bool
	// Pool is the most unused sandboxes to keep of one tenant and shape.
	Pool int

	Room      Room
	Policies  Policies
	Retention Retention
	// HashCommands keeps only the hashes of commands. SyncLog has each wait for the disk.
	HashCommands, SyncLog bool
}

// Room says how much the host takes on.
type Room struct {
	// Tiers holds the traits of each that this hotcell has.
	Tiers map[contract.Tier]tier.Traits
	// Sandboxes bounds the sandboxes and runs that have processes of their own, and InAll those
	// together with the ones in the server's process. Each Bound says what that comes from.
	Sandboxes, InAll  int
	Bound, InAllBound string
	// Memory is the host's, and Disk that of the state directory, in bytes. Available returns
	// how much more memory there is just now.
	Memory, Disk int64
	Available    func() int64
	// The limits of all sandboxes may come to so many times the host's own. Zero is no bound.
	MemoryOvercommit, CPUOvercommit, DiskOvercommit float64
	// With less than FreeDisk nothing is admitted, and with less than FreeMemory all wait.
	FreeDisk, FreeMemory int64
	// Queue is how many may wait for room, and Wait for how long.
	Queue int
	Wait  time.Duration
}

// memoryGauge returns a function that says so if the host has less memory available than it
// must. It is not for concurrent use.
func (r *Room) memoryGauge() func() string {
	var read time.Time
	var low string
	return func() string {
		if r.FreeMemory > 0 && time.Since(read) > 100*time.Millisecond {
			if read, low = time.Now(), ""; r.Available() < r.FreeMemory {
				low = "the server is short of memory: try again later"
			}
		}
		return low
	}
}

// Fit returns how many idle sandboxes of one tier there is room for, and what bounds that.
func (r *Room) Fit(on contract.Tier) (sandboxes int, bound string) {
	switch traits := r.Tiers[on]; {
	case traits.InProcess:
		return r.InAll, r.InAllBound
	case traits.Footprint*int64(r.Sandboxes) > r.Memory:
		return int(r.Memory / traits.Footprint), "memory"
	default:
		return r.Sandboxes, r.Bound
	}
}

// Retention says how long things are kept. Zero is for ever, and for artifacts as long as
// their contract says.
type Retention struct{ Log, Receipts, Artifacts, Snapshots time.Duration }

// Config returns the one in force.
func (f *Fleet) Config() *Config { return f.config.Load() }

// Configure puts a config in force for all that is asked from now on. What is running keeps
// what it has.
func (f *Fleet) Configure(c *Config) {
	f.config.Store(c)
	if err := f.supervisor.State.HashCommands(c.HashCommands); err != nil {
		f.Logger.Error("cannot pass audit.commands on to `hotcell run`", "error", err)
	}
	f.queue.SetRules(admission.Rules{
		Host: admission.Amount{
			Sandboxes: int64(c.Room.InAll), Apart: int64(c.Room.Sandboxes), Walls: c.Room.Memory, Local: true,
			Memory:    int64(c.Room.MemoryOvercommit * float64(c.Room.Memory)),
			MilliCPUs: int64(c.Room.CPUOvercommit * 1000 * float64(runtime.NumCPU())), Disk: int64(c.Room.DiskOvercommit * float64(c.Room.Disk)),
		},
		Queue: c.Room.Queue, Wait: c.Room.Wait, Pressed: c.Room.memoryGauge(),
		Quota: func(tenant string) admission.Quota {
			quota := c.Policies.Of(tenant).Quota
			if f.Replica.Shares {
				quota.Rate = 0 // the database keeps the pace
			}
			return quota
		},
	})
	f.clearShelves(func(shape) bool { return true })
	select {
	case f.reconfigured <- struct{}{}:
	default:
	}
}
