//go:build linux

package run_test

import (
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/linux/cgroup"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
	"github.com/hotcell-sandbox/hotcell/test/harness"
)

// reached checks that the receipt marks one limit as reached, and that one line
// names it with its value and its flag.
func reached(t *testing.T, r harness.Result, name contract.Limit) {
	t.Helper()
	for other, limit := range r.Receipt.Limits {
		harness.Equal(t, string(other)+" being reached", limit.Reached, other == name)
	}
	says(t, r, string(name)+" limit", r.Receipt.Limits[name].Value, "--"+string(name))
}

// within checks that a run succeeded and met no limit.
func within(t *testing.T, r harness.Result) {
	t.Helper()
	ended(t, r, receipt.Exited, 0)
	harness.Equal(t, "stderr", r.Stderr, "")
	for name, limit := range r.Receipt.Limits {
		harness.Equal(t, string(name)+" being reached", limit.Reached, false)
	}
}

// hold returns a script that keeps some memory for long enough that a watcher sees it.
func hold(mebibytes, seconds int) string {
	return fmt.Sprintf(`%s -c 'import time; held = b"x" * (%d << 20); time.sleep(%d)'`, python, mebibytes, seconds)
}

func TestMemory(t *testing.T) {
	harness.EachTier(t, func(t *testing.T, c *harness.Caller) {
		flags := []string{"--memory", "128m", "--best-effort"}
		r := c.Sh(hold(48, 1), flags...)
		within(t, r)
		between(t, "the memory used", r.Receipt.Usage.MemoryBytes, 48*mib, 128*mib)

		for _, script := range []string{
			"exec " + hold(512, 30),
			// The limit is on the whole workload, whatever its first process makes of a death.
			strings.Repeat(hold(60, 30)+" & ", 4) + "wait; sleep 30",
			// Scratch files count where they are in memory.
			byTier(c, "head -c 60m /dev/zero >/tmp/scratch; exec "+hold(90, 30), hold(60, 30)+" & exec "+hold(90, 30)),
		} {
			r = c.Sh(script, flags...)
			ended(t, r, receipt.Memory, 137)
			reached(t, r, contract.LimitMemory)
			between(t, "the memory used", r.Receipt.Usage.MemoryBytes, 100*mib, 600*mib)
		}

		r = c.Sh("kill -KILL $$", flags...)
		ended(t, r, receipt.Signaled, 137)
		harness.Equal(t, "stderr after a plain kill", r.Stderr, "")
	})
}

func TestCPUsAreWhatProgramsCount(t *testing.T) {
	harness.EachTier(t, func(t *testing.T, c *harness.Caller) {
		const script = "nproc; getconf _NPROCESSORS_ONLN; " + python + " -c 'import os; print(os.cpu_count())'"
		// With no mounts, only the affinity can be changed.
		online := byTier(c, 1, runtime.NumCPU())
		c.Sh(script, "--cpus", "1", "--best-effort").Expect(t, 0, "1\n"+strings.Repeat(fmt.Sprintln(online), 2))
		c.Sh(script).Expect(t, 0, strings.Repeat(fmt.Sprintln(runtime.NumCPU()), 3))
	})
}

func TestCPUsThrottle(t *testing.T) {
	mostlyWaits(t)
	harness.EachTier(t, func(t *testing.T, c *harness.Caller) {
		r := c.Sh("timeout 3 sh -c 'while :; do :; done'; true", "--cpus", "0.05", "--best-effort")
		ended(t, r, receipt.Exited, 0)
		if r.Receipt.Limits[contract.LimitCPUs].BestEffort != "" {
			harness.Contains(t, r.Notice, "cpus by CPU affinity")
			return
		}
		usage := r.Receipt.Usage
		// The meter includes the agent, which under emulation uses much of its reserve.
		between(t, "the CPU rate", usage.CPUSeconds/usage.ElapsedSeconds, 0.005, 0.2+cgroup.CPUReserve)
		between(t, "the time throttled", usage.ThrottledSeconds, 0.5, usage.ElapsedSeconds*float64(runtime.NumCPU()))
		// On a busy host the command waits for others more than for the throttle.
		if usage.ThrottledSeconds > usage.ElapsedSeconds/2 {
			reached(t, r, contract.LimitCPUs)
		}
	})
}

