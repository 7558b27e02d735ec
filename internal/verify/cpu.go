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
	if s.found(0) == os.ErrDeadlineExceeded.Error() && s.receipt.Outcome == receipt.Exited && s.receipt.Usage.CPUSeconds < cpu.Seconds() {
		return tooBusy()
	}
	return nil
}

func cpuRate(t *trial) error {
	s, err := t.run([]string{"--cpus", "0.1"}, must("processors"), must("spin", "160"))
	return cmp.Or(err, unless(s.found(0) == "1", "the workload sees %s processors", s.found(0)), s.slowedToATenth())
}

// slowedToATenth judges a probe that has spun for 160 ms.
func (s *sandbox) slowedToATenth() error {
	if limit := s.receipt.Limits[contract.LimitCPUs]; limit.BestEffort != "" {
		return skip("only %s limits it, to whole processors: %s", limit.Enforcer, limit.BestEffort)
	}
	slow := s.took > 1200*time.Millisecond
	if slow && s.receipt.Usage.ThrottledSeconds == 0 {
		return tooBusy()
	}
	return unless(slow, "0.16 s of CPU time at a tenth of one CPU took %v", s.took)
}
