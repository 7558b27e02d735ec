//go:build linux

package container

import (
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/internal/linux/disk"
	"github.com/hotcell-sandbox/hotcell/internal/linux/spawn"
)

// A scratch is the one filesystem that holds all that a sandbox can write, so that
// one quota covers it. It is a tmpfs, unless it has a disk or a folder.
type scratch struct {
	bytes, inodes int64
	disk          *disk.Disk
	shape         disk.Shape
	// folder is on the host, where only a watcher bounds it.
	folder string

	// source is the detached mount of a disk or folder, and filler a file that takes
	// up what a disk has over the limit.
	source any
	filler *spawn.Step
	// spareBytes and spareInodes are what the launcher itself uses.
	spareBytes, spareInodes int64
}

func (c *scratch) inMemory() bool { return c.disk == nil && c.folder == "" }

func (c *scratch) open(s *spawn.Script) {
	if c.disk != nil {
		c.source = c.disk.Mount
	} else if c.folder != "" {
		const what = "open the scratch folder"
		attributes := &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV, Propagation: unix.MS_PRIVATE}
		c.source = s.Call(what, unix.SYS_OPEN_TREE, unix.AT_FDCWD, c.folder, cloneTree)
		s.Call(what, unix.SYS_MOUNT_SETATTR, c.source, "", wholeTree, attributes, unix.MOUNT_ATTR_SIZE_VER0)
	}
}

// enter mounts the scratch and makes it the current folder.
func (c *scratch) enter(s *spawn.Script) {
	// Any folder would do to hold it for a moment.
	const what, at = "mount the scratch", "/dev"
	if c.inMemory() {
		s.Call(what, unix.SYS_MOUNT, "tmpfs", at, "tmpfs", noSetuidOrDevices, "mode=700")
	} else {
		s.Call(what, unix.SYS_MOVE_MOUNT, c.source, "", unix.AT_FDCWD, at, unix.MOVE_MOUNT_F_EMPTY_PATH)
	}
	s.Call(what, unix.SYS_CHDIR, at)
	if c.spareBytes, c.spareInodes = 0, 1; c.disk != nil {
		c.filler = s.Open(what, "filler", unix.O_WRONLY|unix.O_CREAT, 0o600)
	}
}

func (c *scratch) mkdir(s *spawn.Script, dir string, mode int) {
	s.Call("make "+dir+" in the scratch", unix.SYS_MKDIRAT, unix.AT_FDCWD, dir, mode)
	c.allow(0)
}

// allow adds to the quota a file or folder that the launcher makes.
func (c *scratch) allow(size int) {
	blocks := (int64(size) + disk.BlockSize - 1) / disk.BlockSize
	if !c.inMemory() {
		blocks = max(blocks, 1)
	}
	c.spareBytes, c.spareInodes = c.spareBytes+blocks*disk.BlockSize, c.spareInodes+1
}

func (c *scratch) limit(s *spawn.Script) {
	const what = "limit the scratch"
	if c.inMemory() {
		// Neither figure may be 0, which to tmpfs means no limit.
		quota := fmt.Sprintf("size=%d,nr_inodes=%d", max(c.bytes, 1)+c.spareBytes, c.inodes+c.spareInodes)
		s.Call(what, unix.SYS_MOUNT, 0, sharedMemory, 0, unix.MS_REMOUNT|noSetuidOrDevices, quota)
	} else if c.disk != nil && c.disk.Free > c.bytes+c.spareBytes {
		s.Call(what, unix.SYS_FALLOCATE, c.filler, 0, 0, int(c.disk.Free-c.bytes-c.spareBytes))
	}
}
