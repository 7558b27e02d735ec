package hosts_test

import (
	"bufio"
	"fmt"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
	"github.com/hotcell-sandbox/hotcell/internal/verify"

	"github.com/hotcell-sandbox/hotcell/test/harness"
)

// service starts a command alone in a system service.
var service = host{"systemd-run", "--quiet", "--wait", "--pipe", "--collect", "--setenv=HOME=/root"}

// eachCaller runs a test for each of those who get cgroups with no set-up.
func eachCaller(t *testing.T, test func(*testing.T, host)) {
	t.Helper()
	inVM(t)
	for name, h := range map[string]host{
		"alice": alice, "bob": bob, "root": {"session", "root"}, "service": service.under("-pDelegate=yes"),
	} {
		t.Run(name, func(t *testing.T) { test(t, h) })
	}
}

func TestFirstCommand(t *testing.T) {
	eachCaller(t, func(t *testing.T, h host) {
		r := h.exec(t, "hotcell", "run", "--", "sh", "-c", "id; ls /")
		harness.Equal(t, "the exit code", r.Code, 0)
		harness.Contains(t, r.Stdout, "uid=1000(user)", "\nworkspace\n")
		harness.Equal(t, "stderr", r.Stderr, "")
	})
}

func TestCgroupsEnforceLimits(t *testing.T) {
	eachCaller(t, func(t *testing.T, h host) {
		for _, tier := range []string{"container", "process"} {
			run := func(limit contract.Limit, value, script string) *receipt.Receipt {
				r := h.run(t, "--tier", tier, "--"+string(limit), value, "sh", "-c", script)
				if r.Receipt == nil {
					t.Fatalf("%s on %s: exit %d: %s", limit, tier, r.Code, r.Stderr)
				}
				harness.Equal(t, fmt.Sprint("the enforcer of ", limit, " on ", tier), r.Receipt.Limits[limit].Enforcer, "cgroup v2")
				return r.Receipt
			}
			r := run(contract.LimitMemory, "16m", "dd if=/dev/zero of=/dev/null bs=64M count=1")
			harness.Equal(t, "the outcome on "+tier, r.Outcome, receipt.Memory)

			r = run(contract.LimitPids, "4", "for i in 1 2 3 4 5 6; do sleep 9 & done")
			harness.Equal(t, "the most processes on "+tier, r.Usage.Pids, 4)
			harness.Equal(t, "a fork being refused on "+tier, r.Limits[contract.LimitPids].Reached, true)

			// Long enough to outweigh the agent's start, which is slow under emulation.
			r = run(contract.LimitCPUs, "0.2", "timeout 3 sh -c 'while :; do :; done'")
			if r.Usage.ThrottledSeconds == 0 || r.Usage.CPUSeconds > 0.6*r.Usage.ElapsedSeconds {
				t.Errorf("not throttled on %s: %+v", tier, r.Usage)
			}
		}
	})
}

func TestNothingIsLeft(t *testing.T) {
	inVM(t)
	for _, user := range []string{"alice", "bob", "root"} {
		t.Run(user, func(t *testing.T) {
			h, manager := host{"session", user}, "--user --machine="+user+"@"
			if user == "root" {
				manager = "--system"
			}
			left := "find /sys/fs/cgroup -name 'hotcell-*' 2>/dev/null; pgrep -ax sleep; systemctl " + manager + " list-units --all --no-legend 'hotcell-*'"
			for _, tier := range []string{"container", "process"} {
				cmd := h.command(t, "sh", "-c", `echo $$; exec hotcell run --tier "$0" sh -c 'setsid sleep 100 & echo ready; wait'`, tier)
				stdout, err := cmd.StdoutPipe()
				harness.Must(t, err)
				harness.Must(t, cmd.Start())
				var pid int
				var ready string
				_, err = fmt.Fscan(bufio.NewReader(stdout), &pid, &ready)
				harness.Must(t, err)
				harness.Contains(t, host{}.exec(t, "cat", "/proc/"+strconv.Itoa(pid)+"/cgroup").Stdout, "/hotcell-", ".scope/")
				harness.Must(t, syscall.Kill(pid, syscall.SIGKILL))
				_ = cmd.Wait() // it was killed
				vanishes(t, left)

				// Files wait for the next run.
				h.run(t, "--tier", tier, "true").Expect(t, 0, "")
				vanishes(t, left+"; find /tmp -maxdepth 1 -name 'hotcell-2*'")
			}
		})
	}
}

func TestIDs(t *testing.T) {
	inVM(t)
	for name, test := range map[string]struct {
		host
		uids   string
		single bool
	}{
		"subordinate":   {alice, "0 100000 1000 1000 1000 1 1001 101000 64535", false},
		"none listed":   {bob, "1000 1001 1", true},
		"no_new_privs":  {alice.under("setpriv", "--no-new-privs"), "1000 1000 1", true},
		"another group": {service.under("--uid=alice", "--gid=bob", "-pDelegate=yes", "--setenv=HOME=/home/alice"), "1000 1000 1", true},
	} {
		t.Run(name, func(t *testing.T) {
			r := test.run(t, "awk", `{ printf "%s%s %s %s", gap, $1, $2, $3; gap = " " }`, "/proc/self/uid_map").Expect(t, 0, test.uids)
			harness.Equal(t, "stderr", r.Stderr, "")
			harness.Equal(t, "the receipt telling of one id", strings.Contains(strings.Join(r.Receipt.Assumptions, "\n"), "one id"), test.single)
		})
	}
}

func TestNoScopeToBeHad(t *testing.T) {
	inVM(t)
	h := bob.under("env", "XDG_RUNTIME_DIR=/nonexistent")
	oneLine(t, h.run(t, "echo", "ran").Expect(t, 0, "ran\n"), "best effort", "memory by a watcher")
	oneLine(t, h.run(t, "--memory", "64m", "echo", "ran").Expect(t, 125, ""), "dbus-user-session", "--best-effort")
	h.run(t, "--memory", "64m", "--best-effort", "echo", "ran").Expect(t, 0, "ran\n")
}

// Such a unit has the memory and pids controllers, and lacks cpu.
func TestAloneInAUnitThatIsNotDelegated(t *testing.T) {
	inVM(t)
	scope := alice.under("systemd-run", "--user", "--scope", "--quiet")
	harness.Equal(t, "stderr", scope.run(t, "--memory", "64m", "true").Expect(t, 0, "").Stderr, "")
	oneLine(t, scope.run(t, "--cpus", "1", "true").Expect(t, 125, ""), "cpu controller", "Delegate=yes")
	scope.under("-pDelegate=yes").run(t, "--cpus", "1", "true").Expect(t, 0, "")
}

func TestVerify(t *testing.T) {
	inVM(t)
	// Only the container tier depends on whether its caller has subordinate ids.
	for name, c := range map[string]struct {
		host
		flags []string
	}{"alice": {alice, []string{"--tier", "container,process"}}, "bob": {bob, []string{"--tier", "container"}}} {
		t.Run(name, func(t *testing.T) {
			r := c.exec(t, append([]string{"hotcell", "verify", "--json"}, c.flags...)...)
			harness.Equal(t, "the exit code", r.Code, 0)
			held := map[contract.Tier]bool{}
			for _, check := range decode[verify.Report](t, r.Stdout).Checks {
				if check.Status == verify.Broken {
					t.Errorf("%+v", check)
				}
				held[check.Tier] = held[check.Tier] || check.Status == verify.Held
			}
			harness.Equal(t, "checks holding on each tier", held[contract.Container] && (held[contract.Process] || name == "bob"), true)
		})
	}
}
