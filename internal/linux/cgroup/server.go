//go:build linux

package cgroup

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// Enclosure names a cgroup to hold a server, in a leaf, and its tenants. A weight counts only
// among siblings, so without one they would yield the processors to all the server's neighbours,
// and not to the server alone. It returns "" if none is needed, or none can be had.
func (p *Parent) Enclosure(id string) string {
	// On v2 the caller has no neighbours, unless it is in the root.
	if p.dirs[CPU] == "" || p.V2 && !isV2Root(p.dirs[CPU]) {
		return ""
	}
	return filepath.Join(p.dirs[CPU], "hotcell-server-"+id)
}

// Enclose makes a [Parent.Enclosure] and moves the caller there. It must come before any group.
func (p *Parent) Enclose(dir string) error {
	leaf := filepath.Join(dir, supervisorLeaf)
	if err := os.MkdirAll(leaf, 0o755); err != nil {
		return err
	}
	if p.V2 {
		if err := handOut(dir, "+", v2Names(p.dirs)); err != nil {
			return err
		}
	}
	if err := write(leaf, "cgroup.procs", "0"); err != nil {
		return err
	}
	for c, home := range p.dirs {
		if home == filepath.Dir(dir) {
			p.dirs[c] = dir
		}
	}
	return nil
}

// RemoveEnclosure removes one that has no group left. What is in its leaf goes back to where the
// server began: the server itself, and any daemon that a secret's command has started.
func RemoveEnclosure(dir string) error {
	leaf := filepath.Join(dir, supervisorLeaf)
	members, _ := readWords(leaf, "cgroup.procs") // the removal tells what is wrong
	for _, pid := range members {
		// One of another pid namespace is listed as 0, which would stand for the caller.
		if pid != "0" {
			_ = write(filepath.Dir(dir), "cgroup.procs", pid) // it may have ended
		}
	}
	if err := Remove(leaf); err != nil {
		return err
	} else if err := unix.Rmdir(dir); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return &os.PathError{Op: "remove cgroup", Path: dir, Err: err}
	}
	return nil
}
