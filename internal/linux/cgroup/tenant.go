//go:build linux

package cgroup

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// tenantPrefix begins the name of the cgroup that a tenant's groups are in. The kernel
// then shares the processors among tenants first, however many sandboxes each has. It is
// made by the first of them, and removed by the last.
const tenantPrefix = "hotcell-tenant-"

func isTenants(dir string) bool { return strings.HasPrefix(filepath.Base(dir), tenantPrefix) }

// makeOuter makes an outer folder, and its tenant's if need be.
func (g *Group) makeOuter(dir string) error {
	shared, err := filepath.Dir(dir), os.Mkdir(dir, 0o755)
	if !isTenants(shared) {
		return err
	}
	// The tenant's last other group may end at any moment before this one is there.
	for errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENODEV) {
		if err = os.Mkdir(shared, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
		err = os.Mkdir(dir, 0o755)
	}
	// A quarter of the usual weight, so that the server, for which every tenant waits, comes first.
	switch {
	case err != nil:
		return err
	case !g.v2:
		return write(shared, "cpu.shares", "256")
	default:
		return errors.Join(write(shared, "cpu.weight", "25"), handOut(shared, "+", v2Names(g.outer)))
	}
}

func leaveTenant(dir string) {
	if shared := filepath.Dir(dir); isTenants(shared) {
		_ = unix.Rmdir(shared) // the kernel refuses while it has another group
	}
}
