//go:build linux

package verify

import (
	"archive/tar"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/guest/boot"
	"github.com/hotcell-sandbox/hotcell/internal/state"
	"github.com/hotcell-sandbox/hotcell/internal/tier/microvm/kernel"
	"github.com/hotcell-sandbox/hotcell/internal/tier/microvm/monitor"
)

func machineChecks() []check {
	return []check{
		{Network, "the guest has no network device", func(t *trial) error {
			s, err := t.run(nil, must("read", "/proc/net/dev"))
			return cmp.Or(err, unless(strings.Count(s.found(0), ":") == 1 && strings.Contains(s.found(0), "lo:"), "its devices are %q", s.found(0)))
		}},
		{Identity, "the monitor sees none of the host's files, and is in none of its namespaces", jailed},
		{Tenancy, "two clones of one snapshot share no randomness and no identity", clones},
	}
}

// shareMachines lets the trial boot the caller's kernel. All trials have one cache, or each would boot anew.
func (t *trial) shareMachines() error {
	home, err := state.Locate()
	if err != nil {
		return err
	}
	shared := state.MicroVMIn(t.lab.dir)
	if err := kernel.Borrow(state.MicroVMIn(home), shared); err != nil && !errors.Is(err, os.ErrExist) {
		return err
	}
	return errors.Join(os.Mkdir(t.stateDir(), 0o700), os.Symlink(shared, state.MicroVMIn(t.stateDir())))
}

// machineProbe is [trial.nativeProbe] for a guest, which has hotcell's binary already, and needs an image.
func (t *trial) machineProbe(flags []string, steps []step) []string {
	if !slices.Contains(flags, "--image") {
		const image = "empty.tar"
		t.archive(image, &tar.Header{Name: "tmp", Typeflag: tar.TypeDir, Mode: 0o1777})
		flags = append([]string{"--image", image}, flags...)
	}
	return slices.Concat(flags, t.probeLine(boot.AgentPath, steps))
}

// lend returns the flags that show a program of the host inside, at its own path.
func (t *trial) lend(path string) []string {
	if t.tier == contract.MicroVM {
		return []string{"-i", path + ":" + path}
	}
	return []string{"--tool", path}
}

// monitors returns the processes that run the trial's guests.
func (t *trial) monitors() []int {
	return slices.DeleteFunc(t.runtimes(), func(pid int) bool {
		line, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
		return t.tier != contract.MicroVM || bytes.HasPrefix(line, []byte(monitor.KeeperName+"\x00"))
	})
}

func jailed(t *trial) error {
	hidden := t.canary("hidden").path
	s := t.start(nil, must("hostname"), must("wait"))
	s.reach(1)
	monitors := t.monitors()
	var err error
	for _, pid := range monitors {
		process := fmt.Sprint("/proc/", pid)
		// The twin: the host can look into the jail, and finds the guest's own disk there.
		if _, unseen := os.Stat(process + "/root/scratch"); unseen != nil {
			return cmp.Or(s.finish(), skip("the host cannot look into the monitor: %v", unseen))
		}
		for _, name := range []string{hidden, t.stateDir(), "/etc/passwd", "/proc/self"} {
			_, absent := os.Lstat(filepath.Join(process, "root", name))
			err = cmp.Or(err, unless(absent != nil, "it sees %s", name))
		}
		for _, name := range []string{"mnt", "pid", "net", "ipc", "uts", "cgroup"} {
			ours, _ := os.Readlink("/proc/self/ns/" + name)
			theirs, _ := os.Readlink(process + "/ns/" + name)
			err = cmp.Or(err, unless(theirs != ours, "it is in the host's %s namespace", name))
		}
	}
	if err = cmp.Or(s.finish(), err); err == nil && len(monitors) == 0 {
		return skip("the host's /proc does not show the monitor")
	}
	return err
}

func clones(t *trial) error {
	steps := []step{must("read", "/proc/sys/kernel/random/uuid"), must("read", "/proc/sys/kernel/random/boot_id")}
	one, err := t.run(nil, steps...)
	if err != nil {
		return err
	}
	other, err := t.run(nil, steps...)
	return cmp.Or(err, unless(one.found(0) != other.found(0), "both drew %q", one.found(0)), unless(one.found(1) != other.found(1), "both have the boot id %q", one.found(1)))
}
