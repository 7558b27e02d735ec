//go:build linux

package microvm

import (
	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
	"github.com/hotcell-sandbox/hotcell/internal/tier"
)

// The host meters the monitor's CPU time, and the limit on that rests on nothing else. The rest is
// the agent's word, and only informs.

// Inform implements [tier.Informed].
func (w *wall) Inform(now wire.Meters) {
	for {
		was := w.inside.Load()
		if w.inside.CompareAndSwap(was, new(tier.Credible(was, &now, w.memory, int64(w.plan.Limits.Pids)))) {
			return
		}
	}
}

func (w *wall) Usage() tier.Usage {
	host, inside := w.Jail.Usage(), w.inside.Load()
	return tier.Usage{
		CPUTime: max(host.CPUTime-w.boot, 0), Throttled: host.Throttled,
		OutOfMemory: host.OutOfMemory || inside.OOMKills > 0, KilledWhole: host.OutOfMemory, Starved: host.Starved,
		Memory: inside.PeakMemory, Pids: inside.PeakPids, ForkRefused: inside.ForksRefused > 0, IOBytes: inside.IOBytes,
	}
}

// Now never shows a sandbox with no process, since the host would then stop watching it.
func (w *wall) Now() tier.Reading {
	inside := w.inside.Load()
	return tier.Reading{
		CPUTime: max(w.Jail.Now().CPUTime-w.boot, 0),
		Memory:  inside.Memory, Cache: inside.Cache, Pids: max(inside.Pids, 1), OOMKills: inside.OOMKills,
	}
}

// Sheds implements [tier.Shedding].
func (w *wall) Sheds() int64 { return w.inside.Load().OOMKills }

// Shed has nothing to add to the guest's kernel.
func (*wall) Shed() {}
