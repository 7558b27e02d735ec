//go:build linux

package run_test

import (
	"strings"
	"testing"

	"github.com/hotcell-sandbox/hotcell/test/harness"
)

// Each sandbox pays, in time and in memory, for all that Go initializes before the agent.
// The trace lists only packages that have an initializer.
func TestTheAgentIsEnteredEarly(t *testing.T) {
	harness.SameOnEveryKernel(t)
	c := harness.New(t)
	c.Env = []string{"GODEBUG=inittrace=1"}
	trace := c.Start(c.Command("--version"))().Stderr
	for _, early := range []string{"agent", "boot", "sudo", "files/helper"} {
		before, _, found := strings.Cut(trace, "/internal/guest/"+early+" @")
		for _, late := range []string{"path/filepath", "net", "crypto/tls", "google.golang.org/protobuf/internal/impl"} {
			if !found || strings.Contains(before, "init "+late+" @") || !strings.Contains(trace, "init "+late+" @") {
				t.Errorf("%s is not initialized before %s", early, late)
			}
		}
	}
}
