//go:build linux

package pod

import (
	"sync"
	"sync/atomic"

	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
	"github.com/hotcell-sandbox/hotcell/internal/tier"
)

// meters are the agent's word, but for killed, which is the node's.
type meters struct {
	metering sync.Mutex
	inside   wire.Meters
	// killed is set if the whole container was, for want of memory.
	killed atomic.Bool
}

// Inform implements [tier.Informed]. No figure can be beyond what the pod has, and no count falls.
func (w *wall) Inform(now wire.Meters) {
	w.metering.Lock()
	defer w.metering.Unlock()
	between := func(n, least, most int64) int64 { return min(max(n, least), most) }
	const plenty = 1 << 53
	was, limits := w.inside, &w.plan.Limits
	memory, pids := int64(limits.Memory+agentReserve), int64(limits.Pids)
	w.inside = wire.Meters{
		Memory: between(now.Memory, 0, memory), Cache: between(now.Cache, 0, memory), PeakMemory: between(max(now.PeakMemory, now.Memory), was.PeakMemory, memory),
		Pids: between(now.Pids, 0, pids), PeakPids: between(now.Pids, was.PeakPids, pids),
		OOMKills: between(now.OOMKills, was.OOMKills, plenty), IOBytes: between(now.IOBytes, was.IOBytes, plenty), CPUTime: max(now.CPUTime, was.CPUTime),
		Disk: between(now.Disk, 0, plenty), Inodes: between(now.Inodes, 0, plenty), OutOfDisk: now.OutOfDisk,
	}
}

func (w *wall) Usage() tier.Usage {
	w.metering.Lock()
	defer w.metering.Unlock()
	m, killed := &w.inside, w.killed.Load()
	return tier.Usage{
		Memory: m.PeakMemory, OutOfMemory: killed || m.OOMKills > 0, KilledWhole: killed, Pids: m.PeakPids, ForkRefused: m.PeakPids == int64(w.plan.Limits.Pids),
		CPUTime: m.CPUTime, IOBytes: m.IOBytes, Disk: m.Disk, Inodes: m.Inodes, OutOfDisk: m.OutOfDisk,
	}
}

// Now never shows a sandbox with no process, since the host would then stop asking.
func (w *wall) Now() tier.Reading {
	w.metering.Lock()
	defer w.metering.Unlock()
	m := &w.inside
	return tier.Reading{Memory: m.Memory, Cache: m.Cache, Pids: max(m.Pids, 1), OOMKills: m.OOMKills, CPUTime: m.CPUTime}
}
