//go:build linux

package inside

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// diskless file systems hold nothing, or count toward the memory limit. "dev" is gVisor's. A folder
// of the node has another type in every runtime, such as 9p in gVisor and virtiofs in Kata.
var diskless = [...]string{"tmpfs", "devtmpfs", "dev", "devpts", "mqueue", "proc", "sysfs", "cgroup", "cgroup2"}

// checkMounts refuses a folder of the node that the workload could fill unmetered, as containerd
// makes for an image's VOLUME. A mount of one file, such as /etc/hosts, is bounded by an rlimit.
func checkMounts(mounts []*mountinfo.Info, scratch []string, access func(string, uint32) error) error {
	expected, points := map[string]bool{"/": true}, map[string]bool{}
	for _, dir := range scratch {
		if resolved, err := filepath.EvalSymlinks(dir); err == nil {
			expected[resolved] = true
		}
	}
	for _, m := range mounts {
		points[m.Mountpoint] = true
	}
	for _, m := range mounts {
		switch {
		case expected[m.Mountpoint]:
			delete(expected, m.Mountpoint) // a second one has come there by a link
		case slices.Contains(diskless[:], m.FSType) || slices.Contains(strings.Split(m.Options, ","), "ro"):
		case canFill(m.Mountpoint, points, access):
			return fmt.Errorf("%.100q is a writable folder of the node that no limit covers, as an image's VOLUME makes: "+
				"use an image without it, or set containerd's ignore_image_defined_volumes", m.Mountpoint)
		}
	}
	return nil
}

// canFill looks all the way down, since a volume starts as a copy of what the image has there.
func canFill(top string, points map[string]bool, access func(string, uint32) error) (can bool) {
	_ = filepath.WalkDir(top, func(name string, entry fs.DirEntry, err error) error { // it returns no error
		switch {
		case entry == nil: // another mount hides it
		case name != top && points[name] && entry.IsDir():
			return fs.SkipDir
		case err != nil: // what cannot be listed may still be entered
			can = access(name, unix.X_OK) == nil
		case entry.IsDir() || entry.Type().IsRegular() && !points[name]:
			can = access(name, unix.W_OK) == nil
		}
		if can {
			return fs.SkipAll
		}
		return nil
	})
	return can
}
