//go:build linux

package volume

import (
	"cmp"
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/internal/linux/scratch"
)

// update describes a path, after any change to its metadata.
func (t *task) update() error {
	parent, err := t.openFolder(t.Path.parent())
	if err != nil {
		return err
	}
	defer parent.Close()
	fd, err := pin(fdOf(parent), t.Path.base())
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	if err := t.apply(fd, t.Metadata); err != nil {
		return err
	}
	return t.describe(fd, t.Path)
}

// apply sets the metadata of a file that is pinned.
func (t *task) apply(fd int, m Metadata) error {
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil {
		return err
	} else if m.Mode != nil && stat.Mode&unix.S_IFMT == unix.S_IFLNK {
		return errLinkMode
	}
	if !t.Flat && (m.UID != nil || m.GID != nil) {
		if err := unix.Fchownat(fd, "", int(*cmp.Or(m.UID, &stat.Uid)), int(*cmp.Or(m.GID, &stat.Gid)), unix.AT_EMPTY_PATH); err != nil {
			return err
		}
	}
	if m.Mode == nil {
		return nil
	}
	return unix.Chmod(pathOf(fd), *m.Mode)
}

// fresh returns the metadata of something new.
func (t *task) fresh(mode uint32) Metadata {
	return Metadata{cmp.Or(t.UID, &t.User), cmp.Or(t.GID, &t.User), &mode}
}

func (t *task) makeDir() error {
	open := t.openFolder
	if t.Force {
		open = t.ensure
		if folder, err := t.openFolder(t.Path); err == nil {
			defer folder.Close()
			return t.describe(fdOf(folder), t.Path)
		}
	}
	parent, err := open(t.Path.parent())
	if err != nil {
		return err
	}
	defer parent.Close()
	fd, err := t.makeIn(parent, t.Path.base(), *cmp.Or(t.Mode, new(uint32(folderMode))))
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	return t.describe(fd, t.Path)
}

// makeIn makes a folder, and pins it.
func (t *task) makeIn(parent *os.File, name string, mode uint32) (int, error) {
	if t.MoreEntries >= t.Spare {
		return -1, errNoEntries
	} else if err := unix.Mkdirat(fdOf(parent), name, 0o700); err != nil {
		return -1, err
	}
	t.MoreEntries, t.MoreBytes = t.MoreEntries+1, t.MoreBytes+block
	fd, err := unix.Openat(fdOf(parent), name, unix.O_PATH|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1, err
	} else if err := cmp.Or(t.apply(fd, t.fresh(mode)), parent.Sync()); err != nil {
		_ = unix.Close(fd)
		return -1, err
	}
	return fd, nil
}

// ensure opens a folder, which it makes if need be, with those above it.
func (t *task) ensure(p Path) (*os.File, error) {
	folder, err := t.openFolder(p)
	if !errors.Is(err, unix.ENOENT) || p == "/" {
		return folder, err
	}
	parent, err := t.ensure(p.parent())
	if err != nil {
		return nil, err
	}
	defer parent.Close()
	if fd, err := t.makeIn(parent, p.base(), folderMode); err == nil {
		_ = unix.Close(fd)
	} else if !errors.Is(err, unix.EEXIST) {
		return nil, err
	}
	return t.openFolder(p)
}

// place renames the staged file to its path. So it opens nothing that is there, and
// replaces a link rather than its target.
func (t *task) place() error {
	parent, err := t.ensure(t.Path.parent())
	if err != nil {
		return err
	}
	defer parent.Close()
	fd, err := pin(unix.AT_FDCWD, t.Staged)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	var old, staged unix.Stat_t
	replaces := unix.Fstatat(fdOf(parent), t.Path.base(), &old, unix.AT_SYMLINK_NOFOLLOW) == nil
	m, flags := t.fresh(*cmp.Or(t.Mode, new(uint32(fileMode)))), uint(unix.RENAME_NOREPLACE)
	switch kind := old.Mode & unix.S_IFMT; {
	case kind == unix.S_IFDIR:
		return unix.EISDIR
	case kind == unix.S_IFREG:
		// As if it had been written over.
		m = Metadata{cmp.Or(t.UID, &old.Uid), cmp.Or(t.GID, &old.Gid), cmp.Or(t.Mode, new(old.Mode&0o777))}
	case !replaces && t.MoreEntries >= t.Spare:
		return errNoEntries
	}
	if t.Force {
		flags = 0
	}
	if err := cmp.Or(t.apply(fd, m), unix.Fstat(fd, &staged)); err != nil {
		return err
	} else if err := unix.Renameat2(unix.AT_FDCWD, t.Staged, fdOf(parent), t.Path.base(), flags); err != nil {
		return err
	}
	if t.MoreBytes, t.MoreEntries = t.MoreBytes+staged.Blocks*512, t.MoreEntries+1; replaces {
		t.freed(&old)
	}
	return cmp.Or(parent.Sync(), t.describe(fd, t.Path))
}

// freed counts a name that is gone. A file with another keeps its blocks.
func (t *task) freed(stat *unix.Stat_t) {
	if t.MoreEntries--; stat.Nlink == 1 {
		t.MoreBytes -= stat.Blocks * 512
	}
}

func (t *task) remove() error {
	parent, err := t.openFolder(t.Path.parent())
	if err != nil {
		return err
	}
	defer parent.Close()
	fd, err := pin(fdOf(parent), t.Path.base())
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil {
		return err
	}
	flags := 0
	if t.Recount = stat.Mode&unix.S_IFMT == unix.S_IFDIR; t.Recount {
		// By its descriptor, since its name may become a link. That empties it and no more,
		// and the unlink says if anything is left.
		_ = unix.Chmod(pathOf(fd), stat.Mode|0o700)
		_ = scratch.Remove(pathOf(fd) + "/.")
		flags = unix.AT_REMOVEDIR
	}
	if err := unix.Unlinkat(fdOf(parent), t.Path.base(), flags); err != nil {
		return err
	} else if !t.Recount {
		t.freed(&stat)
	}
	return parent.Sync()
}