func TestCPUTime(t *testing.T) {
	harness.EachTier(t, func(t *testing.T, c *harness.Caller) {
		flags := []string{"--cpu-time", "1", "--timeout", "1m", "--best-effort"}
		// Under emulation, the agent alone can use a second meanwhile.
		if !testing.Short() {
			within(t, c.Sh("sleep 1.2", flags...))
		}
		// No one process uses much, and each has ended before the next begins.
		r := c.Sh("while :; do head -c 1m /dev/zero | md5sum >/dev/null; done", flags...)
		ended(t, r, receipt.CPUTime, 124)
		reached(t, r, contract.LimitCPUTime)
		between(t, "the CPU time", r.Receipt.Usage.CPUSeconds, 1, 10)
	})
}

func TestTimeoutEndsTheWholeTree(t *testing.T) {
	mostlyWaits(t)
	harness.EachTier(t, func(t *testing.T, c *harness.Caller) {
		within(t, c.Sh("sleep 0.1", "--timeout", "1m"))
		duration := longSleep()
		r := c.Sh(fmt.Sprintf("setsid sleep %s & sleep %[1]s | cat", duration), "--timeout", "1s")
		ended(t, r, receipt.Timeout, 124)
		reached(t, r, contract.LimitTimeout)
		between(t, "the elapsed time", r.Receipt.Usage.ElapsedSeconds, 1, 20)
		harness.Equal(t, "the number of survivors", sleepers(c, duration), 0)
	})
}

func TestTimeoutAsksAndThenKills(t *testing.T) {
	mostlyWaits(t)
	harness.EachTier(t, func(t *testing.T, c *harness.Caller) {
		r := c.Sh("trap 'echo asked; exit 0' TERM; sleep 100 & wait", "--timeout", "1s")
		ended(t, r.Expect(t, 124, "asked\n"), receipt.Timeout, 124)

		r = c.Sh("trap '' TERM INT; while :; do sleep 1; done", "--timeout", "1s")
		ended(t, r, receipt.Timeout, 124)
		between(t, "the elapsed time, with the grace", r.Receipt.Usage.ElapsedSeconds, 2, 20)
	})
}

func TestPids(t *testing.T) {
	mostlyWaits(t)
	const program = `import os, time
children = 0
try:
    while children < 40:
        if os.fork() == 0:
            time.sleep(100)
            os._exit(0)
        children += 1
except BlockingIOError:
    pass
time.sleep(1)
print(children)`
	harness.EachTier(t, func(t *testing.T, c *harness.Caller) {
		within(t, c.Run("--pids", "64", "--best-effort", python, "-c", program).Expect(t, 0, "40\n"))

		r := c.Run("--pids", "16", "--best-effort", python, "-c", program)
		if os.Geteuid() != 0 && r.Receipt.Tier == contract.Process && r.Receipt.Limits[contract.LimitPids].BestEffort != "" {
			harness.Missing(t, "root, for a user of the test's own: the rlimit counts the other tests' processes")
		}
		ended(t, r, receipt.Exited, 0)
		children, err := strconv.ParseInt(strings.TrimSpace(r.Stdout), 10, 64)
		harness.Must(t, err)
		if r.Receipt.Limits[contract.LimitPids].BestEffort == "" {
			harness.Equal(t, "the number of children", children, 15)
		}
		between(t, "the number of children", children, 12, 20)
		between(t, "the meter", r.Receipt.Usage.Pids, children+1, children+2)
		reached(t, r, contract.LimitPids)
	})
}

