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

// Inform implements [tier.Informed].
func (w *wall) Inform(now wire.Meters) {
	w.metering.Lock()
	defer w.metering.Unlock()
	now.PeakPids = 0 // a cgroup's would count the agent's threads
	w.inside = tier.Credible(&w.inside, &now, int64(w.plan.Limits.Memory+agentReserve), int64(w.plan.Limits.Pids))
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
