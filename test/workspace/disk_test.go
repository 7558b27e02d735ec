//go:build linux

package workspace_test

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
	"github.com/hotcell-sandbox/hotcell/test/harness"
)

func TestScratchMayBeLargerThanMemory(t *testing.T) {
	harness.OnTier(t, harness.Mounted(), func(t *testing.T, c *harness.Caller) {
		flags := []string{"--memory", "48m", "--disk", "20g"}
		if c.UID != 0 {
			refused(t, c.Sh("echo ran", "--disk", "20g"), "cannot enforce the disk limit", "raise --memory to 40GiB", "--best-effort")
			flags = append(flags, "--best-effort")
		}
		r := c.Sh("head -c 60m /dev/zero >/tmp/a && head -c 60m /dev/zero >b && cat /tmp/a b | wc -c", flags...).Expect(t, 0, "125829120\n")
		harness.Equal(t, "the enforcer", r.Receipt.Limits[contract.LimitDisk].Enforcer, map[bool]string{true: "ext4", false: "a watcher"}[c.UID == 0])
		harness.Equal(t, "the MiB in use", (r.Receipt.Usage.DiskBytes+1<<19)>>20, 120)
		noScratchIsLeft(t, c)
	})
}

func TestScratchOnDiskIsBounded(t *testing.T) {
	harness.OnTier(t, harness.Mounted(), func(t *testing.T, c *harness.Caller) {
		onHost(t, c, "mkdir app")
		flags := []string{"--memory", "64m", "--disk", "40m", "--inodes", "1000", "--best-effort", "-w", "app"}
		for limit, script := range map[contract.Limit]string{
			// Each tries for no more than a few times its limit.
			contract.LimitDisk:   "echo a >.gitignore; head -c 30m /dev/zero >a; head -c 30m /dev/zero >/dev/shm/b; cat a /dev/shm/b | wc -c",
			contract.LimitInodes: "cd /tmp; seq 3000 | xargs touch 2>/dev/null; ls | wc -l",
		} {
			r := c.Sh(script, flags...)
			harness.Contains(t, r.Stderr, "the "+string(limit)+" limit")
			if c.UID != 0 {
				harness.Equal(t, "the outcome", r.Receipt.Outcome, receipt.Disk)
				continue
			}
			got, _ := strconv.Atoi(strings.TrimSpace(r.Stdout))
			if bounds := map[contract.Limit][2]int{contract.LimitDisk: {39 << 20, 41 << 20}, contract.LimitInodes: {1000, 1500}}[limit]; got < bounds[0] || got > bounds[1] {
				t.Errorf("the %s limit let through %d, want %v", limit, got, bounds)
			}
		}
		noScratchIsLeft(t, c)
	})
}

func TestScratchOnDiskOutlivesNoCrash(t *testing.T) {
	harness.OnTier(t, harness.Mounted(), func(t *testing.T, c *harness.Caller) {
		loops := func() (ours int) {
			backings, _ := filepath.Glob("/sys/block/loop*/loop/backing_file")
			for _, backing := range backings {
				if file, _ := os.ReadFile(backing); strings.HasPrefix(string(file), c.State) {
					ours++
				}
			}
			return ours
		}
		cmd, wait := started(t, c, "mkdir -m 700 /tmp/private; touch /tmp/private/file; echo ready; sleep 100", "--disk", "20g", "--best-effort", "--user", "root")
		harness.Equal(t, "whether it has a loop device", loops() == 1, c.UID == 0)
		harness.Must(t, cmd.Process.Kill())
		wait()
		// The kernel frees the device soon after.
		for range 100 {
			if c.Sh("sleep 0.05").Expect(t, 0, ""); loops() == 0 {
				break
			}
		}
		harness.Equal(t, "the loop devices left", loops(), 0)
		noScratchIsLeft(t, c)
	})
}
