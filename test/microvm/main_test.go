//go:build linux && microvm

// Package microvm_test tests the microvm tier through the built binary, as root, in a [netlab].
//
// QEMU emulates, and Firecracker is a stand-in. With HOTCELL_TEST_KVM=1 both are the real thing on KVM.
package microvm_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/state"
	"github.com/hotcell-sandbox/hotcell/test/firecracker"
	"github.com/hotcell-sandbox/hotcell/test/harness"
	"github.com/hotcell-sandbox/hotcell/test/netlab"
)

const patience = 2 * time.Minute

var onKVM = os.Getenv("HOTCELL_TEST_KVM") == "1"

// What the tests share.
var (
	// shared is a state directory whose caches root's callers have, with the image "tools" in it.
	shared string
	// kernelFiles is the folder of the prepared kernel, and standIn that of Firecracker's stand-in.
	kernelFiles, standIn string
	// missing, if set, is what keeps the tests from running.
	missing error
)

func TestMain(m *testing.M) {
	if err := harness.MainInLab(m, furnish); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func furnish(dir string) error {
	shared, kernelFiles, standIn = filepath.Join(dir, "shared"), filepath.Join(dir, "kernel"), filepath.Join(dir, "stand-in")
	if missing = harness.LinkKernel(state.MicroVMIn(shared)); os.Geteuid() != 0 {
		missing = errors.New("root")
	} else if _, err := exec.LookPath("qemu-system-x86_64"); err != nil {
		missing = err
	}
	if missing == nil {
		missing = harness.ImportTools(shared)
	}
	if missing != nil {
		return nil //nolint:nilerr // Each test says so.
	}
	_, err := netlab.StartWeb(dir)
	// A copy, since another user cannot enter root's cache.
	err = errors.Join(err, run(exec.Command("cp", "-rL", "--no-preserve=mode", state.MicroVMIn(shared)+"/kernel", kernelFiles)))
	if err != nil || onKVM {
		return err
	}
	return errors.Join(os.Mkdir(standIn, 0o755), firecracker.Install(standIn, filepath.Join(harness.KernelHome(), "modules")), hideKVM(dir))
}

func run(command *exec.Cmd) error {
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", command.Args[0], err, output)
	}
	return nil
}

// hideKVM gives the lab a /dev in which that is a plain file of root's, so that no test can open the device.
func hideKVM(dir string) error {
	dev := filepath.Join(dir, "dev")
	err := errors.Join(os.Mkdir(dev, 0o755), unix.Mount("tmpfs", dev, "tmpfs", 0, "mode=755"), os.WriteFile(dev+"/kvm", nil, 0o600))
	for _, name := range []string{"null", "zero", "full", "random", "urandom", "tty"} {
		err = errors.Join(err, os.WriteFile(dev+"/"+name, nil, 0o600), unix.Mount("/dev/"+name, dev+"/"+name, "", unix.MS_BIND, ""))
	}
	if err != nil {
		return err
	}
	return unix.Mount(dev, "/dev", "", unix.MS_MOVE, "")
}

// isolated returns root, on QEMU, with a cache of machines of its own. Its test runs beside others.
func isolated(t *testing.T) *harness.Caller {
	t.Helper()
	t.Parallel()
	return alone(t)
}

// alone is [isolated] for a test that needs all the processors.
func alone(t *testing.T) *harness.Caller {
	t.Helper()
	if missing != nil {
		harness.Missing(t, missing.Error())
	}
	c := harness.New(t)
	equip(t, c)
	harness.Must(t, os.Symlink(filepath.Join(shared, "images"), filepath.Join(c.State, "images")))
	return c
}

// equip gives a caller the kernel, and QEMU.
func equip(t *testing.T, c *harness.Caller) {
	t.Helper()
	c.Tier, c.Patience, c.Env = contract.MicroVM, 10*time.Minute, []string{"HOTCELL_MICROVM_MONITOR=qemu", "HOTCELL_MICROVM_BOOT_TIMEOUT=3m"}
	if !onKVM {
		c.Env = append(c.Env, "HOTCELL_MICROVM_ACCEL=tcg")
	}
	home := state.MicroVMIn(c.State)
	harness.Must(t, errors.Join(os.MkdirAll(home, 0o700), os.Symlink(kernelFiles, filepath.Join(home, "kernel"))))
	c.Own(c.State)
}

// caller is isolated with the cache that others have too, which spares most a boot.
func caller(t *testing.T) *harness.Caller {
	t.Helper()
	return shareCache(t, isolated(t))
}

func shareCache(t *testing.T, c *harness.Caller) *harness.Caller {
	t.Helper()
	cache := filepath.Join(shared, "microvm", "cache")
	harness.Must(t, errors.Join(os.MkdirAll(cache, 0o700), os.Symlink(cache, filepath.Join(c.State, "microvm", "cache"))))
	return c
}

// eachMonitor runs a test on QEMU and on Firecracker.
func eachMonitor(t *testing.T, newCaller func(*testing.T) *harness.Caller, test func(t *testing.T, c *harness.Caller, monitor string)) {
	t.Parallel()
	t.Run("qemu", func(t *testing.T) { test(t, newCaller(t), "qemu") })
	t.Run("firecracker", func(t *testing.T) {
		c := newCaller(t)
		if c.Env = append(c.Env, "HOTCELL_MICROVM_MONITOR=firecracker", "HOTCELL_MICROVM_ACCEL="); !onKVM {
			c.Env = append(c.Env, "HOTCELL_FIRECRACKER="+filepath.Join(standIn, "firecracker"))
		}
		test(t, c, "firecracker")
	})
}

// sh runs a script on the image of tools.
func sh(c *harness.Caller, script string, flags ...string) harness.Result {
	return c.Sh(script, append([]string{"--image", "tools"}, flags...)...)
}

// snapshots returns the folders of those in a caller's cache.
func snapshots(c *harness.Caller) []string {
	complete, _ := filepath.Glob(filepath.Join(c.State, "microvm", "cache", "snapshot-*", "complete"))
	for i := range complete {
		complete[i] = filepath.Dir(complete[i])
	}
	return complete
}

// processesOf returns the host's processes for the caller's live runs.
func processesOf(c *harness.Caller) (pids []int) {
	live, _ := filepath.Glob(filepath.Join(c.State, "runs", "*"))
	for _, record := range live {
		pids = append(pids, harness.Processes("cmdline", strings.TrimSuffix(filepath.Base(record), ".json"))...)
	}
	return pids
}

// expectNothingLeft is for a caller whose runs have ended.
func expectNothingLeft(t *testing.T, c *harness.Caller) {
	t.Helper()
	for _, pattern := range []string{"runs/*", "scratch/*"} {
		if left, _ := filepath.Glob(filepath.Join(c.State, pattern)); len(left) > 0 {
			t.Errorf("left behind: %v", left)
		}
	}
}
