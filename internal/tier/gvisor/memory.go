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

// hostLimits returns those of gVisor as a whole.
func hostLimits(limits contract.Limits) contract.Limits {
	// Each process inside has a few threads on the host, and up to one more for each processor.
	// gVisor dies if it is refused one, so this only backs up the limit that it keeps itself.
	const own, few, mostPids = 256, 8, 4 << 20
	limits.Memory += memoryReserve
	limits.Pids = min(limits.Pids*contract.Count(few+runtime.NumCPU())+own, mostPids)
	return limits
}

// The watch looks again before a workload that takes fastest bytes a second could pass the limit.
const (
	fastest                   = 4 << 30
	shortestRest, longestRest = 10 * time.Millisecond, 2 * time.Second
	// killRest lets a process die, and gVisor begin to give its memory back.
	killRest = 250 * time.Millisecond
)

// A watch stands in for the kernel's killer of processes.
type watch struct {
	limit int64
	// kill asks for the end of the largest process.
	kill func()
	// peak is the most that was seen in use, and kills counts the requests.
	peak, kills atomic.Int64

	mu sync.Mutex
	// timer is set while the sandbox lives.
	timer *time.Timer
	meter func() int64
	// idle is what the meter showed before any workload ran, and last is over that.
	idle, last int64
	killed     time.Time
}

func (m *watch) start(meter func() int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.meter, m.idle = meter, meter()
	m.timer = time.AfterFunc(m.rest(), func() { m.look() })
}

func (m *watch) stop() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.timer != nil {
		m.timer.Stop()
		m.timer = nil
	}
}

func (m *watch) rest() time.Duration {
	return min(max(time.Duration(float64(m.limit-m.last)/fastest*float64(time.Second)), shortestRest), longestRest)
}

// look returns what the workload is using, and acts if that is too much.
func (m *watch) look() int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.timer == nil {
		return 0
	}
	used := max(m.meter()-m.idle, 0)
	if used > m.limit && used >= m.last && time.Since(m.killed) > killRest {
		m.killed = time.Now()
		m.kills.Add(1)
		m.kill()
	}
	m.last = used
	m.peak.Store(max(m.peak.Load(), used))
	m.timer.Reset(m.rest())
	return used
}
