//go:build linux

// Package scratch measures and removes a host folder that hostile code has
// written. It goes by descriptor and follows no link, and neither a folder that
// forbids entry nor one nested without end stops it.
package scratch

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// MaxDepth is how deep folders may nest. It bounds the descriptors in use.
const MaxDepth = 128

// Usage is what a folder holds.
type Usage struct {
	Bytes, Inodes int64
	// TooDeep is set if some of it lies beyond [MaxDepth], uncounted.
	TooDeep bool
}

// Measure adds up what is in dir, and stops once it has seen more than most
// entries. It passes over what is removed while it looks.
func Measure(dir string, most int64) (u Usage) {
	var walk func(parent int, name string, depth int)
	walk = func(parent int, name string, depth int) {
		_ = each(parent, name, toRead, func(folder int, name string) error {
			if u.Inodes > most {
				return io.EOF
			}
			var stat unix.Stat_t
			if unix.Fstatat(folder, name, &stat, unix.AT_SYMLINK_NOFOLLOW) != nil {
				return nil //nolint:nilerr // It has gone.
			}
			u.Inodes++
			switch {
			case stat.Mode&unix.S_IFMT != unix.S_IFDIR:
				// Each name of a file stands for its share.
				u.Bytes += stat.Blocks * 512 / max(int64(stat.Nlink), 1)
			case depth < MaxDepth:
				u.Bytes += stat.Blocks * 512
				walk(folder, name, depth+1)
			default:
				u.TooDeep = true
			}
			return nil
		})
	}
	walk(unix.AT_FDCWD, dir, 0)
	return u
}

// Unlock lets the owner read all that is in dir, down to a depth. Nothing may be
// writing there. What it cannot change, the reader will find unreadable.
func Unlock(dir string, depth int) { unlock(unix.AT_FDCWD, dir, depth) }

func unlock(parent int, name string, depth int) {
	_ = each(parent, name, toRead, func(folder int, name string) error {
		var stat unix.Stat_t
		_ = unix.Fstatat(folder, name, &stat, unix.AT_SYMLINK_NOFOLLOW) // without it, it has no type
		if kind := stat.Mode & unix.S_IFMT; kind == unix.S_IFDIR && depth > 0 {
			unlock(folder, name, depth-1)
		} else if kind == unix.S_IFREG && stat.Mode&0o400 == 0 {
			_ = unix.Fchmodat(folder, name, stat.Mode|0o400, 0)
		}
		return nil
	})
}

// Remove removes dir and all that is in it. Nothing may be writing there.
func Remove(dir string) error {
	// What lies too deep is moved to the top, for the next pass.
	var moved bool
	var empty func(parent int, name string, depth int) error
	empty = func(parent int, name string, depth int) error {
		return each(parent, name, toEmpty, func(folder int, name string) error {
			err := unix.Unlinkat(folder, name, 0)
			if !errors.Is(err, unix.EISDIR) {
				return err
			}
			if err = unix.Unlinkat(folder, name, unix.AT_REMOVEDIR); !errors.Is(err, unix.ENOTEMPTY) {
				return err
			}
			if depth == MaxDepth {
				moved = true
				// Moving a folder takes the right to write it.
				_ = each(folder, name, toEmpty, func(int, string) error { return io.EOF })
				return unix.Renameat(folder, name, unix.AT_FDCWD, dir+"/"+strconv.FormatUint(rand.Uint64(), 36)) //nolint:gosec // It need only be unique.
			}
			if err := empty(folder, name, depth+1); err != nil {
				return err
			}
			return unix.Unlinkat(folder, name, unix.AT_REMOVEDIR)
		})
	}
	for {
		moved = false
		err := empty(unix.AT_FDCWD, dir, 0)
		if err == nil && moved {
			continue
		} else if err == nil {
			err = unix.Rmdir(dir)
		}
		if _, exists := os.Lstat(dir); err != nil && exists == nil {
			return fmt.Errorf("cannot remove %s: %w", dir, err)
		}
		return nil
	}
}

// The owner's rights that a folder needs.
const toRead, toEmpty = 0o500, 0o700

// each calls visit for the entries of a folder, to which it first gives rights.
func each(parent int, name string, rights uint32, visit func(folder int, name string) error) error {
	handle, err := unix.Openat(parent, name, unix.O_PATH|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(handle)
	var stat unix.Stat_t
	if unix.Fstat(handle, &stat) == nil && stat.Mode&rights != rights {
		// By the handle, since the name may have become a link. The open reports a failure.
		_ = unix.Chmod("/proc/self/fd/"+strconv.Itoa(handle), stat.Mode|rights)
	}
	fd, err := unix.Openat(handle, ".", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	folder := os.NewFile(uintptr(fd), name)
	defer folder.Close()
	for {
		names, err := folder.Readdirnames(1024)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		for _, name := range names {
			if err := visit(fd, name); err != nil {
				return err
			}
		}
	}
}
