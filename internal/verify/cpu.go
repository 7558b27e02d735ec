//go:build linux

package verify

import (
	"cmp"
	"os"
	"time"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
)

// tooBusy is the verdict on a limit that never came into play: it has neither held nor broken.
func tooBusy() error {
	return skip("the host is too busy just now to offer the workload as much as its limit")
}

func cpuTime(t *trial) error {
	err := stopped(t, receipt.CPUTime, []string{"--cpu-time", "1s"}, may("spin", "5000"))
	return cmp.Or(t.last.gaveUpBefore(time.Second), err)
}

// gaveUpBefore returns [tooBusy] if a spinning probe ran out of patience before it had used so much CPU time.
func (s *sandbox) gaveUpBefore(cpu time.Duration) error {
	// Its exit and the teardown are counted too, and may take it past the limit.
	const ending = 500 * time.Millisecond
	ended := s.receipt.Outcome == receipt.Exited || s.receipt.Outcome == receipt.CPUTime
	if s.found(0) == os.ErrDeadlineExceeded.Error() && ended && s.receipt.Usage.CPUSeconds < (cpu+ending).Seconds() {
		return tooBusy()
	}
	return nil
}

func cpuRate(t *trial) error {
	s, err := t.run([]string{"--cpus", "0.1"}, must("processors"), must("spin", "160"))
	// Not the time of the whole run, in which a slow start could pass for a limit.
	took, _ := time.ParseDuration(s.found(1))
	return cmp.Or(err, unless(s.found(0) == "1", "the workload sees %s processors", s.found(0)), slowedToATenth(took, &s.receipt))
}

// slowedToATenth judges how long a probe took to use 160 ms of CPU time.
func slowedToATenth(took time.Duration, r *receipt.Receipt) error {
	if limit := r.Limits[contract.LimitCPUs]; limit.BestEffort != "" {
		return skip("only %s limits it, to whole processors: %s", limit.Enforcer, limit.BestEffort)
	}
	// The probe takes a neighbour's short turns for its own, and is then done early. The host's meter does not.
	slow := took > time.Second || r.Usage.CPUSeconds < 0.15*r.Usage.ElapsedSeconds
	// Unless the limit did most of the slowing, a looser one would have looked the same.
	if slow && r.Usage.ThrottledSeconds < took.Seconds()/2 {
		return tooBusy()
	}
	return unless(slow, "0.16 s of CPU time at a tenth of one CPU took %v", took)
}
