//go:build linux

package verify

import (
	"errors"
	"testing"

	"github.com/hotcell-sandbox/hotcell/internal/verify/probe"
)

func TestOnlyStarvationEarnsAnotherTry(t *testing.T) {
	const noThread, noProcess = "fatal error: newosproc\n", "create the process: resource temporarily unavailable"
	for name, test := range map[string]struct {
		stderr, found   string
		failures, tries int
	}{
		"no thread, twice": {noThread, "", 2, 3},
		"no process, once": {"", noProcess, 1, 2},
		"no thread, ever":  {noThread, "", 100, 5},
		"an overrun":       {"", "192", 1, 1},
	} {
		last := &sandbox{results: []probe.Result{{Text: test.found}}}
		last.stderr.WriteString(test.stderr)
		tries := 0
		err := unlessStarved(func(*trial) error {
			if tries++; tries <= test.failures {
				return errors.New("broken")
			}
			return nil
		})(&trial{last: last})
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
