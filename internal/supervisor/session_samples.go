package supervisor

import (
	"errors"
	"math"
	"runtime"
	"slices"
	"time"

	"github.com/hotcell-sandbox/hotcell/contract"
)

// A session that has a process is sampled every samplePeriod.
const (
	samplePeriod = 5 * time.Second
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

// Processors returns how many a workload can use under the given limits.
func Processors(limits contract.Limits) int {
	if cpus := int(math.Ceil(float64(limits.CPUs))); cpus > 0 {
		return min(cpus, runtime.NumCPU())
	}
	return runtime.NumCPU()
}

// Samples returns the record of the last hour of work, oldest first, which ends with
// the present unless the session is paused.
func (s *Session) Samples() []Sample {
	s.sample()
	s.metering.Lock()
	defer s.metering.Unlock()
	return slices.Clone(s.samples)
}

func (s *Session) sample() {
	// The agent's work for this would look like a workload that runs while it is paused.
	if s.State() != nil {
		return
	}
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
