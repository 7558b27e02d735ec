//go:build linux

package gvisor

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hotcell-sandbox/hotcell/contract"
)

// When the host's kernel kills one of gVisor's processes, the whole sandbox ends, and its results
// are lost. So the host's own limit is memoryReserve higher, for gVisor itself and for what a
// workload can take between two looks. At the contract's limit, a watch has one process killed.
const memoryReserve = 320 << 20

// footprint is about what gVisor and the agent take before any workload runs.
const footprint = 60 << 20

// threadsEach bounds the host's threads for one process inside: a few, and one for each processor.
func threadsEach() int64 { return 8 + int64(runtime.NumCPU()) }

// hostLimits returns those of gVisor as a whole. It dies if it is refused a thread, so the limit
// on those only backs up the one that it keeps itself.
func hostLimits(limits contract.Limits) contract.Limits {
	const own, mostPids = 256, 4 << 20
	limits.Memory += memoryReserve
	limits.Pids = min(limits.Pids*contract.Count(threadsEach())+own, mostPids)
	return limits
}

// The watch looks again before a workload that takes fastest bytes a second could pass the limit.
const (
	fastest                   = 4 << 30
	shortestRest, longestRest = 10 * time.Millisecond, 2 * time.Second
	// killRest lets a process die, and gVisor begin to give its memory back.
	killRest, longestKillRest = 250 * time.Millisecond, 4 * time.Second
)

// A watch stands in for the kernel's killer of processes.
type watch struct {
	limit int64
	// kill asks for the end of the largest process. killAll, if set, stands in for the cgroup.
	kill, killAll func()
	// peak is the most that was seen in use, and kills counts the requests.
	peak, kills atomic.Int64
	// killedAll is set by a call of killAll, and settled while there is no process to kill, or none runs.
	killedAll, settled atomic.Bool

	mu sync.Mutex
	// timer is set while the sandbox lives.
	timer *time.Timer
	meter func() int64
	// idle is what the meter showed before any workload ran. The others are over that.
	idle, last, atKill int64
	killed             time.Time
	// patience is the wait for the next kill while nothing grows.
	patience time.Duration
}

// start takes what is in use, up to mostIdle, for gVisor's own.
func (m *watch) start(meter func() int64, mostIdle int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.meter, m.idle = meter, min(meter(), mostIdle)
	m.timer = time.AfterFunc(shortestRest, func() { m.look() })
}

func (m *watch) stop() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.timer != nil {
		m.timer.Stop()
		m.timer = nil
	}
}

// look returns what the workload is using, and acts if that is too much.
func (m *watch) look() int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.timer == nil {
		return 0
	}
	used := max(m.meter()-m.idle, 0)
	m.peak.Store(max(m.peak.Load(), used))
	rest := time.Duration(float64(m.limit-used) / fastest * float64(time.Second))
	switch {
	case used <= m.limit:
		m.atKill = 0
	case m.killAll != nil && m.idle+used > m.limit+memoryReserve:
		m.killedAll.Store(true)
		m.killAll()
	case used >= m.last && !m.settled.Load():
		m.shed(used)
	}
	m.last = used
	m.timer.Reset(min(max(rest, shortestRest), longestRest))
	return used
}

// shed kills less often while that changes nothing, as when the memory is gVisor's own.
func (m *watch) shed(used int64) {
	const noise = 1 << 20
	if used > m.atKill+noise || used < m.atKill-noise {
		m.atKill, m.patience = used, killRest
	}
	if time.Since(m.killed) > m.patience {
		m.killed, m.patience = time.Now(), min(2*m.patience, longestKillRest)
		m.kills.Add(1)
		m.kill()
	}
}
