package supervisor

import (
	"errors"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
	"github.com/hotcell-sandbox/hotcell/internal/tier"
)

// A limit that rests on the meters is checked every watchPeriod, or every idlePeriod while
// no process is to be seen.
const watchPeriod, idlePeriod = 100 * time.Millisecond, 2 * time.Second

// A watched scratch is costly to measure. It is measured every diskPeriod for diskAfter
// once the workload has used diskWork of CPU, and otherwise every diskRest.
const (
	diskPeriod, diskAfter = 500 * time.Millisecond, 3 * time.Second
	diskWork, diskRest    = 20 * time.Millisecond, 10 * time.Second
)

// mostSheds is how many checks in a row may find too much memory in use. Each kills a
// process, and the last the whole sandbox.
const mostSheds = 5

// A watch is the state of a session's meters.
type watch struct {
	// watching is guarded by the session's mu.
	watching bool
	// launched counts the processes started, and shed those killed from here.
	launched, shed atomic.Int64

	// metering is held to use the sandbox's meters, and all that follows.
	metering          sync.Mutex
	samples           []Sample
	sampled, measured time.Time
	// measuredAlive is set if there was a process at the last measurement.
	measuredAlive bool
	// worked is when the workload was last seen to, with the figures that showed it.
	worked         time.Time
	workedCPU      time.Duration
	workedLaunches int64
	shedInARow     int
	// pausedCPU is what had been used at pausedAt, when a pause was first seen.
	pausedCPU time.Duration
	pausedAt  time.Time
	pauseSeen <-chan struct{}
}

func (s *Session) watched(limit contract.Limit) bool {
	return s.b.wall.Facts().Enforcers[limit].Missing != nil
}

// needsWatch reports whether any limit rests on the meters.
func (s *Session) needsWatch() bool {
	return s.limits.CPUTime > 0 || s.watched(contract.LimitMemory) || s.watched(contract.LimitDisk) || s.watched(contract.LimitPids)
}

// memoryKills counts the processes that have been killed for want of memory.
func (s *Session) memoryKills() int64 {
	if wall, ok := s.b.wall.(tier.Shedding); ok {
		return wall.Sheds()
	} else if s.launched.Load() == 0 || s.watched(contract.LimitMemory) {
		return s.shed.Load()
	}
	return s.b.wall.Now().OOMKills
}

// killedForMemory reports whether that is how a process ended, given [Session.memoryKills] from before it.
func (s *Session) killedForMemory(end *End, before int64) bool {
	// A shell reports its child's death as a code.
	return (end.Signal == int(syscall.SIGKILL) || end.Code == receipt.ExitKilled) && s.memoryKills() > before
}

// whoseMemory says whether it was the sandbox's or the host's that has just run out.
func (s *Session) whoseMemory() string {
	s.metering.Lock()
	defer s.metering.Unlock()
	if s.b.wall.Usage().Starved {
		return s.b.hostRanOut()
	}
	return s.b.limitReached(contract.LimitMemory)
}

// keepWatch reads the meters from now until the sandbox is known to be idle again.
func (s *Session) keepWatch() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.launched.Add(1); s.watching {
		return
	}
	s.watching = true
	period := samplePeriod
	if s.needsWatch() {
		period = watchPeriod
	}
	go s.watchEvery(period)
}

func (s *Session) watchEvery(period time.Duration) {
	var idle time.Duration
	for pause, checked := period, int64(0); ; {
		select {
		case <-time.After(pause):
		case <-s.done:
			return
		}
		// Read first, so that the last check comes after the last process.
		launched, began := s.launched.Load(), time.Now()
		if idle > 0 && idle < idlePeriod && launched == checked {
			idle += pause
			continue
		}
		busy, outcome, reason := s.check(launched)
		if outcome != "" {
			s.End(outcome, reason)
			return
		} else if !busy && s.rest(launched) {
			return
		}
		if checked, idle, pause = launched, 0, max(period, min(10*time.Since(began), slowestTick)); !busy {
			idle = pause
		}
	}
}

