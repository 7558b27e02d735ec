//go:build linux

package container

import (
	"fmt"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/internal/image"
	"github.com/hotcell-sandbox/hotcell/internal/tier"
)

// An entry is one thing in the sandbox's root.
type entry struct {
	image.Entry
	device bool
	// volume is set for the one kind of bind that can be written.
	volume bool
	// public is set for a private one that keeps its owner, if others may read it.
	public bool
	// unreadable is set for a bind that needs its owner's rights to be read.
	unreadable bool
	// hide lists paths beneath a bound folder to cover.
	hide []string
	// mount is a bind's detached mount: a descriptor, or the step that opens it.
	mount any
	// lent is set if the parent opened it.
	lent bool
}

// The flags that take and change a mount together with those beneath it.
const (
	cloneTree = unix.OPEN_TREE_CLONE | unix.OPEN_TREE_CLOEXEC | unix.AT_RECURSIVE
	wholeTree = unix.AT_EMPTY_PATH | unix.AT_RECURSIVE
)

func (e *entry) isBind() bool { return e.Kind == image.BindFile || e.Kind == image.BindDir }

// attributes are those of every bind. A device on a read-only mount can still be
// written, but its mode and times, which are the host's, cannot be changed.
func (e *entry) attributes() *unix.MountAttr {
	set := uint64(unix.MOUNT_ATTR_RDONLY | unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV)
	if e.device {
		set ^= unix.MOUNT_ATTR_NODEV | unix.MOUNT_ATTR_NOEXEC
	} else if e.volume {
		set ^= unix.MOUNT_ATTR_RDONLY
	}
	return &unix.MountAttr{Attr_set: set, Propagation: unix.MS_PRIVATE}
}

// sources returns the entries that show a path of the host.
func (r *root) sources() []*entry {
	all := slices.DeleteFunc(slices.Clone(r.entries), func(e *entry) bool { return !e.isBind() })
	for _, o := range []*overlay{r.image, r.workspace} {
		if o != nil {
			all = append(all, o.lower)
		}
	}
	return append(all, r.jailed...)
}

// devices are the only ones inside, with the numbers that they must have.
var devices = []struct {
	path         string
	major, minor uint32
}{
	{"/dev/null", 1, 3}, {"/dev/zero", 1, 5}, {"/dev/full", 1, 7},
	{"/dev/random", 1, 8}, {"/dev/urandom", 1, 9}, {"/dev/tty", 5, 0},
}

// cpuFolder is where the C library, and so Python, counts processors.
const cpuFolder = "/sys/devices/system/cpu"

// listEntries returns all that a plan puts in the root, for a sandbox that sees
// the given number of processors.
func listEntries(plan *tier.Plan, cpus int) ([]*entry, error) {
	var entries []*entry
	add := func(kind image.Kind, path, from string) *entry {
		e := &entry{Entry: image.Entry{Kind: kind, Path: path, From: from}}
		entries = append(entries, e)
		return e
	}
	for _, device := range devices {
		var stat unix.Stat_t
		if unix.Stat(device.path, &stat) != nil || stat.Mode&unix.S_IFMT != unix.S_IFCHR || stat.Rdev != unix.Mkdev(device.major, device.minor) {
			return nil, fmt.Errorf("the host's %s is not character device %d:%d: restore it with mknod", device.path, device.major, device.minor)
		}
		add(image.BindFile, device.path, device.path).device = true
	}
	add(image.Link, "/dev/ptmx", "pts/ptmx")
	add(image.Link, "/dev/fd", "/proc/self/fd")
	for fd, name := range []string{"stdin", "stdout", "stderr"} {
		add(image.Link, "/dev/"+name, fmt.Sprint("/proc/self/fd/", fd))
	}
	for _, name := range []string{"online", "possible"} {
		add(image.File, cpuFolder+"/"+name, fmt.Sprintf("0-%d\n", cpus-1))
	}

	// The agent runs from a read-only mount, so that nothing inside can write to
	// the host's binary through /proc.
	self, err := os.Executable()
	if from := plan.Restore; from != nil && from.Agent != "" {
		self = from.Agent
	}
	var info os.FileInfo
	if err == nil {
		info, err = os.Stat(self)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot find hotcell's own binary, which is also the sandbox's agent: %w", err)
	}
	binary := add(image.BindFile, agentPath, self)
	binary.Private, binary.public, binary.unreadable = true, true, info.Mode()&0o005 != 0o005

	for _, e := range plan.Image.Entries {
		entries = append(entries, &entry{Entry: e})
	}
	for _, in := range plan.Inputs {
		e := add(image.BindFile, in.Path, in.Source)
		if e.Private, e.unreadable, e.hide = true, !in.Public, in.Endpoints; in.Folder {
			e.Kind = image.BindDir
		}
	}
	return entries, nil
}
