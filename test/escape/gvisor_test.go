//go:build linux

package escape_test

import (
	"bufio"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/linux/proctree"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
	"github.com/hotcell-sandbox/hotcell/test/harness"
)

func onGVisor(t *testing.T, test func(*testing.T, *harness.Caller)) {
	t.Helper()
	harness.Need(t, "runsc")
	t.Parallel()
	harness.OnTier(t, contract.GVisor, test)
}

func listing(t *testing.T, dir string) (names string) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	harness.Must(t, err)
	for _, entry := range entries {
		names += entry.Name() + " "
	}
	return names
}

// Whoever takes over gVisor's kernel has what runsc has, at most.
func TestGVisorIsItselfInAJail(t *testing.T) {
	onGVisor(t, func(t *testing.T, c *harness.Caller) {
		mark := fmt.Sprint("jailed-", c.UID, os.Getpid())
		cmd := c.Command("run", "--", "sh", "-c", "uname -r; cat", mark)
		stdin, _ := cmd.StdinPipe()
		stdout, _ := cmd.StdoutPipe()
		wait := c.Start(cmd)
		release, _ := bufio.NewReader(stdout).ReadString('\n')
		harness.Contains(t, release, "gvisor")
		harness.Equal(t, "the host's processes that name the command", fmt.Sprint(harness.Processes("cmdline", mark)), fmt.Sprint([]int{cmd.Process.Pid}))

		tree, err := proctree.Tree(cmd.Process.Pid)
		harness.Must(t, err)
		runsc := fmt.Sprint("/proc/", tree[1].Pid)
		harness.Equal(t, "its root", listing(t, runsc+"/root"), "changes config.json dev image-changes proc rootfs runtime snapshot state tmp ")
		harness.Equal(t, "what it has of snapshots", listing(t, runsc+"/root/snapshot"), "")
		harness.Equal(t, "what it could serve of its own /proc", listing(t, runsc+"/root/rootfs/proc"), "")
		for _, p := range tree[1:] {
			for _, kind := range []string{"user", "mnt", "pid", "net", "ipc", "uts", "cgroup"} {
				ours, _ := os.Readlink("/proc/self/ns/" + kind)
				if theirs, _ := os.Readlink(fmt.Sprint("/proc/", p.Pid, "/ns/", kind)); theirs == ours {
					t.Errorf("process %d is in the host's %s namespace", p.Pid, kind)
				}
			}
		}
		harness.Must(t, stdin.Close())
		r := wait().Expect(t, 0, "").Receipt
		harness.Contains(t, fmt.Sprint(r.Trusted), "linux", "runsc")
	})
}

// The agent has had more rights than these, to do the launcher's work from inside.
func TestNothingOfTheSetUpIsLeftWithinGVisor(t *testing.T) {
	const script = `
def clone(flags):
    pid = libc.syscall(ctypes.c_long({"x86_64": 56, "aarch64": 220}[os.uname().machine]), ctypes.c_long(flags | signal.SIGCHLD), 0, 0, 0, 0)
    if pid < 0:
        raise OSError(ctypes.get_errno(), "")
    pid or os._exit(0)
attempt(clone, 0)
attempt(clone, 0x10000000)
attempt(socket.socket, socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_TCP)
attempt(open, "/dev/null", "w")
for sealed in "/dev", "/proc/sys":
    print("EROFS" if os.statvfs(sealed).f_flag & os.ST_RDONLY else "writable")
attempt(open, "/dev/fuse")
attempt(os.listdir, "/proc/1/fd/3/")
print(os.listdir("/run/hotcell/door"), os.listdir("/sys/fs/cgroup"))`
	onGVisor(t, func(t *testing.T, c *harness.Caller) {
		c.Write("project/file", "")
		for _, user := range []string{"--user=user", "--user=root"} {
			expect(t, c, script, "ok EPERM EAFNOSUPPORT ok EROFS EROFS ENOENT EACCES [] []", user, "--tier=gvisor", "-w", "project")
		}
	})
}

// The watcher's kill goes by way of the agent, which root inside can stop.
func TestTheHostBoundsGVisorsMemoryWithoutTheAgent(t *testing.T) {
	const script = `
os.kill(1, signal.SIGSTOP)
held = [bytearray(b"x") * (32 << 20) for _ in range(24)]
os.kill(1, signal.SIGCONT)`
	onGVisor(t, func(t *testing.T, c *harness.Caller) {
		r := c.Start(c.Command(python(t, script, "--tier=gvisor", "--user=root", "--memory=64m", "--best-effort")...))()
		harness.Equal(t, "the outcome", r.Expect(t, 137, "").Receipt.Outcome, receipt.Memory)
		harness.Contains(t, r.Stderr, "the whole sandbox was killed")
	})
}

func TestWithoutARunscThatWorks(t *testing.T) {
	harness.SameOnEveryKernel(t)
	c := harness.New(t)
	for runsc, cause := range map[string]string{"/no/runsc": "needs runsc", harness.Binary: "did not start: it said"} {
		c.Env = []string{"HOTCELL_RUNSC=" + runsc}
		r := c.Run("--tier=gvisor", "echo", "ran").Expect(t, 125, "")
		harness.Contains(t, r.Stderr, cause, "go install gvisor.dev/gvisor/runsc@")
		harness.Equal(t, "the lines", strings.Count(r.Stderr, "\n"), 1)
	}
}