// rest ends the watch, unless there is a process to watch. It takes a cgroup to know that
// there is none: one that keeps forking and exiting can slip through a look at /proc.
func (s *Session) rest(launched int64) bool {
	empty := !s.watched(contract.LimitPids) && s.b.wall.Now().Pids == 0
	s.mu.Lock()
	defer s.mu.Unlock()
	s.watching = (!empty || s.running > 0) && !s.dozing() || s.launched.Load() != launched
	return !s.watching
}

// check enforces the limits that rest on the meters. It reports whether there may be more
// to see soon, and the outcome with which the sandbox must end, if it must.
func (s *Session) check(launched int64) (busy bool, outcome receipt.Outcome, reason string) {
	s.metering.Lock()
	defer s.metering.Unlock()
	if errors.Is(s.State(), ErrGone) {
		return false, "", ""
	}
	now := s.b.wall.Now()
	if launched != s.workedLaunches || (now.CPUTime-s.workedCPU).Abs() >= diskWork {
		s.worked, s.workedCPU, s.workedLaunches = time.Now(), now.CPUTime, launched
	}
	fresh := time.Since(s.worked) < diskAfter
	// Also once after the last process, however little it did.
	if since := time.Since(s.measured); fresh && since >= diskPeriod || now.Pids > 0 && since >= diskRest || now.Pids == 0 && s.measuredAlive {
		s.measured, s.measuredAlive = time.Now(), now.Pids > 0
		s.b.meters.sampleHost(s.b.wall)
	}
	s.mu.Lock()
	awake := s.state == nil && !s.dozing()
	s.mu.Unlock()
	if busy = fresh || now.Pids > 0 && awake; busy && time.Since(s.sampled) >= samplePeriod {
		s.sampled = time.Now()
		go s.sample() // it asks the agent, for which no limit may wait
	}
	switch {
	case s.b.meters.host.OutOfDisk:
		return false, receipt.Disk, s.b.limitReached(contract.LimitDisk)
	case s.limits.CPUTime > 0 && now.CPUTime >= time.Duration(s.limits.CPUTime):
		return false, receipt.CPUTime, s.b.limitReached(contract.LimitCPUTime)
	case !s.holdMemory(now):
		return false, receipt.Memory, s.b.limitReached(contract.LimitMemory)
	// An rlimit counts by user, and root inside can be any. Its user and root each get one.
	case s.watched(contract.LimitPids) && now.Pids > 2*int64(s.limits.Pids)+MaxRunning:
		return false, receipt.Canceled, s.b.limitReached(contract.LimitPids)
	case s.runsWhilePaused(now):
		return false, receipt.Canceled, "the workload went on running while it was paused"
	}
	return busy, "", ""
}

// holdMemory stands in for the kernel where there is no cgroup, and reports whether that is enough.
func (s *Session) holdMemory(now tier.Reading) bool {
	if _, own := s.b.wall.(tier.Shedding); own || !s.watched(contract.LimitMemory) || now.Memory <= int64(s.limits.Memory) {
		s.shedInARow = 0
		return true
	}
	s.b.meters.host.OutOfMemory = true
	s.shed.Add(1)
	s.b.wall.Shed()
	s.shedInARow++
	return s.shedInARow < mostSheds
}

// runsWhilePaused catches a workload that has undone a pause by signals, as with a timer.
func (s *Session) runsWhilePaused(now tier.Reading) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !errors.Is(s.state, ErrPaused) || s.b.wall.Facts().Freezer.Missing == nil {
		return false
	} else if s.pauseSeen != s.resumed {
		s.pauseSeen, s.pausedCPU, s.pausedAt = s.resumed, now.CPUTime, time.Now()
	}
	// A kernel of the sandbox's own goes on ticking.
	return now.CPUTime-s.pausedCPU > time.Second+time.Since(s.pausedAt)/100
}
