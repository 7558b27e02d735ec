//go:build linux

package workspace

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
)

type copier struct {
	*Folder
	stamps map[string]wire.Stamp
	target string
	own    func(path string) error
	// inMemory is set on a tmpfs, where a write through a mapping may change no time.
	inMemory bool
}

// Copy fills the empty folder target with all that [Folder.Walk] visits. It calls own for each new path.
func (f *Folder) Copy(target string, own func(path string) error) (Copy, error) {
	c := &copier{Folder: f, target: target, own: own, stamps: map[string]wire.Stamp{}, inMemory: filesystemOf(target) == unix.TMPFS_MAGIC}
	made, err := f.Walk(c.entry)
	if err != nil {
		return Copy{}, f.CannotCopy(err)
	}
	made.Stamps = c.stamps
	return made, nil
}

// CannotCopy explains the failure of a walk that was to copy the folder.
func (f *Folder) CannotCopy(err error) error {
	if errors.Is(err, fs.ErrPermission) {
		err = fmt.Errorf("%w: make it readable, or hide it with --exclude", err)
	}
	return fmt.Errorf("cannot copy the workspace %s: %w", f.Dir, err)
}

func (c *copier) entry(name string, info fs.FileInfo, content io.Reader) (err error) {
	target := filepath.Join(c.target, name)
	switch {
	case name == ".":
		return nil
	case info.IsDir():
		if err := os.Mkdir(target, 0o700); err != nil {
			return err
		}
		return errors.Join(os.Chmod(target, info.Mode().Perm()|0o700), c.own(target))
	case info.Mode().IsRegular():
		err = c.file(content.(*io.LimitedReader), info, target)
	default:
		link, _ := io.ReadAll(content) // it is a string
		err = os.Symlink(string(link), target)
	}
	if err != nil {
		return err
	}
	var stat syscall.Stat_t
	if err := errors.Join(c.own(target), syscall.Lstat(target, &stat)); err != nil {
		return err
	}
	if !c.inMemory || !info.Mode().IsRegular() || wire.IsRepository(info.Name()) {
		c.stamps[name] = wire.Stamp{Inode: stat.Ino, Changed: stat.Ctim.Nano(), Modified: stat.Mtim.Nano()}
	}
	return nil
}

func (c *copier) file(from *io.LimitedReader, info fs.FileInfo, target string) error {
	to, err := os.OpenFile(target, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	const step = 64 << 20
	for left := from.N; left > 0 && err == nil; left -= step {
		_, err = io.Copy(to, io.LimitReader(from.R, min(left, step))) // which shares the blocks, on a filesystem that can
		err = errors.Join(err, c.canceled())
	}
	return errors.Join(err, to.Chmod(info.Mode().Perm()|0o400), to.Close(), os.Chtimes(target, time.Time{}, info.ModTime()))
}
