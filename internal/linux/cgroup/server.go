//go:build linux

package cgroup

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// serverPrefix begins the name of the cgroup that holds a server, in a leaf, and its tenants.
const serverPrefix = "hotcell-server-"

// Enclose moves the caller into a cgroup of its own, in which its tenants' are then made, until
// [Parent.Close]. A weight counts only among siblings, so without it tenants would yield the
// processors to all the caller's neighbours, and not to the caller alone. It removes the empty
// cgroups that dead callers of the same name have left. It must come before any group or child.
func (p *Parent) Enclose(name string) error {
	home := p.dirs[CPU]
	// On v2 the caller has no neighbours, unless it is in the root.
	if home == "" || p.V2 && !isV2Root(home) {
		return nil
	}
	prefix := serverPrefix + name + "-"
	siblings, _ := os.ReadDir(home) // if that fails, so does what follows
	for _, sibling := range siblings {
		if strings.HasPrefix(sibling.Name(), prefix) {
			removeEnclosure(filepath.Join(home, sibling.Name()))
		}
	}
	// With the pid, since the last of this name may still be on its way out of its own.
	dir := filepath.Join(home, prefix+strconv.Itoa(os.Getpid()))
	leaf := filepath.Join(dir, supervisorLeaf)
	err := os.MkdirAll(leaf, 0o755)
	if err == nil && p.V2 {
		err = handOut(dir, "+", v2Names(p.dirs))
	}
	if err == nil {
		err = write(leaf, "cgroup.procs", "0")
	}
	if err != nil {
		removeEnclosure(dir)
		return err
	}
	for c := range p.dirs {
		if p.dirs[c] == home {
			p.dirs[c] = dir
		}
	}
	p.leave = func() error { return errors.Join(write(home, "cgroup.procs", "0"), Remove(leaf), Remove(dir)) }
	return nil
}

// RemoveOrphan is [Remove] for a group whose maker has died. If that was a server, its last
// group takes the server's cgroup with it.
func RemoveOrphan(dir string) error {
	err := Remove(dir)
	if tenant := filepath.Dir(dir); isTenants(tenant) && strings.HasPrefix(filepath.Base(filepath.Dir(tenant)), serverPrefix) {
		removeEnclosure(filepath.Dir(tenant))
	}
	return err
}

// removeEnclosure relies on the kernel to refuse while a server or a tenant is there.
func removeEnclosure(dir string) {
	_ = unix.Rmdir(filepath.Join(dir, supervisorLeaf))
	_ = unix.Rmdir(dir)
}
