//go:build linux

// Package cgroup bounds and meters a sandbox with control groups, v1 or v2,
// which it makes beneath the caller's own.
package cgroup

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// A Controller is a resource that the kernel can bound or meter.
type Controller string

// The controllers. CPUTime is v1's cpuacct; on v2 every group meters CPU time,
// and can be frozen.
const (
	Memory  Controller = "memory"
	Pids    Controller = "pids"
	CPU     Controller = "cpu"
	CPUTime Controller = "cpuacct"
	IO      Controller = "io"
	Freezer Controller = "freezer"
)

var controllers = []Controller{Memory, Pids, CPU, CPUTime, IO, Freezer}

func (c Controller) v1Name() string {
	if c == IO {
		return "blkio"
	}
	return string(c)
}

// A Parent is the caller's own cgroup, as a place to make groups in.
type Parent struct {
	// V2 is set on the unified hierarchy.
	V2 bool

	// dirs holds the folder of each controller that can be used.
	dirs map[Controller]string
	// missing says why each of the others cannot.
	missing map[Controller]error
	// leave undoes the move that made room for children, if there was one.
	leave func() error
}

// Own finds the caller's cgroup. On v2, if that cannot take limited children, it
// asks systemd for one that can. It does not fail: [Parent.Missing] says what
// cannot be used, and why.
func Own() *Parent {
	p := current()
	if !p.V2 || len(p.dirs) > 0 || p.leave != nil || errors.Is(p.missing[Memory], errNoClone3) {
		return p
	}
	if err := enterScope(); err != nil {
		for c, cause := range p.missing {
			p.missing[c] = fmt.Errorf("%w, and systemd gave no other: %w", cause, err)
		}
		return p
	}
	p = current()
	p.leave = nil // the scope goes when we do
	return p
}

func current() *Parent {
	p := &Parent{dirs: map[Controller]string{}, missing: map[Controller]error{}}
	own, err := ownDirs()
	if dir, unified := own[""]; unified && own[Memory.v1Name()] == "" {
		p.V2 = true
		err = p.adoptV2(dir)
	} else if err == nil {
		p.adoptV1(own)
	}
	if err != nil {
		clear(p.dirs)
		for _, c := range controllers {
			p.missing[c] = err
		}
	}
	return p
}

// Missing returns why a controller cannot be used, or nil if it can.
func (p *Parent) Missing(c Controller) error { return p.missing[c] }

// Fix says how to get the controllers that are missing.
func (p *Parent) Fix() string {
	switch {
	case !p.V2 && os.Geteuid() != 0:
		return "run hotcell as root, or boot with systemd.unified_cgroup_hierarchy=1"
	case !p.V2:
		return "mount the cgroup controllers, writable, under /sys/fs/cgroup"
	case errors.Is(p.missing[Memory], errNoClone3):
		return "in Docker, pass `--security-opt seccomp=unconfined` and give hotcell a cgroup that it may write; in a systemd unit, drop RestrictNamespaces"
	case len(p.dirs) > 0:
		return "if hotcell has a unit of its own, set `Delegate=yes` there; " +
			"else set `Delegate=cpu io memory pids` under [Service] with `sudo systemctl edit user@.service`, and log in again"
	default:
		return "log in through systemd with a user bus (package dbus-user-session), or start hotcell alone in a cgroup that it may write"
	}
}

// Close undoes what [Own] changed. Every group must have been removed.
func (p *Parent) Close() error {
	if p.leave == nil {
		return nil
	}
	return p.leave()
}

func (p *Parent) adoptV1(own map[string]string) {
	for _, c := range controllers {
		if dir := own[c.v1Name()]; dir == "" {
			p.missing[c] = fmt.Errorf("the %s cgroup controller is not mounted", c.v1Name())
		} else if err := unix.Access(dir, unix.W_OK); err != nil {
			p.missing[c] = fmt.Errorf("cannot make a v1 cgroup: %w", err)
		} else {
			p.dirs[c] = dir
		}
	}
}

// ownDirs returns the caller's folder in each mounted hierarchy, by v1
// controller name, with the unified one under "".
func ownDirs() (map[string]string, error) {
	membership, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return nil, err
	}
	mounts, err := mountinfo.GetMounts(mountinfo.FSTypeFilter("cgroup", "cgroup2"))
	if err != nil {
		return nil, err
	}
	dirs := locate(string(membership), mounts)
	if len(dirs) == 0 {
		return nil, errors.New("no cgroup filesystem is mounted")
	}
	return dirs, nil
}

// locate joins the lines of /proc/self/cgroup to the mounts that show them.
func locate(membership string, mounts []*mountinfo.Info) map[string]string {
	dirs := map[string]string{}
	for line := range strings.Lines(membership) {
		fields := strings.SplitN(strings.TrimSuffix(line, "\n"), ":", 3)
		// A group outside the caller's cgroup namespace has ".." in its path.
		if len(fields) != 3 || filepath.Clean(fields[2]) != fields[2] {
			continue
		}
		for name := range strings.SplitSeq(fields[1], ",") {
			for _, m := range mounts {
				shows := m.FSType == "cgroup2" && name == "" ||
					m.FSType == "cgroup" && name != "" && slices.Contains(strings.Split(m.VFSOptions, ","), name)
				// A container may see only a part of the tree, or, from above its own
				// namespace, a part in which its place cannot be told.
				if rel, err := filepath.Rel(m.Root, fields[2]); shows && filepath.Clean(m.Root) == m.Root && err == nil && filepath.IsLocal(rel) {
					dirs[name] = filepath.Join(m.Mountpoint, rel)
				}
			}
		}
	}
	return dirs
}
