//go:build linux && microvm

package microvm_test

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/hotcell-sandbox/hotcell"
	"github.com/hotcell-sandbox/hotcell/test/harness"
)

// proc returns a file about a process, with single spaces.
func proc(pid int, name string) string {
	text, _ := os.ReadFile(fmt.Sprint("/proc/", pid, "/", name))
	return strings.Join(strings.Fields(string(text)), " ")
}

func TestWithNoCgroup(t *testing.T) {
	isolated(t)
	harness.Each(t, func(t *testing.T, c *harness.Caller) {
		if c.UID == 0 {
			t.Skip("this needs a caller with no cgroup, and root has them")
		}
		equip(t, c)
		image := oddImage(t, c)
		harness.Contains(t, c.Sh("echo ran", "--image", image, "--memory", "128m").Expect(t, 125, "").Stderr, "memory", "--best-effort")

		harness.Equal(t, "the import", c.Do("image", "import", image, "odd").Code, 0)
		s := c.Serve("--template", "base=odd", "--pool", "0")
		client, b := create(t, s, s.Key)
		harness.Contains(t, s.Stderr(), "best effort", "a watcher for the monitor")
		monitor := processesOf(c)[0]
		harness.Contains(t, proc(monitor, "limits"), "Max processes 256 256")

		harness.Must(t, b.Pause(t.Context()))
		harness.Equal(t, "the monitors of a sandbox that is paused", len(processesOf(c)), 0)
		b, err := client.Connect(t.Context(), b.ID, 10*time.Minute)
		harness.Must(t, err)
		exit, err := b.Exec(t.Context(), hotcell.Command{Argv: []string{"/bin/sh", "-c", "exit 7"}})
		harness.Must(t, err)
		harness.Equal(t, "the exit code after a pause", exit.Code, 7)
		s.Stop()
		expectNothingLeft(t, c)
	})
}
