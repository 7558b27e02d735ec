//go:build linux

package nofollow

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// The flags for [Tree.open].
const asFolder, asFile = unix.O_DIRECTORY, unix.O_NONBLOCK | unix.O_NOCTTY

// A Tree is an open folder. Its paths are relative and slash-separated. It keeps
// the folders of the last path open, so a walk costs one open for each.
type Tree struct {
	fds   []int // the root, then one for each of names
	names []string
}

// Open opens the folder dir, whose own path is trusted and may hold links.
func Open(dir string) (*Tree, error) {
	fd, err := openat(unix.AT_FDCWD, dir, unix.O_PATH|unix.O_DIRECTORY)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: dir, Err: err}
	}
	return &Tree{fds: []int{fd}}, nil
}

// Close releases the tree.
func (t *Tree) Close() {
	t.leave(0)
	_ = unix.Close(t.fds[0])
}

// Stat describes path. What lies behind a link is absent.
func (t *Tree) Stat(path string) (Info, error) {
	var stat unix.Stat_t
	dir, name, err := t.parent(path)
	if err == nil {
		err = retry(func() error { return unix.Fstatat(dir, name, &stat, unix.AT_SYMLINK_NOFOLLOW) })
	}
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) {
		return Info{}, nil
	} else if err != nil {
		return Info{}, err
	}
	info := Info{Type: Special, Owner: stat.Uid, Device: stat.Dev, Inode: stat.Ino, Changed: stat.Ctim.Nano(), Modified: stat.Mtim.Nano()}
	switch stat.Mode & unix.S_IFMT {
	case unix.S_IFREG:
		info.Type, info.Executable = File, stat.Mode&unix.S_IXUSR != 0
	case unix.S_IFLNK:
		info.Type = Link
	case unix.S_IFDIR:
		info.Type = Folder
	}
	return info, nil
}

// Target returns where a link points.
func (t *Tree) Target(path string) (string, error) {
	dir, name, err := t.parent(path)
	if err != nil {
		return "", err
	}
	target := make([]byte, unix.PathMax)
	n, err := unix.Readlinkat(dir, name, target)
	return string(target[:max(n, 0)]), err
}

func (t *Tree) open(path string, flags int) (*os.File, error) {
	dir, name, err := t.parent(path)
	if err != nil {
		return nil, err
	}
	fd, err := openat(dir, name, flags|unix.O_RDONLY|unix.O_NOFOLLOW)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), path), nil
}

// parent opens the folder that holds path, a part at a time.
func (t *Tree) parent(path string) (dir int, name string, err error) {
	parts := strings.Split(path, "/")
	if slices.Contains(parts, "..") {
		return 0, "", fs.ErrInvalid
	}
	last := len(parts) - 1
	for i, part := range parts[:last] {
		if i < len(t.names) && t.names[i] == part {
			continue
		}
		t.leave(i)
		fd, err := openat(t.fds[i], part, unix.O_PATH|unix.O_DIRECTORY|unix.O_NOFOLLOW)
		if err != nil {
			return 0, "", err
		}
		t.fds, t.names = append(t.fds, fd), append(t.names, part)
	}
	return t.fds[last], parts[last], nil
}

// leave closes the folders beneath depth.
func (t *Tree) leave(depth int) {
	for _, fd := range t.fds[depth+1:] {
		_ = unix.Close(fd)
	}
	t.fds, t.names = t.fds[:depth+1], t.names[:depth]
}

func openat(dir int, name string, flags int) (fd int, err error) {
	err = retry(func() error {
		fd, err = unix.Openat(dir, name, flags|unix.O_CLOEXEC, 0)
		return err
	})
	return fd, err
}

// retry repeats a call that a signal broke off, as happens on FUSE and NFS.
func retry(call func() error) error {
	for {
		if err := call(); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}
