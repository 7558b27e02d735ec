//go:build linux

// Package disk makes a throwaway filesystem of a fixed size, which takes root. It
// has no name on the host: its file is unlinked, its loop device clears itself and
// its mount is detached, so the kernel frees all three however hotcell ends.
package disk

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"
)

// BlockSize is the least that a file or folder takes.
const BlockSize = 4096

// A Disk is an empty ext4 filesystem.
type Disk struct {
	// Mount is the descriptor of its detached mount, with nosuid and nodev.
	Mount int
	// Free is how many bytes can be written to it.
	Free int64
}

// New makes a disk, kept in the host folder dir, with room for at least the given
// bytes and inodes. It takes only as much of the host's disk as has been written.
func New(dir string, size, inodes int64) (*Disk, error) {
	total := totalSize(size, inodes)
	file, err := sparseFile(dir, total)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	blank, err := blankFor(dir, total, inodes)
	if err != nil {
		return nil, err
	}
	device, err := attach(file)
	if err != nil {
		return nil, fmt.Errorf("no loop device: %w", err)
	}
	defer device.Close()
	// To the device and not the file, so that the mount finds them in its cache.
	for offset, block := range blank {
		if _, err := device.WriteAt(block, offset); err != nil {
			return nil, err
		}
	}
	d := new(Disk)
	if d.Mount, err = mount(device.Name()); err != nil {
		return nil, fmt.Errorf("cannot mount ext4: %w", err)
	}
	// Or its first file would load the bitmaps of every group. It works without this too.
	_ = os.WriteFile("/sys/fs/ext4/"+filepath.Base(device.Name())+"/mb_prefetch", []byte("1"), 0)
	var fs unix.Statfs_t
	if err := unix.Fstatfs(d.Mount, &fs); err != nil {
		d.Close()
		return nil, err
	}
	d.Free = int64(fs.Bavail) * fs.Bsize
	return d, nil
}

func attach(file *os.File) (*os.File, error) {
	control, err := os.OpenFile("/dev/loop-control", os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer control.Close()
	// Direct I/O keeps the host from caching each block a second time.
	config := &unix.LoopConfig{Fd: uint32(file.Fd()), Size: BlockSize, Info: unix.LoopInfo64{Flags: unix.LO_FLAGS_AUTOCLEAR | unix.LO_FLAGS_DIRECT_IO}}
	for range 1000 {
		number, err := unix.IoctlRetInt(int(control.Fd()), unix.LOOP_CTL_GET_FREE)
		if err != nil {
			return nil, err
		}
		device, err := os.OpenFile("/dev/loop"+strconv.Itoa(number), os.O_RDWR, 0)
		if err == nil {
			if err = unix.IoctlLoopConfigure(int(device.Fd()), config); err == nil {
				return device, nil
			}
			_ = device.Close()
		}
		// Another process took it first, or it is still being cleared.
		if !errors.Is(err, unix.EBUSY) && !errors.Is(err, unix.ENXIO) {
			return nil, err
		}
	}
	return nil, unix.EBUSY
}

func mount(device string) (int, error) {
	fs, err := unix.Fsopen("ext4", unix.FSOPEN_CLOEXEC)
	if err != nil {
		return 0, err
	}
	defer unix.Close(fs)
	// Nothing is read ahead, which an idle sandbox would pay for, or is made durable.
	err = errors.Join(unix.FsconfigSetString(fs, "source", device), unix.FsconfigSetString(fs, "inode_readahead_blks", "0"))
	for _, flag := range [...]string{"noinit_itable", "no_prefetch_block_bitmaps", "nobarrier", "nombcache"} {
		err = errors.Join(err, unix.FsconfigSetFlag(fs, flag))
	}
	if err := errors.Join(err, unix.FsconfigCreate(fs)); err != nil {
		return 0, err
	}
	return unix.Fsmount(fs, unix.FSMOUNT_CLOEXEC, unix.MOUNT_ATTR_NOSUID|unix.MOUNT_ATTR_NODEV)
}

// Close lets go of the disk, and spares the host from writing out what is cached.
func (d *Disk) Close() {
	const shutdown, withoutFlush = 0x8004587d, 2 // EXT4_IOC_SHUTDOWN
	if root, err := unix.Openat(d.Mount, ".", unix.O_RDONLY|unix.O_CLOEXEC, 0); err == nil {
		_ = unix.IoctlSetPointerInt(root, shutdown, withoutFlush) // without it, only slower
		_ = unix.Close(root)
	}
	// The unmount mostly waits for the kernel, and nothing can reach the disk by now.
	unmounting <- struct{}{}
	go func() {
		_ = unix.Close(d.Mount)
		<-unmounting
	}()
}

// unmounting holds a token for each disk that is on its way out.
var unmounting = make(chan struct{}, 8)
