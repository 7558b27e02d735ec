//go:build windows

package hostfs

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/windows"
)

// NoFollow is a flag for [OpenFile], which here never follows a link out of the file's folder.
const NoFollow = 0

// OpenFile is [os.OpenFile] for a file that may be renamed or removed while it is open. Only
// a root opens files with FILE_SHARE_DELETE.
func OpenFile(path string, flags int, mode fs.FileMode) (*os.File, error) {
	root, err := os.OpenRoot(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	defer root.Close()
	return root.OpenFile(filepath.Base(path), flags, mode)
}

// Nameless returns a new file in dir that goes when it is closed, or its process dies.
func Nameless(dir, prefix string) (*os.File, error) {
	if dir == "" {
		dir = os.TempDir()
	}
	return os.OpenFile(filepath.Join(dir, prefix+rand.Text()), os.O_RDWR|os.O_CREATE|os.O_EXCL|windows.O_FILE_FLAG_DELETE_ON_CLOSE, 0o600)
}

// Lock takes a lock on a file. Here a lock also bars reads and writes of the bytes that it
// covers, so it covers one that lies past the end of any file.
func Lock(file *os.File, mode Mode) error {
	var how uint32
	if mode&Exclusive != 0 {
		how |= windows.LOCKFILE_EXCLUSIVE_LOCK
	}
	if mode&NoWait != 0 {
		how |= windows.LOCKFILE_FAIL_IMMEDIATELY
	}
	err := windows.LockFileEx(windows.Handle(file.Fd()), how, 0, 1, 0, &windows.Overlapped{OffsetHigh: math.MaxInt32})
	if errors.Is(err, windows.ERROR_LOCK_VIOLATION) {
		return ErrLocked
	}
	return err
}

// Unlock gives up a lock and closes its file.
func Unlock(file *os.File) error { return file.Close() }

// openToLock opens what stands for a folder in [LockFolder]: a file beside it, since a folder
// takes no lock.
func openToLock(dir string) (*os.File, error) {
	if _, err := os.Stat(dir); err != nil {
		return nil, err
	}
	return os.OpenFile(dir+".lock", os.O_RDWR|os.O_CREATE, 0o600)
}

// Removed reports whether an open file has lost its name.
func Removed(file *os.File, info fs.FileInfo) bool {
	named, err := os.Stat(file.Name())
	return err != nil || !os.SameFile(info, named)
}

// IsOwn is true of every file. Who may use one is up to the access list that it inherits,
// which hotcell does not read.
func IsOwn(fs.FileInfo) bool { return true }

// Identify returns the identity of a file. A listing has no file ids, so the time of its
// creation stands in for the inode.
func Identify(info fs.FileInfo) Identity {
	stat := info.Sys().(*syscall.Win32FileAttributeData)
	created := stat.CreationTime.Nanoseconds()
	return Identity{Inode: uint64(created), Changed: max(created, stat.LastWriteTime.Nanoseconds())}
}

// Exists reports whether there is anything at a path.
func Exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// CheckFolder says why the caller could make no file in dir, by trying.
func CheckFolder(dir string) error {
	file, err := Nameless(dir, ".hotcell-")
	if err != nil {
		return errors.Unwrap(err) // less the name of the trial
	}
	return file.Close()
}

// CheckFile says why the caller could not write a file that is there.
func CheckFile(path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return errors.Unwrap(err)
	}
	return file.Close()
}

// DiskOf returns the room on the filesystem that holds dir.
func DiskOf(dir string) (Disk, error) {
	var free, size uint64
	name, err := windows.UTF16PtrFromString(dir)
	if err == nil {
		err = windows.GetDiskFreeSpaceEx(name, &free, &size, nil)
	}
	return Disk{Size: int64(size), Free: int64(free), FreeInodes: -1}, err
}

// Sync returns once a file is on disk. A folder cannot be flushed: its entries are left to
// the filesystem's journal.
func Sync(path string) error {
	if info, err := os.Stat(path); err != nil || info.IsDir() {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

// IsBrokenPipe reports whether a write failed because its reader has left.
func IsBrokenPipe(err error) bool {
	return errors.Is(err, windows.ERROR_NO_DATA) || errors.Is(err, windows.ERROR_BROKEN_PIPE) || errors.Is(err, syscall.EPIPE)
}
