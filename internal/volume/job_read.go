//go:build linux

package volume

import (
	"cmp"
	"errors"
	"io"
	"os"
	"path"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// The bounds on a listing, which is kept in memory.
const (
	MaxListed      = 50_000
	maxListedBytes = 8 << 20
)

// describe adds the entry of a file that is pinned.
func (t *task) describe(fd int, p Path) error {
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil {
		return err
	}
	e := Entry{
		Name: path.Base(string(p)), Path: p, Type: "unknown", Size: stat.Size, Mode: stat.Mode & 0o7777, UID: stat.Uid, GID: stat.Gid,
		Accessed: timeOf(stat.Atim), Modified: timeOf(stat.Mtim), Changed: timeOf(stat.Ctim),
	}
	if t.Flat {
		e.UID, e.GID = t.User, t.User
	}
	switch stat.Mode & unix.S_IFMT {
	case unix.S_IFREG:
		e.Type = "file"
	case unix.S_IFDIR:
		e.Type = "directory"
	case unix.S_IFLNK:
		target := make([]byte, unix.PathMax)
		n, err := unix.Readlinkat(fd, "", target)
		if err != nil {
			return err
		}
		e.Type, e.Target = "symlink", string(target[:n])
	}
	if t.listed += len(e.Path) + len(e.Target); len(t.Entries) == MaxListed || t.listed > maxListedBytes {
		return errLongListing
	}
	t.Entries = append(t.Entries, e)
	return nil
}

// timeOf keeps to the years 1 to 9999. A workload can set any, and JSON has only those.
func timeOf(t unix.Timespec) time.Time {
	const first, last = -62135596800, 253402300799
	return time.Unix(min(max(t.Sec, first), last), t.Nsec).UTC()
}

func (t *task) list() error {
	folder, err := t.openFolder(t.Path)
	if err != nil {
		return err
	}
	err = t.walk(folder, t.Path, t.Depth)
	slices.SortFunc(t.Entries, func(a, b Entry) int { return cmp.Compare(a.Path, b.Path) })
	return err
}

// walk closes the folder. It follows no link, and passes over what goes while it looks.
func (t *task) walk(folder *os.File, p Path, depth int) error {
	defer folder.Close()
	for {
		names, err := folder.Readdirnames(1024)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		for _, name := range names {
			if err := t.visit(fdOf(folder), name, p.child(name), depth-1); err != nil && !errors.Is(err, unix.ENOENT) {
				return err
			}
		}
	}
}

func (t *task) visit(folder int, name string, p Path, depth int) error {
	fd, err := pin(folder, name)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	if err := t.describe(fd, p); err != nil || depth == 0 || t.Entries[len(t.Entries)-1].Type != "directory" {
		return err
	}
	inner, err := unix.Openat(fd, ".", unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	return t.walk(os.NewFile(uintptr(inner), name), p, depth)
}

func (t *task) read(out io.Writer) error {
	file, err := t.open(t.Path, os.O_RDONLY)
	if errors.Is(err, unix.ENXIO) { // a socket
		return errSpecial
	} else if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	switch {
	case err != nil:
		return err
	case info.IsDir():
		return unix.EISDIR
	case !info.Mode().IsRegular():
		return errSpecial
	}
	_, err = io.Copy(out, io.LimitReader(file, info.Size()))
	return err
}
