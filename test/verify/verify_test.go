//go:build linux

// Package verify_test runs `hotcell verify` and `hotcell doctor` as users do.
package verify_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/doctor"
	"github.com/hotcell-sandbox/hotcell/internal/verify"
	"github.com/hotcell-sandbox/hotcell/test/harness"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }

// ownTemp gives the caller a temporary folder that a sandbox's id can pass through.
func ownTemp(t *testing.T, c *harness.Caller) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "t")
	if err != nil || os.Chmod(dir, 0o755) != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	c.Own(dir)
	c.Env = append(c.Env, "TMPDIR="+dir)
	return dir
}

// verifyJSON returns `hotcell verify --json`, with time for its dozens of runs on a machine that other tests load.
func verifyJSON(c *harness.Caller, args ...string) *exec.Cmd {
	c.Patience = 10 * time.Minute
	return c.Command(append([]string{"verify", "--json"}, args...)...)
}

func decode[R any](t *testing.T, r harness.Result) (report R) {
	t.Helper()
	if err := json.Unmarshal([]byte(r.Stdout), &report); err != nil {
		t.Fatalf("exit %d: %v\n%s", r.Code, err, r.Stderr)
	}
	return report
}

func expectEmpty(t *testing.T, dir string) {
	t.Helper()
	if left, _ := filepath.Glob(dir + "/*"); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}

// expectHeld fails unless every promise that this release makes has held.
func expectHeld(t *testing.T, r harness.Result, tier contract.Tier) {
	t.Helper()
	report := decode[verify.Report](t, r)
	for _, check := range report.Checks {
		if check.Status == verify.Broken {
			t.Errorf("%s: %s: %s", check.Promise, check.Name, check.Detail)
		} else if check.Status != verify.Held {
			t.Logf("%s: %s: %s", check.Status, check.Name, check.Detail)
		}
		// Only the want of a cgroup, or a tier's nature, excuses a check.
		noImages := tier == contract.Process && check.Status == verify.Refused && strings.Contains(check.Detail, "only the host image")
		if walled := []verify.Promise{verify.Filesystem, verify.Lifecycle, verify.Effects}; check.Status != verify.Held && slices.Contains(walled, check.Promise) && !noImages {
			t.Errorf("%s was not checked", check.Name)
		}
	}
	for _, promise := range verify.Promises() {
		if status := report.Summary(promise, tier); status != verify.Held {
			t.Errorf("%s is %s", promise, status)
		}
	}
	if r.Code != 0 {
		t.Errorf("exit %d: %s", r.Code, r.Stderr)
	}
}

func TestPromisesHold(t *testing.T) {
	harness.EachTier(t, func(t *testing.T, c *harness.Caller) {
		temp := ownTemp(t, c)
		expectHeld(t, c.Start(verifyJSON(c, "--tier", string(c.Tier)))(), c.Tier)
		expectEmpty(t, temp)
	})
}

func TestMatrix(t *testing.T) {
	harness.NeedTier(t, contract.Container)
	c := harness.New(t)
	c.Env = []string{"HOTCELL_RUNSC=/no/runsc"}
	r := c.Start(c.Command("verify", "--promise", "Network"))()
	words := strings.Join(strings.Fields(r.Stdout), " ")
	for _, want := range []string{"promise container process gvisor microvm wasm filesystem not checked not checked not checked not checked not checked network held held not checked not checked held", "linux ", "landlock ABI ", "memory 2GiB by "} {
		if r.Code != 0 || !strings.Contains(words, want) {
			t.Errorf("exit %d, with no %q in\n%s", r.Code, want, r.Stdout)
		}
	}
}

// A verification that checked nothing must not pass for one that found nothing.
func TestNothingToCheck(t *testing.T) {
	c := harness.New(t)
	for _, args := range [][]string{{"--tier", "microvm"}, {"--tier", "jail"}, {"--promise", "speed"}} {
		if r := c.Start(c.Command(append([]string{"verify"}, args...)...))(); r.Code != 125 || !strings.Contains(r.Stdout+r.Stderr, args[1]) {
			t.Errorf("%v: exit %d: %s%s", args, r.Code, r.Stdout, r.Stderr)
		}
	}
}

func TestInterruptedVerifyLeavesNothing(t *testing.T) {
	c := harness.New(t)
	temp := ownTemp(t, c)
	cmd := c.Command("verify", "--promise", "resources")
	wait := c.Start(cmd)
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		if live, _ := filepath.Glob(temp + "/*/*/state/runs/*"); len(live) > 0 {
			break
		}
	}
	if err := cmd.Process.Signal(syscall.SIGINT); err != nil {
		t.Fatal(err)
	}
	wait().Expect(t, 125, "")
	expectEmpty(t, temp)
}

// What the doctor says of an enforcer is what a run then finds.
func TestDoctorAgreesWithRuns(t *testing.T) {
	harness.NeedTier(t, contract.Container) // it tries them all
	harness.Each(t, func(t *testing.T, c *harness.Caller) {
		temp := ownTemp(t, c)
		report := decode[doctor.Report](t, c.Start(c.Command("doctor", "--json"))())
		expectEmpty(t, temp)
		if len(report.Tiers) != 6 || len(c.Receipts()) != 0 {
			t.Fatalf("%d tiers, and %d receipts kept", len(report.Tiers), len(c.Receipts()))
		}
		values := map[contract.Limit]string{contract.LimitMemory: "64m", contract.LimitDisk: "1m", contract.LimitIO: "1g"}
		for _, tier := range report.Tiers {
			switch _, err := exec.LookPath("runsc"); {
			case tier.Name == contract.GVisor && err != nil:
				harness.Contains(t, tier.Fix, "go install")
				continue
			case tier.Name == contract.MicroVM: // test/microvm gives it a kernel
				harness.Contains(t, tier.Untested, "not yet run on KVM")
				harness.Equal(t, "whether microvm is usable", tier.Usable || tier.Fix == "", false)
				continue
			case tier.Name == contract.Pod: // test/kubernetes gives it a cluster
				harness.Contains(t, tier.Fix, "HOTCELL_POD_NAMESPACE")
				continue
			case !tier.Usable || len(tier.Enforcers) != len(contract.AllLimits()):
				t.Fatalf("%+v", tier)
			}
			for _, e := range tier.Enforcers {
				if values[e.Limit] == "" || tier.Name == contract.WASM { // it has no `true`
					continue
				}
				r := c.Run("--tier", string(tier.Name), "--"+string(e.Limit), values[e.Limit], "true")
				if e.Usable && (r.Code != 0 || r.Receipt.Limits[e.Limit].Enforcer != e.Name) ||
					!e.Usable && (r.Code != 125 || e.Fix == "" || !strings.Contains(r.Stderr, e.Fix)) {
					t.Errorf("%s: the doctor says %+v, and a run exits %d: %s", tier.Name, e, r.Code, r.Stderr)
				}
			}
		}
	})
}

func TestAppArmorProfileNamesTheBinary(t *testing.T) {
	c := harness.New(t)
	r := c.Start(c.Command("doctor", "--apparmor"))()
	if !strings.Contains(r.Stdout, `profile hotcell "`+harness.Binary+`" flags=(unconfined) {`) || !strings.Contains(r.Stdout, "  userns,") {
		t.Errorf("exit %d:\n%s", r.Code, r.Stdout)
	}
}
