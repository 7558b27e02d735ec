//go:build linux

package gvisor

import (
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/linux/proctree"
)

// When the host's kernel kills one of gVisor's processes, the whole sandbox ends, and its results
// are lost. So the host's own limit is memoryReserve higher, for gVisor itself and for what a
// workload can take between two looks. At the contract's limit, a watch has one process killed.
const memoryReserve = 320 << 20

// hostLimits returns those of gVisor as a whole.
func hostLimits(limits contract.Limits) contract.Limits {
	// Each process inside has one on the host, with up to a thread for each processor. Each thread
	// inside may hold one of gVisor's in a system call.
	const own, mostPids = 256, 4 << 20
	limits.Memory += memoryReserve
	limits.Pids = min(limits.Pids*contract.Count(2+runtime.NumCPU())+own, mostPids)
	return limits
}

// The watch looks again before a workload that takes fastest bytes a second could pass the limit.
const (
	fastest                   = 4 << 30
	shortestRest, longestRest = 10 * time.Millisecond, 2 * time.Second
	// shedRest lets a process die, and gVisor begin to give its memory back.
	shedRest = 250 * time.Millisecond
)

// A watch stands in for the kernel's killer of processes.
type watch struct {
	wall  *wall
	limit int64
	// peak is the most that was seen in use, and sheds counts the requests to kill.
	peak, sheds atomic.Int64

	mu sync.Mutex
	// timer is set while the sandbox lives.
	timer *time.Timer
	last  int64
	shed  time.Time
}

func (m *watch) start() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.timer = time.AfterFunc(m.rest(), m.look)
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

func (m *watch) look() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.timer == nil {
		return
	}
	began, used := time.Now(), m.wall.Now().Memory
	if used > m.limit && used >= m.last && time.Since(m.shed) > shedRest {
		m.shed = began
		m.sheds.Add(1)
		m.wall.Nudge()
	}
	m.last = used
	m.peak.Store(max(m.peak.Load(), used))
	// Without a cgroup a look is costly.
	m.timer.Reset(max(m.rest(), 4*time.Since(began)))
}

// kernelMemory returns the size of the file from which gVisor gives out all memory, of which
// its processes may have only a part mapped.
func kernelMemory(runsc int) (bytes int64) {
	processes, _ := proctree.Tree(runsc) // with none, there is no such file
	for _, p := range processes {
		if p.Parent != runsc {
			continue
		}
		fds, _ := filepath.Glob("/proc/" + strconv.Itoa(p.Pid) + "/fd/*")
		for _, fd := range fds {
			var stat unix.Stat_t
			if name, _ := os.Readlink(fd); strings.HasPrefix(name, "/memfd:runsc-memory") && unix.Stat(fd, &stat) == nil {
				return stat.Blocks * 512
			}
		}
	}
	return 0
}
