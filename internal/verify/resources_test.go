//go:build linux

package verify

import (
	"errors"
	"testing"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
	"github.com/hotcell-sandbox/hotcell/internal/verify/probe"
)

func TestOnlyStarvationUnderASharedLimitEarnsAnotherTry(t *testing.T) {
	const noThread, noProcess = "fatal error: newosproc\n", "create the process: resource temporarily unavailable"
	for name, test := range map[string]struct {
		tier                      contract.Tier
		bestEffort, stderr, found string
		failures, tries           int
	}{
		"no thread, twice":    {contract.Process, "no cgroup", noThread, "", 2, 3},
		"no process, once":    {contract.Process, "no cgroup", "", noProcess, 1, 2},
		"no thread, ever":     {contract.Process, "no cgroup", noThread, "", 100, 5},
		"an overrun":          {contract.Process, "no cgroup", "", "192", 1, 1},
		"under a cgroup":      {contract.Process, "", noThread, "", 1, 1},
		"in a user namespace": {contract.Container, "no cgroup", noThread, "", 1, 1},
	} {
		last := &sandbox{results: []probe.Result{{Text: test.found}}}
		last.receipt.Limits = map[contract.Limit]receipt.Limit{contract.LimitPids: {BestEffort: test.bestEffort}}
		last.stderr.WriteString(test.stderr)
		tries := 0
		err := despiteNeighbours(func(*trial) error {
			if tries++; tries <= test.failures {
				return errors.New("broken")
			}
			return nil
		})(&trial{tier: test.tier, last: last})
		if tries != test.tries || (err == nil) != (tries > test.failures) {
			t.Errorf("%s: %v after %d tries, want %d tries", name, err, tries, test.tries)
		}
	}
}

func TestLastWordsNameTheCause(t *testing.T) {
	for stderr, want := range map[string]string{
		"": "",
		"hotcell: best effort: pids\nhotcell: no such image\n":                            "no such image",
		"runtime: no thread\nfatal error: newosproc\n\ngoroutine 1:\n\tasm.s:1771 +0x1\n": "fatal error: newosproc",
	} {
		var s sandbox
		s.stderr.WriteString(stderr)
		if got := s.lastWords(); got != want {
			t.Errorf("%q gives %q, want %q", stderr, got, want)
		}
	}
}
