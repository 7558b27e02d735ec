package run_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/linux/cgroup"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
	"github.com/hotcell-sandbox/hotcell/test/harness"
)

// enclosure makes a v1 cgroup beneath the test's own, with a setting. It returns the
// script by which a shell enters it.
func enclosure(t *testing.T, c *harness.Caller, controller, setting string) (enter string) {
	t.Helper()
	if c.UID != 0 {
		t.Skip("it takes root to make the enclosing cgroup")
	}
	own := ""
	for line := range strings.Lines(read(t, "/proc/self/cgroup")) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if slices.Contains(strings.Split(fields[1], ","), controller) {
			own = filepath.Join("/sys/fs/cgroup", controller, fields[2])
		}
	}
	if own == "" {
		t.Skipf("missing: the %s controller on cgroup v1", controller)
	}
	dir, err := os.MkdirTemp(own, "enclosure-")
	if err != nil {
		t.Skip(err)
	}
	t.Cleanup(func() { harness.Must(t, cgroup.Remove(dir)) })
	host(t, dir, "chmod 755 .; "+setting)
	return fmt.Sprintf("echo $$ >'%s/cgroup.procs'", dir)
}

// Not in the VM, whose kernel may kill hotcell too while the first victim's memory is
// still being freed.
func TestMemoryOfAnEnclosingCgroupIsNotBlamedOnTheLimit(t *testing.T) {
	harness.EachTier(t, func(t *testing.T, c *harness.Caller) {
		enter := enclosure(t, c, "memory", "echo 128M >memory.limit_in_bytes; echo 0 >memory.swappiness")
		r := c.Start(after(enter, shell(c, "exec "+hold(256, 30), "--memory", "1g")))().Expect(t, 137, "")
		harness.Contains(t, r.Stderr, "a cgroup that hotcell is in", "before the limit of 1GiB")
		harness.Equal(t, "the limit being reached", r.Receipt.Limits[contract.LimitMemory].Reached, false)
	})
}

// Only v1 refuses a child a larger quota than its parent has.
func TestCPUsBeneathATighterQuota(t *testing.T) {
	harness.EachTier(t, func(t *testing.T, c *harness.Caller) {
		enter := enclosure(t, c, "cpu", "echo 50000 >cpu.cfs_quota_us")
		r := c.Start(after(enter, shell(c, "nproc", "--cpus", "1")))().Expect(t, 0, "1\n")
		ended(t, r, receipt.Exited, 0)
		harness.Equal(t, "the enforcer", r.Receipt.Limits[contract.LimitCPUs].Enforcer, "cgroup v1")
	})
}
