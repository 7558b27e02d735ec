//go:build linux

package verify

import (
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/receipt"
	"github.com/hotcell-sandbox/hotcell/internal/verify/probe"
)

func TestACPURateIsJudgedOnlyIfItCameIntoPlay(t *testing.T) {
	for name, test := range map[string]struct {
		took            time.Duration
		used, throttled float64
		want            Status
	}{
		"slowed by the limit":         {1600 * time.Millisecond, 0.17, 1.4, Held},
		"done early, by miscounting":  {900 * time.Millisecond, 0.11, 0.7, Held},
		"slowed mostly by others":     {4 * time.Second, 0.17, 0.1, Skipped},
		"slowed by others alone":      {6 * time.Second, 0.17, 0, Skipped},
		"not slowed":                  {200 * time.Millisecond, 0.17, 0, Broken},
		"slowed by a limit too loose": {800 * time.Millisecond, 0.17, 0.6, Broken},
	} {
		r := receipt.Receipt{Usage: receipt.Usage{ElapsedSeconds: test.took.Seconds(), CPUSeconds: test.used, ThrottledSeconds: test.throttled}}
		if got := conclude(check{}, "", slowedToATenth(test.took, &r)); got.Status != test.want {
			t.Errorf("%s: %+v, want %s", name, got, test.want)
		}
	}
}

func TestOnlyAProbeThatGotLessThanItsCPUTimeIsExcused(t *testing.T) {
	gaveUp := os.ErrDeadlineExceeded.Error()
	for name, test := range map[string]struct {
		found   string
		outcome receipt.Outcome
		used    float64
		excused bool
	}{
		"gave up short of the limit":      {gaveUp, receipt.Exited, 0.5, true},
		"gave up, and then crossed it":    {gaveUp, receipt.CPUTime, 1.2, true},
		"gave up past the limit":          {gaveUp, receipt.Exited, 1.6, false},
		"finished, with a meter at fault": {"", receipt.Exited, 0, false},
		"hotcell failed":                  {gaveUp, receipt.Failed, 0.5, false},
	} {
		s := &sandbox{cmd: new(exec.Cmd), results: []probe.Result{{}, {Text: test.found}}}
		s.receipt.Outcome, s.receipt.Usage.CPUSeconds = test.outcome, test.used
		if err := s.gaveUpBefore(time.Second); (err != nil) != test.excused {
			t.Errorf("%s: %v", name, err)
		}
	}
}
