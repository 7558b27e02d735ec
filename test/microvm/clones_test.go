//go:build linux && microvm

package microvm_test

import (
	"bufio"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/internal/hostfs"
	"github.com/hotcell-sandbox/hotcell/test/harness"
)

// live starts a sandbox that waits, and returns its hotcell once the script has printed a line.
func live(t *testing.T, c *harness.Caller, script string, flags ...string) (hotcell *os.Process, end func() harness.Result) {
	t.Helper()
	cmd := c.Command(append(append([]string{"run", "--image", "tools"}, flags...), "sh", "-c", script+"; read -r _ || true")...)
	stdin, err := cmd.StdinPipe()
	harness.Must(t, err)
	stdout, err := cmd.StdoutPipe()
	harness.Must(t, err)
	wait := c.Start(cmd)
	if _, err := bufio.NewReader(stdout).ReadString('\n'); err != nil {
		t.Fatalf("%+v", wait())
	}
	return cmd.Process, func() harness.Result {
		_ = stdin.Close()
		return wait()
	}
}

func identities(t *testing.T, dir string) (all string) {
	t.Helper()
	for _, name := range []string{"memory", "state", "scratch.ext4"} {
		info, err := os.Stat(filepath.Join(dir, name))
		harness.Must(t, err)
		all += fmt.Sprint(hostfs.Identify(info))
	}
	return all
}

func TestClones(t *testing.T) {
	eachMonitor(t, isolated, func(t *testing.T, c *harness.Caller, monitor string) {
		const script = "head -c 16 /dev/urandom | od -An -tx8 | tr -d ' '; cat /proc/sys/kernel/random/boot_id; date +%s; ls /tmp; echo mine >/tmp/mine; sync"
		draw := func() []string {
			t.Helper()
			before := time.Now().Unix()
			r := sh(c, script)
			words := strings.Fields(r.Stdout)
			if r.Code != 0 || len(words) != 3 {
				t.Fatalf("got %+v", r)
			}
			// A guest's clock is set when it is woken, which on a busy host takes a while.
			if now, _ := strconv.ParseInt(words[2], 10, 64); now < before-1 || now > time.Now().Unix()+1 {
				t.Errorf("its clock shows %d in a run that began at %d", now, before)
			}
			trusted := fmt.Sprint(r.Receipt.Trusted)
			if harness.Contains(t, trusted, "{"+monitor+" ", "{guest linux ", " sha256:"); monitor == "qemu" && !onKVM {
				harness.Contains(t, r.Stderr, "not a security boundary")
				harness.Contains(t, r.Receipt.Assumptions[0], "not a security boundary")
			}
			return words
		}
		first := draw()
		kept := snapshots(c)
		harness.Equal(t, "the snapshots", len(kept), 1)
		saved := identities(t, kept[0])
		time.Sleep(5 * time.Second) // for the snapshot's clock to fall behind
		if second := draw(); second[0] == first[0] || second[1] == first[1] {
			t.Errorf("two clones drew %v and %v", first, second)
		}
		harness.Equal(t, "the snapshot, after two clones", identities(t, kept[0]), saved)

		// One that is damaged is made again.
		harness.Must(t, os.Truncate(filepath.Join(kept[0], "state"), 100))
		if draw(); identities(t, kept[0]) == saved {
			t.Error("the snapshot was not made again")
		}
		harness.Contains(t, c.Do("microvm", "prune").Stderr, "freed")
		c.Env = append(c.Env, "HOTCELL_MICROVM_CLONES=off")
		draw()
		harness.Equal(t, "the snapshots, with clones off", len(snapshots(c)), 0)
		expectNothingLeft(t, c)
	})
}

// What a monitor could do if its guest had taken it.
func TestTheMonitorIsBounded(t *testing.T) {
	eachMonitor(t, caller, func(t *testing.T, c *harness.Caller, _ string) {
		hotcell, end := live(t, c, "echo")
		processes := processesOf(c)
		monitors := 0
		for _, pid := range processes {
			if strings.HasPrefix(proc(pid, "cmdline"), "hotcell-keeper") {
				continue
			}
			monitors++
			harness.Contains(t, proc(pid, "status"), "CapPrm: 0000000000000000", "NoNewPrivs: 1")
			harness.Contains(t, proc(pid, "limits"), "Max file size 2470445056 2470445056")
			harness.Contains(t, proc(pid, "cgroup"), "/hotcell-")
			if strings.Contains(proc(pid, "status"), "Uid: 0 ") || strings.Count(proc(pid, "net/dev"), ":") != 1 {
				t.Errorf("it is root, or has a network: %s %s", proc(pid, "status"), proc(pid, "net/dev"))
			}
			// Not even the host's root can write these by way of the jail, or of a descriptor.
			for _, name := range []string{"memory", "state", "image", "lent"} {
				if _, err := os.OpenFile(fmt.Sprint("/proc/", pid, "/root/", name), os.O_WRONLY, 0); !strings.Contains(fmt.Sprint(err), "read-only") {
					t.Errorf("opening %s to write: %v", name, err)
				}
			}
		}
		harness.Equal(t, "the monitors", monitors, 1)

		// A guest that is stopped cannot notice that hotcell has gone.
		for _, pid := range processes {
			_ = unix.Kill(pid, unix.SIGSTOP)
		}
		harness.Must(t, hotcell.Kill())
		end()
		harness.Eventually(t, patience, "the monitor to die with hotcell", func() bool { return len(processesOf(c)) == 0 })
		sh(c, "true").Expect(t, 0, "")
		expectNothingLeft(t, c)
	})
}

func TestDisksAreThrottled(t *testing.T) {
	eachMonitor(t, caller, func(t *testing.T, c *harness.Caller, _ string) {
		// The writer that is left could not die until its bytes were out, unless the limit is lifted.
		r := sh(c, "dd if=/dev/zero of=a bs=1M count=12 oflag=direct status=none; dd if=/dev/zero of=b bs=96M count=1 oflag=direct & sleep 1", "--io", "4m")
		if r.Expect(t, 0, ""); r.Receipt.Usage.ElapsedSeconds < 3.5 || r.Receipt.Usage.IOBytes < 12<<20 {
			t.Errorf("12 MiB at 4 MiB a second, and a second's sleep: %+v", r.Receipt.Usage)
		}
	})
}
