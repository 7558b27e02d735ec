//go:build linux

package supervisor

import (
	"errors"
	"math"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
)

// A session's meters are read only while it has a process: for the record every
// samplePeriod, and for a limit that rests on them as often as watchPeriod.
const (
	samplePeriod = 5 * time.Second
	watchPeriod  = 100 * time.Millisecond
	mostSamples  = 720
)

// A Sample is what a session was using at one time.
type Sample struct {
	Time time.Time
	// CPU is the share of its processors, from 0 to 1, since the sample before.
	CPU                 float64
	Memory, Cache, Disk int64

	cpuTime time.Duration
}

// A watch is the state of a session's meters.
type watch struct {
	// watching is guarded by the session's mu.
	watching bool
	// launched counts the processes started, and shed those killed from here.
	launched, shed atomic.Int64

	// metering is held to use the sandbox's meters, and the samples.
	metering sync.Mutex
	samples  []Sample
	sampled  time.Time
}

// Processors returns how many a workload can use under the given limits.
func Processors(limits contract.Limits) int {
	if cpus := int(math.Ceil(float64(limits.CPUs))); cpus > 0 {
		return min(cpus, runtime.NumCPU())
	}
	return runtime.NumCPU()
}

func (s *Session) watched(limit contract.Limit) bool {
	return s.b.wall.Facts().Enforcers[limit].Missing != nil
}

// memoryKills counts the processes that have been killed for want of memory.
func (s *Session) memoryKills() int64 {
	if s.launched.Load() == 0 || s.watched(contract.LimitMemory) {
		return s.shed.Load()
	}
	return s.b.wall.Now().OOMKills
}

// keepWatch reads the meters from now until the sandbox is idle again.
func (s *Session) keepWatch() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.launched.Add(1); s.watching {
		return
	}
	s.watching = true
	period := samplePeriod
	if s.limits.CPUTime > 0 || s.watched(contract.LimitMemory) || s.watched(contract.LimitDisk) {
		period = watchPeriod
	}
	go func() {
		for pause, idle := period, false; !idle; {
			select {
			case <-time.After(pause):
			case <-s.done:
				return
			}
			var outcome receipt.Outcome
			if outcome, pause, idle = s.check(); outcome != "" {
				s.End(outcome, "the sandbox reached its "+string(outcome)+" limit")
				return
			}
			pause = max(pause, period)
		}
	}()
}

// check enforces the limits that rest on the meters. It returns the outcome with which
// the sandbox must end, or else how soon to check again and whether there is no need.
func (s *Session) check() (outcome receipt.Outcome, pause time.Duration, idle bool) {
	s.metering.Lock()
	defer s.metering.Unlock()
	if errors.Is(s.State(), ErrGone) {
		return "", 0, true
	}
	meters, wall := &s.b.meters, s.b.wall
	// Decided first, so that the last reading comes after the last process.
	s.mu.Lock()
	launched, idle := s.launched.Load(), s.running == 0
	s.mu.Unlock()
	now := wall.Now()
	pause = meters.sampleHost(wall)
	switch {
	case meters.host.OutOfDisk:
		return receipt.Disk, 0, true
	case s.limits.CPUTime > 0 && meters.host.CPUTime >= time.Duration(s.limits.CPUTime):
		return receipt.CPUTime, 0, true
	case s.watched(contract.LimitMemory) && now.Memory > int64(s.limits.Memory):
		s.shed.Add(1)
		wall.Shed()
	}
	if time.Since(s.sampled) >= samplePeriod {
		s.sampled = time.Now()
		go s.sample() // it asks the agent, for which no limit may wait
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.watching = !idle || now.Pids > 0 || s.launched.Load() != launched
	return "", pause, !s.watching
}

// Samples returns the record of the last hour of work, oldest first, which ends with
// the present.
func (s *Session) Samples() []Sample {
	s.sample()
	s.metering.Lock()
	defer s.metering.Unlock()
	return slices.Clone(s.samples)
}

func (s *Session) sample() {
	inside, err := s.b.agent.Measure()
	s.metering.Lock()
	defer s.metering.Unlock()
	if err != nil || errors.Is(s.State(), ErrGone) {
		return
	}
	s.b.meters.noteInside(inside)
	if s.watched(contract.LimitDisk) {
		inside.Disk = s.b.wall.Usage().Disk
	}
	now, last := s.b.wall.Now(), Sample{Time: s.began}
	if n := len(s.samples); n > 1 && time.Since(s.samples[n-2].Time) < samplePeriod {
		s.samples = s.samples[:n-1] // or asking often would push the record out
	}
	if n := len(s.samples); n > 0 {
		last = s.samples[n-1]
	}
	share := float64(now.CPUTime-last.cpuTime) / float64(time.Since(last.Time)) / float64(Processors(s.limits))
	s.samples = append(s.samples[max(0, len(s.samples)+1-mostSamples):], Sample{
		Time: time.Now(), CPU: min(max(share, 0), 1), Memory: now.Memory, Cache: now.Cache,
		Disk: min(max(inside.Disk, 0), int64(s.limits.Disk)), cpuTime: now.CPUTime,
	})
}
