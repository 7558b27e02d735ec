// Package hostfs is what package os lacks for files to behave alike on Linux, macOS and
// Windows: locks, owners, free space, and names that change under an open file.
package hostfs

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
)

// A Mode says how to take a lock. The system gives a lock up when its file is closed or its
// process dies. It keeps out other locks, and no reader or writer.
type Mode int

// The modes. NoWait is added to one of the others.
const (
	Shared Mode = 1 << iota
	Exclusive
	NoWait
)

// ErrLocked means that a lock with [NoWait] is held by another.
var ErrLocked = errors.New("the file is locked")

// An Identity tells a file from one that later takes its place, and from its own earlier state.
type Identity struct {
	Device, Inode uint64
	Owner         uint32
	// Changed is the ctime, in nanoseconds since 1970.
	Changed int64
}

// A Disk is the room on a filesystem.
type Disk struct {
	Size, Free int64
	// FreeInodes is negative where they have no bound.
	FreeInodes int64
}

// Resolve returns the absolute path, with no links, that the kernel would open. It cleans nothing
// first, since a .. after a link leaves the link's target.
func Resolve(path string) (string, error) {
	if !filepath.IsAbs(path) {
		current, err := os.Getwd()
		if err != nil {
			return "", err
		}
		path = current + string(filepath.Separator) + path
	}
	return filepath.EvalSymlinks(path)
}

// Beneath returns the way from dir to path, with slashes, if path is dir or lies in it. Both are
// absolute, and have no links.
func Beneath(dir, path string) (name string, inside bool) {
	// As Rel does on Windows. On macOS too, one folder can be spelled in any case.
	if runtime.GOOS == "darwin" && len(path) >= len(dir) && strings.EqualFold(path[:len(dir)], dir) {
		dir = path[:len(dir)]
	}
	name, err := filepath.Rel(dir, path)
	if name = filepath.ToSlash(name); err != nil || strings.HasPrefix(name+"/", "../") {
		return "", false
	}
	return name, true
}

// IsLink reports whether a file leads elsewhere. On Windows a junction does too.
func IsLink(mode fs.FileMode) bool { return mode&(fs.ModeSymlink|fs.ModeIrregular) != 0 }

// LockFolder takes a lock on a folder, until the result is closed.
func LockFolder(dir string, mode Mode) (io.Closer, error) {
	file, err := openToLock(dir)
	if err != nil {
		return nil, err
	} else if err := Lock(file, mode); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}
