//go:build linux

package monitor

import (
	"time"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/linux/proctree"
	"github.com/hotcell-sandbox/hotcell/internal/tier"
)

// planStandIns chooses what does the work of the cgroups that a host lacks. None needs the guest's help.
func (j *Jail) planStandIns(limits *contract.Limits) {
	facts := j.Facts()
	if facts.Enforcers[contract.LimitMemory].Missing != nil {
		j.watchedMemory = int64(limits.Memory)
	}
	if facts.Freezer.Missing != nil {
		facts.Freezer = tier.Enforcer{Name: "SIGSTOP to the monitor"}
	}
}

// watchMemory kills a monitor that has grown too large, as its cgroup would.
func (j *Jail) watchMemory(pid int, ended <-chan struct{}) {
	for {
		select {
		case <-ended:
			return
		case <-time.After(250 * time.Millisecond):
		}
		var held int64
		processes, _ := proctree.Tree(pid) // it may have ended
		for _, p := range processes {
			private, shared := p.Memory()
			held += private + shared + p.PageTables()
		}
		if held > j.watchedMemory {
			j.overgrown.Store(true)
			j.Kill()
		}
	}
}

// Usage is that of [tier.Wall], for the monitor as a whole.
func (j *Jail) Usage() tier.Usage {
	u := j.Child.Usage()
	u.OutOfMemory = u.OutOfMemory || j.overgrown.Load()
	return u
}