func TestOpenFiles(t *testing.T) {
	mostlyWaits(t)
	const program = `import errno, os, time
try:
    for _ in range(100):
        last = os.open("/dev/null", os.O_RDONLY)
except OSError as error:
    print(errno.errorcode[error.errno], last)
    time.sleep(2)`
	harness.EachTier(t, func(t *testing.T, c *harness.Caller) {
		within(t, c.Run("--open-files", "128", python, "-c", program).Expect(t, 0, ""))
		r := c.Run("--open-files", "32", python, "-c", program).Expect(t, 0, "EMFILE 31\n")
		reached(t, r, contract.LimitOpenFiles)
		harness.Equal(t, "the meter", r.Receipt.Usage.OpenFiles, 32)

		// A program that dies at once may never be seen by the meter.
		r = c.Run("--open-files", "32", python, "-c", "[open('/dev/null') for _ in range(100)]")
		ended(t, r, receipt.Exited, 1)
		says(t, r, "--open-files")
	})
}

func TestDisk(t *testing.T) {
	const script = `for dir in . /tmp /dev/shm "$HOME"; do head -c 3m /dev/zero >$dir/fill || exit; done`
	harness.OnTier(t, harness.Mounted(), func(t *testing.T, c *harness.Caller) {
		r := c.Sh(script, "--disk", "13m")
		within(t, r)
		between(t, "the meter", r.Receipt.Usage.DiskBytes, 12*mib, 13*mib)

		r = c.Sh(script, "--disk", "10m")
		ended(t, r, receipt.Exited, 1)
		harness.Contains(t, r.Stderr, "No space left on device")
		reached(t, r, contract.LimitDisk)
		harness.Equal(t, "the meter", r.Receipt.Usage.DiskBytes, 10*mib)
	})
}

func TestInodes(t *testing.T) {
	const script = "touch $(seq 60) $(seq -f /tmp/%g 60)"
	harness.OnTier(t, harness.Mounted(), func(t *testing.T, c *harness.Caller) {
		r := c.Sh(script, "--inodes", "130")
		within(t, r)
		between(t, "the meter", r.Receipt.Usage.Inodes, 120, 129)

		r = c.Sh(script, "--inodes", "100")
		ended(t, r, receipt.Exited, 1)
		harness.Contains(t, r.Stderr, "No space left on device")
		reached(t, r, contract.LimitInodes)
		harness.Equal(t, "the meter", r.Receipt.Usage.Inodes, 100)
	})
}

func TestIO(t *testing.T) {
	harness.EachTier(t, func(t *testing.T, c *harness.Caller) {
		// A direct read goes to the disk, but on gVisor only for what is not in the page cache.
		// An input would be there, from its hashing.
		blocks := c.Write("blocks", "#!/bin/sh\n"+noise(3*mib+mib/4))
		host(t, c.Dir, "chmod 755 blocks . ..; sync blocks; dd if=blocks iflag=nocache count=0 status=none")
		r := c.Sh("dd if="+blocks+" of=/dev/null bs=64k iflag=direct status=none", "--tool", blocks, "--io", "1m", "--best-effort")
		// Nothing can stand in for the controller, which is seldom delegated to a user.
		if !hasCgroup(t, c) || c.UID != 0 && r.Code == 125 {
			refused(t, r, "cannot enforce the io limit", "drop the limit")
			return
		}
		if strings.HasPrefix(host(t, c.Dir, "stat -c %Hd blocks"), "0") {
			t.Skip("the temporary folder is not directly on a disk")
		}
		ended(t, r, receipt.Exited, 0)
		between(t, "the elapsed time", r.Receipt.Usage.ElapsedSeconds, 1.5, patience.Seconds())
		between(t, "the meter", r.Receipt.Usage.IOBytes, 3*mib, 16*mib)
		reached(t, r, contract.LimitIO)
	})
}

