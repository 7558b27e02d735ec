//go:build linux

package boot

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"

	"golang.org/x/sys/unix"
)

// Where the disks are mounted, and the sandbox's root is put together. It sees only the last.
const image, scratch, lent, root = "/image", "/scratch", "/lent", "/sandbox"

const imageUpper = scratch + "/root"

// inert is for a mount on which no program or device gives more than its user has.
const inert = unix.MS_NOSUID | unix.MS_NODEV

// buildRoot lays the scratch over the image, and seals the folders that are the kernel's or hotcell's.
func (g *guest) buildRoot() error {
	// Nothing here outlives the guest, so nothing is made durable.
	if err := errors.Join(mount("/dev/"+g.disks.image, image, "erofs", unix.MS_RDONLY, ""),
		mount("/dev/"+g.disks.scratch, scratch, "ext4", inert, "noinit_itable,nobarrier,nombcache,inode_readahead_blks=0")); err != nil {
		return err
	} else if err := overlay(image, imageUpper, root); err != nil {
		return err
	}
	own := path.Dir(AgentPath)
	for _, dir := range []string{"/proc", "/sys", "/dev", own} {
		if err := g.make(&Entry{Path: []byte(dir), Mode: fs.ModeDir | 0o755}); err != nil {
			return err
		}
	}
	err := errors.Join(
		mount("tmpfs", root+"/dev", "tmpfs", unix.MS_NOSUID|unix.MS_NOEXEC, "mode=755"), makeDevices(),
		mount("devpts", root+"/dev/pts", "devpts", unix.MS_NOSUID|unix.MS_NOEXEC, "newinstance,ptmxmode=666,mode=620"),
		unix.Mkdir(scratch+"/shm", 0o1777), mount(scratch+"/shm", root+SharedMemory, "", unix.MS_BIND, ""),
		mount("/sys", root+"/sys", "", unix.MS_BIND|unix.MS_REC, ""),
		mount("tmpfs", root+own, "tmpfs", inert, "mode=755"),
		os.WriteFile(root+AgentPath, nil, 0o555), unix.Mount(InitPath, root+AgentPath, "", unix.MS_BIND, ""))
	if err != nil {
		return err
	} else if err := g.makeAll(g.Entries); err != nil {
		return err
	}
	for _, sealed := range []string{"/dev", "/sys", cgroups, own, AgentPath} {
		if err := unix.MountSetattr(unix.AT_FDCWD, root+sealed, 0, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}); err != nil {
			return fmt.Errorf("cannot make %s read-only: %w", sealed, err)
		}
	}
	g.quota = quota{reserve: "/sys/fs/ext4/" + g.disks.scratch + "/reserved_clusters", bytes: g.Disk, inodes: g.Inodes}
	return g.quota.apply()
}

// makeDevices makes the only ones that a sandbox has. None leads to a disk or to the channel.
func makeDevices() (err error) {
	for name, number := range map[string][2]uint32{"null": {1, 3}, "zero": {1, 5}, "full": {1, 7}, "random": {1, 8}, "urandom": {1, 9}, "tty": {5, 0}} {
		err = errors.Join(err, unix.Mknod(root+"/dev/"+name, unix.S_IFCHR|0o666, int(unix.Mkdev(number[0], number[1]))))
	}
	const fds = "/proc/self/fd"
	for name, target := range map[string]string{"ptmx": "pts/ptmx", "fd": fds, "stdin": fds + "/0", "stdout": fds + "/1", "stderr": fds + "/2"} {
		err = errors.Join(err, os.Symlink(target, root+"/dev/"+name))
	}
	return err
}

// mount makes its folder first.
func mount(source, dir, kind string, flags uintptr, options string) error {
	if err := errors.Join(os.MkdirAll(dir, 0o755), unix.Mount(source, dir, kind, flags, options)); err != nil {
		return fmt.Errorf("cannot mount %s on %s: %w", source, dir, err)
	}
	return nil
}

// overlay mounts a writable view of lower, whose changes go to the new folder upper.
func overlay(lower, upper, at string) error {
	if err := errors.Join(os.Mkdir(upper, 0o755), os.Mkdir(upper+".work", 0o700)); err != nil {
		return err
	}
	// As in a container, so that the agent reads the changes in the same way.
	return mount("overlay", at, "overlay", inert, "userxattr,volatile,xino=off,lowerdir="+lower+",upperdir="+upper+",workdir="+upper+".work")
}

func (g *guest) makeAll(entries []Entry) error {
	for i := range entries {
		if err := g.make(&entries[i]); err != nil {
			return err
		}
	}
	return nil
}

// make puts an entry in the root, in place of a file or link of the image's.
func (g *guest) make(e *Entry) (err error) {
	name := string(e.Path)
	if dir := path.Dir(name); dir != "/" {
		if err := g.make(&Entry{Path: []byte(dir), Mode: fs.ModeDir | 0o755, Owned: e.Owned && e.Lent != ""}); err != nil {
			return err
		}
	}
	at := root + name
	switch was, absent := os.Lstat(at); {
	// A link would lead out of the root, since this process is not within it.
	case absent == nil && e.Mode.IsDir() != was.IsDir():
		err = unix.ENOTDIR
	case absent == nil && (e.Mode.IsDir() || e.Lent != "" && was.Mode().IsRegular()):
	case absent == nil:
		err = errors.Join(os.Remove(at), g.create(at, e))
	default:
		err = g.create(at, e)
	}
	if err == nil && e.Lent != "" {
		err = unix.Mount(lent+"/"+e.Lent, at, "", unix.MS_BIND, "")
	}
	if errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.EROFS) {
		return fmt.Errorf("cannot make %s: something else is there, or it lies in a folder that is lent: choose another destination", name)
	} else if err != nil {
		return fmt.Errorf("cannot make %s: %w", name, err)
	}
	return nil
}

func (g *guest) create(at string, e *Entry) (err error) {
	switch e.Mode.Type() {
	case fs.ModeDir:
		err = os.Mkdir(at, e.Mode)
	case fs.ModeSymlink:
		err = os.Symlink(string(e.Content), at)
	default:
		err = os.WriteFile(at, e.Content, e.Mode)
	}
	if err == nil && e.Owned {
		err = os.Lchown(at, g.Owner[0], g.Owner[1])
	}
	return err
}
