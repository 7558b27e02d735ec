package tier

import (
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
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

// A Shedding wall watches its own memory, with or without a kernel's help.
type Shedding interface {
	Wall
	// Sheds counts the processes that it has had killed, as [Reading] does. It costs nothing.
	Sheds() int64
}

// An Informed wall has meters that only its agent can read.
type Informed interface {
	Wall
	// Inform gives it the latest. It may be called while another method runs.
	Inform(wire.Meters)
}

// Credible returns as much of an agent's word as can be true. No figure is beyond the memory and
// the pids that its sandbox has, and no count falls.
func Credible(was, now *wire.Meters, memory, pids int64) wire.Meters {
	within := func(n, least, most int64) int64 { return min(max(n, least), most) }
	const plenty = 1 << 53
	return wire.Meters{
		Memory: within(now.Memory, 0, memory), Cache: within(now.Cache, 0, memory), Pids: within(now.Pids, 0, pids),
		PeakMemory: within(max(now.PeakMemory, now.Memory), was.PeakMemory, memory), PeakPids: within(max(now.PeakPids, now.Pids), was.PeakPids, pids),
		OOMKills: within(now.OOMKills, was.OOMKills, plenty), ForksRefused: within(now.ForksRefused, was.ForksRefused, plenty),
		IOBytes: within(now.IOBytes, was.IOBytes, plenty), CPUTime: max(now.CPUTime, was.CPUTime),
		Disk: within(now.Disk, 0, plenty), Inodes: within(now.Inodes, 0, plenty), OutOfDisk: now.OutOfDisk,
	}
}
