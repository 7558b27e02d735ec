//go:build linux

package container

import (
	"fmt"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/internal/linux/owners"
	"github.com/hotcell-sandbox/hotcell/internal/linux/spawn"
)

// A lender opens private host paths for a sandbox of root's. Such a sandbox has
// ids of its own, which own nothing on the host. So each path is mounted with
// its owner shown as the sandbox's user, as it is when that owner runs hotcell.
type lender struct {
	// uid and gid are the host's ids for the sandbox's user.
	uid, gid int
	// mappings holds a user namespace for each owner and group.
	mappings map[[2]uint32]int
	opened   []int
}

func newLender(uid, gid int) *lender {
	return &lender{uid: uid, gid: gid, mappings: map[[2]uint32]int{}}
}

// lendAll opens the image's layers, the volumes and the private entries. One that fails is left
// for the launcher to open, if others may read it.
func (l *lender) lendAll(r *root) error {
	for _, e := range r.literal() {
		if err := l.open(e); err != nil {
			return fmt.Errorf("cannot open %s: %w", e.From, err)
		}
	}
	for _, e := range r.sources() {
		if !e.Private {
			continue
		}
		lend := l.lendAsOwner
		if e.public && !e.unreadable {
			lend = l.open
		}
		if err := lend(e); err != nil && e.unreadable {
			return fmt.Errorf("cannot lend %s: not all of it is readable by others, and its filesystem gives no id-mapped mount (%w): run chmod -R o+rX on it, or on a copy", e.From, err)
		}
	}
	return nil
}

// open sets the entry's mount. Without the capabilities of the host's root, as in a
// container, it fails.
func (l *lender) open(e *entry) error {
	mount, err := unix.OpenTree(unix.AT_FDCWD, e.From, cloneTree)
	if err != nil {
		return err
	}
	l.opened = append(l.opened, mount)
	if err := unix.MountSetattr(mount, "", wholeTree, e.attributes()); err != nil {
		return err
	}
	e.mount, e.lent = mount, true
	return nil
}

func (l *lender) lendAsOwner(e *entry) error {
	if err := l.open(e); err != nil {
		return err
	}
	return l.mapOwner(e.mount.(int))
}

// literal returns the folders whose files have the very owners that a sandbox is to see.
func (r *root) literal() []*entry {
	all := slices.DeleteFunc(slices.Clone(r.entries), func(e *entry) bool { return !e.volume })
	if r.image != nil {
		all = append(all, r.image.lower)
	}
	return all
}

// mapLayers shows the owners of those as the ids of a new sandbox.
func (l *lender) mapLayers(r *root, pid int) error {
	for _, e := range r.literal() {
		namespace, err := openUserNamespace(pid)
		if err == nil {
			l.opened, err = append(l.opened, namespace), mapIDs(e.mount.(int), namespace)
		}
		if err != nil {
			return fmt.Errorf("%s gives no id-mapped mount, which root needs for an image or a volume (%w): set HOTCELL_HOME to a folder on ext4, XFS or Btrfs, or run hotcell as another user", e.From, err)
		}
	}
	return nil
}

func mapIDs(mount, namespace int) error {
	return unix.MountSetattr(mount, "", wholeTree, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_IDMAP, Userns_fd: uint64(namespace)})
}

func openUserNamespace(pid int) (int, error) {
	return unix.Open("/proc/"+strconv.Itoa(pid)+"/ns/user", unix.O_RDONLY|unix.O_CLOEXEC, 0)
}

func (l *lender) mapOwner(mount int) error {
	var stat unix.Stat_t
	if err := unix.Fstat(mount, &stat); err != nil {
		return err
	}
	owner := [2]uint32{stat.Uid, stat.Gid}
	if _, ok := l.mappings[owner]; !ok {
		namespace, err := mapping(owner, l.uid, l.gid)
		if err != nil {
			return err
		}
		l.opened, l.mappings[owner] = append(l.opened, namespace), namespace
	}
	return mapIDs(mount, l.mappings[owner])
}

// mapping returns a user namespace that maps one owner to a host id. Only a
// process can make one, so a child lives just long enough to be asked for it.
func mapping(owner [2]uint32, uid, gid int) (namespace int, err error) {
	s := &spawn.Script{Flags: unix.CLONE_NEWUSER}
	s.Pause()
	child, err := s.Start()
	if err != nil {
		return 0, err
	}
	if err = owners.WriteMaps(child.Pid, oneID(int(owner[0]), uid), oneID(int(owner[1]), gid)); err == nil {
		namespace, err = openUserNamespace(child.Pid)
	}
	child.Resume()
	_ = child.Await() // it has no step that matters
	_, _ = child.Reap()
	return namespace, err
}

func (l *lender) close() {
	for _, fd := range l.opened {
		_ = unix.Close(fd)
	}
}
