//go:build unix

package hostfs

import (
	"errors"
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// NoFollow is a flag for [OpenFile], which then fails at a link.
const NoFollow = unix.O_NOFOLLOW

// OpenFile is [os.OpenFile] for a file that may be renamed or removed while it is open. It
// spares a regular file the four system calls by which package os finds that it cannot be polled.
func OpenFile(path string, flags int, mode fs.FileMode) (*os.File, error) {
	for {
		fd, err := unix.Open(path, flags|unix.O_CLOEXEC, uint32(mode.Perm()))
		if err == nil {
			return os.NewFile(uintptr(fd), path), nil
		} else if !errors.Is(err, unix.EINTR) {
			return nil, &fs.PathError{Op: "open", Path: path, Err: err}
		}
	}
}

// Nameless returns a new file in dir that goes when it is closed, or its process dies.
func Nameless(dir, prefix string) (*os.File, error) {
	file, err := os.CreateTemp(dir, prefix)
	if err != nil {
		return nil, err
	} else if err := os.Remove(file.Name()); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// Lock takes a lock on a file.
func Lock(file *os.File, mode Mode) error {
	how := unix.LOCK_SH
	if mode&Exclusive != 0 {
		how = unix.LOCK_EX
	}
	if mode&NoWait != 0 {
		how |= unix.LOCK_NB
	}
	for {
		switch err := unix.Flock(int(file.Fd()), how); {
		case errors.Is(err, unix.EINTR):
		case errors.Is(err, unix.EWOULDBLOCK):
			return ErrLocked
		default:
			return err
		}
	}
}

// Unlock gives up a lock and closes its file. Closing alone would leave the lock to any child
// that has not yet executed.
func Unlock(file *os.File) error {
	return errors.Join(unix.Flock(int(file.Fd()), unix.LOCK_UN), file.Close())
}

// openToLock opens what stands for a folder in [LockFolder].
func openToLock(dir string) (*os.File, error) { return os.Open(dir) }

// Removed reports whether an open file has lost its name.
func Removed(_ *os.File, info fs.FileInfo) bool { return info.Sys().(*syscall.Stat_t).Nlink == 0 }

// IsOwn reports whether a file belongs to the caller, and not everyone may write it.
func IsOwn(info fs.FileInfo) bool {
	return int(info.Sys().(*syscall.Stat_t).Uid) == os.Geteuid() && info.Mode()&0o002 == 0
}

// Identify returns the identity of a file.
func Identify(info fs.FileInfo) Identity {
	stat := info.Sys().(*syscall.Stat_t)
	return Identity{Device: uint64(stat.Dev), Inode: stat.Ino, Owner: stat.Uid, Changed: changed(stat)} //nolint:unconvert // Not on macOS.
}

// Exists reports whether there is anything at a path.
func Exists(path string) bool { return unix.Access(path, unix.F_OK) == nil }

// CheckFolder says why the caller could make no file in dir.
func CheckFolder(dir string) error { return unix.Access(dir+"/", unix.W_OK|unix.X_OK) }

// CheckFile says why the caller could not write a file that is there.
func CheckFile(path string) error { return unix.Access(path, unix.W_OK) }

// DiskOf returns the room on the filesystem that holds dir.
func DiskOf(dir string) (Disk, error) {
	var stat unix.Statfs_t
	if err := unix.Statfs(dir, &stat); err != nil {
		return Disk{}, err
	}
	block := int64(stat.Bsize) //nolint:unconvert // Not on macOS.
	disk := Disk{Size: int64(stat.Blocks) * block, Free: int64(stat.Bavail) * block, FreeInodes: int64(stat.Ffree)}
	if stat.Files == 0 {
		disk.FreeInodes = -1
	}
	return disk, nil
}

// Sync returns once a file, or a folder's entries, are on disk.
func Sync(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

// IsBrokenPipe reports whether a write failed because its reader has left.
func IsBrokenPipe(err error) bool { return errors.Is(err, unix.EPIPE) }