func TestMaxOutput(t *testing.T) {
	var all []byte
	for i := range int64(3_000_000) {
		all = append(strconv.AppendInt(all, i+1, 10), '\n')
	}
	harness.EachTier(t, func(t *testing.T, c *harness.Caller) {
		r := c.Run("seq", "1", "3000000").Expect(t, 0, string(all))
		within(t, r)
		harness.Equal(t, "the meter", r.Receipt.Usage.OutputBytes, int64(len(all)))

		r = c.Run("--max-output", "1m", "seq", "1", "3000000").Expect(t, 137, string(all[:mib]))
		ended(t, r, receipt.Output, 137)
		reached(t, r, contract.LimitMaxOutput)
		harness.Equal(t, "the meter", r.Receipt.Usage.OutputBytes, mib)
	})
}

func TestMaxOutputCountsBothStreamsToTheByte(t *testing.T) {
	harness.EachTier(t, func(t *testing.T, c *harness.Caller) {
		const script = "printf 12345; printf 67890 >&2"
		ended(t, c.Sh(script, "--max-output", "10"), receipt.Exited, 0)
		ended(t, c.Sh(script, "--max-output", "9"), receipt.Output, 137)
	})
}

func TestNamedLimitFailsClosed(t *testing.T) {
	harness.EachTier(t, func(t *testing.T, c *harness.Caller) {
		cgroup := hasCgroup(t, c)
		for name, value := range map[contract.Limit]string{
			contract.LimitMemory: "256m", contract.LimitPids: "64", contract.LimitCPUs: "1", contract.LimitCPUTime: "30",
		} {
			flag := "--" + string(name) + "=" + value
			strict := c.Sh("echo ran", flag)
			lenient := c.Sh("echo ran", flag, "--best-effort").Expect(t, 0, "ran\n")
			limit := lenient.Receipt.Limits[name]
			if cgroup {
				harness.Equal(t, "there being a notice", strict.Expect(t, 0, "ran\n").Notice != "", c.Tier == contract.Process)
				harness.Contains(t, limit.Enforcer, "cgroup v")
				harness.Equal(t, "the reason for best effort", limit.BestEffort, "")
			} else {
				refused(t, strict, "cannot enforce the "+string(name), "cgroup", "--best-effort")
				harness.Contains(t, lenient.Notice, string(name)+" by "+limit.Enforcer)
				harness.Contains(t, limit.BestEffort, "cgroup")
			}
		}
	})
}

func TestPageTablesCountAsMemory(t *testing.T) {
	harness.SameOnEveryKernel(t)
	// Mappings a GiB apart need two pages of tables each: 94 MiB for one page of a file.
	const program = `import ctypes, os, time
mmap = ctypes.CDLL(None).mmap
mmap.restype = ctypes.c_void_p
page = os.open("page", os.O_RDWR | os.O_CREAT)
os.write(page, bytes(4096))
for i in range(12000):
    ctypes.string_at(mmap(ctypes.c_void_p((1 << 44) + (i << 30)), 4096, 1, 0x11, page, 0), 1)
time.sleep(20)`
	harness.OnTier(t, harness.Mounted(), func(t *testing.T, c *harness.Caller) {
		ended(t, c.Run("--memory", "64m", "--best-effort", python, "-c", program), receipt.Memory, 137)
	})
}

func TestMappedScratchFileCountsOnce(t *testing.T) {
	const program = `import mmap, os, time
file = os.open("/dev/shm/mapped", os.O_RDWR | os.O_CREAT)
os.ftruncate(file, 120 << 20)
mapped = mmap.mmap(file, 0)
for offset in range(0, len(mapped), 4096):
    mapped[offset] = 1
time.sleep(1)`
	harness.OnTier(t, harness.Mounted(), func(t *testing.T, c *harness.Caller) {
		r := c.Run("--memory", "256m", "--best-effort", python, "-c", program)
		within(t, r)
		between(t, "the memory used", r.Receipt.Usage.MemoryBytes, 120*mib, 180*mib)
	})
}
