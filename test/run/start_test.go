//go:build linux

package run_test

import (
	"bytes"
	"os"
	"regexp"
	"strconv"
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

// A run initializes the whole program once, and again as far as the agent. What that allocates
// follows its time closely, and is the same on a busy machine. Before a budget is raised, see
// whether the work can wait for its first use, and time the start with ./bench.
func TestInitializersKeepToABudget(t *testing.T) {
	harness.SameOnEveryKernel(t)
	c := harness.New(t)
	c.Env = []string{"GODEBUG=inittrace=1"}
	whole := c.Start(c.Command("--version"))().Stderr
	agent, _, _ := strings.Cut(whole, "/internal/guest/agent @")
	for _, part := range []struct {
		name, trace string
		mostKiB     int
	}{{"the program", whole, 760}, {"the agent", agent, 160}} {
		var allocated int
		for _, found := range regexp.MustCompile(`(\d+) bytes`).FindAllStringSubmatch(part.trace, -1) {
			n, _ := strconv.Atoi(found[1])
			allocated += n
		}
		if allocated == 0 || allocated>>10 > part.mostKiB {
			t.Errorf("the initializers of %s allocate %d KiB, and its budget is %d:\n%s", part.name, allocated>>10, part.mostKiB, part.trace)
		}
	}
}

// One call of a method by a name that is not a constant, as in text/template, makes the linker keep
// every exported method and all that those need.
func TestTheLinkerDropsUnusedMethods(t *testing.T) {
	harness.SameOnEveryKernel(t)
	binary, err := os.ReadFile(harness.Binary)
	if err != nil {
		t.Fatal(err)
	}
	for method, want := range map[string]bool{"ExecuteC": true, "DebugFlags": false} {
		if bytes.Contains(binary, []byte("cobra.(*Command)."+method)) != want {
			t.Errorf("is cobra's %s linked? want %v; `go build -ldflags=-dumpdep` marks a cause with <ReflectMethod>", method, want)
		}
	}
}
