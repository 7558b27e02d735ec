//go:build linux

package inside

import (
	"math"
	"os"
	"sync"
	"time"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/guest/agent"
	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
	"github.com/hotcell-sandbox/hotcell/internal/linux/proctree"
	"github.com/hotcell-sandbox/hotcell/internal/linux/scratch"
	"github.com/hotcell-sandbox/hotcell/internal/tier"
	"github.com/hotcell-sandbox/hotcell/internal/tier/local"
)

// cgroupDir is the container's own, where its node has cgroup v2.
const cgroupDir = "/sys/fs/cgroup"

// meters reads what the host would, if it could see the node.
type meters struct {
	mu      sync.Mutex
	watcher local.Watcher
	// boot is the CPU time that was used before any workload ran.
	boot time.Duration
}

func newMeters(limits *contract.Limits) *meters {
	m := &meters{watcher: local.Watcher{Dir: ScratchDir, Limits: limits, Idle: scratch.Measure(ScratchDir, math.MaxInt64)}}
	m.boot = m.read().CPUTime
	return m
}

func (m *meters) read() *wire.Meters {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := agent.CgroupMeters(cgroupDir)
	// The cgroup counts the agent's threads too, and some runtimes show none.
	all, _ := proctree.Tree(os.Getpid()) // with none, the meters show zero
	var cpu time.Duration
	now.Pids, now.PeakPids = 0, 0
	for _, p := range all {
		if cpu += p.CPUTime; p.Pid != os.Getpid() {
			now.Pids += p.Threads
		}
	}
	var stored tier.Usage
	m.watcher.Fill(&stored, func() ([]proctree.Process, error) { return all, nil })
	now.CPUTime, now.Disk, now.Inodes, now.OutOfDisk = max(now.CPUTime, cpu)-m.boot, stored.Disk, stored.Inodes, stored.OutOfDisk
	return now
}

// settle takes a last measurement, and undoes the workload's chmods, which this agent cannot override.
func (m *meters) settle() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.watcher.Measure()
	scratch.Unlock(ScratchDir+contract.Workspace, scratch.MaxDepth)
}
