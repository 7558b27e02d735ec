//go:build linux

package cgroup

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// supervisorLeaf is where the caller waits while its own group has children.
const supervisorLeaf = "hotcell-supervisor"

var errNoClone3 = errors.New("a seccomp filter refuses clone3, which starts a process in a v2 cgroup")

// adoptV2 makes dir, the caller's v2 group, hand its controllers to children.
func (p *Parent) adoptV2(dir string) error {
	// The kernel itself answers a call with no arguments with EINVAL.
	if _, _, errno := unix.Syscall(unix.SYS_CLONE3, 0, 0, 0); errno != unix.EINVAL {
		return errNoClone3
	}
	if err := unix.Access(dir, unix.W_OK); err != nil {
		return fmt.Errorf("cannot make a cgroup in %s: %w", dir, err)
	}
	available, err := readWords(dir, "cgroup.controllers")
	if err != nil {
		return err
	}
	enabled, err := readWords(dir, "cgroup.subtree_control")
	if err != nil {
		return err
	}
	var wanted []string
	for _, c := range controllers {
		builtIn := c == CPUTime || c == Freezer
		if !builtIn && !slices.Contains(available, string(c)) {
			p.missing[c] = fmt.Errorf("the %s controller is not delegated to %s", c, dir)
			continue
		}
		p.dirs[c] = dir
		if !builtIn && !slices.Contains(enabled, string(c)) {
			wanted = append(wanted, string(c))
		}
	}
	if len(wanted) == 0 {
		return nil
	}
	if !isV2Root(dir) {
		if err := p.stepAside(dir, wanted); err != nil {
			return err
		}
	}
	return handOut(dir, "+", wanted)
}

// isV2Root reports whether dir is the one group that may hold processes and hand out
// controllers at once. It has no type.
func isV2Root(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, "cgroup.type"))
	return err != nil
}

// stepAside empties dir by moving the caller into a leaf beneath it. It moves no
// other process.
func (p *Parent) stepAside(dir string, wanted []string) error {
	members, err := readWords(dir, "cgroup.procs")
	if err != nil {
		return err
	}
	if !slices.Equal(members, []string{strconv.Itoa(os.Getpid())}) {
		return fmt.Errorf("other processes share the cgroup %s, so it cannot have limited children", dir)
	}
	leaf := filepath.Join(dir, supervisorLeaf)
	if err := os.Mkdir(leaf, 0o755); err != nil && !errors.Is(err, os.ErrExist) {
		return err
	}
	p.leave = func() error {
		return errors.Join(handOut(dir, "-", wanted), write(dir, "cgroup.procs", "0"), Remove(leaf))
	}
	return write(leaf, "cgroup.procs", "0")
}

// handOut turns controllers on ("+") or off ("-") for the children of dir.
func handOut(dir, sign string, names []string) error {
	return write(dir, "cgroup.subtree_control", sign+strings.Join(names, " "+sign))
}

// v2Names returns those of some controllers that v2 hands out. The rest are in every group.
func v2Names(of map[Controller]string) (names []string) {
	for _, c := range [...]Controller{Memory, Pids, CPU, IO} {
		if of[c] != "" {
			names = append(names, string(c))
		}
	}
	return names
}
