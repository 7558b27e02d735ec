//go:build linux

package workspace

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
	"github.com/hotcell-sandbox/hotcell/internal/input"
	"github.com/hotcell-sandbox/hotcell/internal/linux/scratch"
)

// maxCopy bounds the bytes of a copy, holes included.
const maxCopy = 20 << 30

// A copier copies through a root, so that a link put there meanwhile leads
// nowhere else.
type copier struct {
	*Folder
	made    Copy
	target  string
	own     func(path string) error
	entries int
	// inMemory is set on a tmpfs, where a write through a mapping may change no time.
	inMemory bool
}

// Copy fills the empty folder target with all that is visible, but for sockets,
// FIFOs and devices. It calls own for each new path, and hides any mount of the
// kernel's own files that it meets.
func (f *Folder) Copy(target string, own func(path string) error) (Copy, error) {
	c := &copier{Folder: f, target: target, own: own, made: Copy{Stamps: map[string]wire.Stamp{}, Folders: map[string]uint64{}}}
	c.inMemory = filesystemOf(target) == unix.TMPFS_MAGIC
	source, err := os.OpenRoot(f.Dir)
	if err == nil {
		err = errors.Join(c.folder(source, "."), source.Close())
	}
	if errors.Is(err, fs.ErrPermission) {
		err = fmt.Errorf("%w: make it readable, or hide it with --exclude", err)
	}
	if err != nil {
		return Copy{}, fmt.Errorf("cannot copy the workspace %s: %w", f.Dir, err)
	}
	return c.made, nil
}

func (c *copier) folder(source *os.Root, dir string) error {
	folder, err := source.Open(".")
	if err != nil {
		return err
	}
	var stat syscall.Stat_t
	entries, err := folder.ReadDir(0)
	if err = errors.Join(err, syscall.Fstat(int(folder.Fd()), &stat), folder.Close()); err != nil {
		return err
	}
	c.made.Folders[dir] = stat.Ino
	if c.entries += len(entries); c.entries > input.MaxEntries {
		return fmt.Errorf("it holds more than %d entries: name a smaller folder, or hide some with --exclude", input.MaxEntries)
	}
	for _, entry := range entries {
		if err := c.canceled(); err != nil {
			return err
		}
		if name := path.Join(dir, entry.Name()); !c.hidden[name] {
			// ErrNotExist: it was removed since its folder was read.
			if err := c.entry(source, entry, name); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
	}
	return nil
}

func (c *copier) entry(source *os.Root, entry fs.DirEntry, name string) error {
	target := filepath.Join(c.target, name)
	info, err := entry.Info()
	switch {
	case err != nil:
		return err
	case info.IsDir() && c.isKernels(name):
		c.hidden[name] = true
		return nil
	case info.IsDir() && strings.Count(name, "/")+1 >= scratch.MaxDepth:
		return fmt.Errorf("%.200q lies %d folders deep, which is more than can be watched: hide it with --exclude", name, scratch.MaxDepth)
	case info.IsDir():
		inner, err := source.OpenRoot(entry.Name())
		if err != nil {
			return fmt.Errorf("in %s: %w", path.Dir(name), err)
		}
		defer inner.Close()
		if err := os.Mkdir(target, 0o700); err != nil {
			return err
		}
		return errors.Join(c.folder(inner, name), os.Chmod(target, info.Mode().Perm()|0o700), c.own(target))
	case info.Mode().IsRegular():
		err = c.file(source, entry.Name(), target)
	case info.Mode().Type() == fs.ModeSymlink:
		var link string
		if link, err = source.Readlink(entry.Name()); err == nil {
			err = os.Symlink(link, target)
		}
	default:
		return nil
	}
	if err != nil {
		return fmt.Errorf("in %s: %w", path.Dir(name), err)
	}
	var stat syscall.Stat_t
	if err := errors.Join(c.own(target), syscall.Lstat(target, &stat)); err != nil {
		return err
	}
	if !c.inMemory || !info.Mode().IsRegular() || wire.IsRepository(entry.Name()) {
		c.made.Stamps[name] = wire.Stamp{Inode: stat.Ino, Changed: stat.Ctim.Nano(), Modified: stat.Mtim.Nano()}
	}
	return nil
}

func (c *copier) file(source *os.Root, name, target string) error {
	// Non-blocking, in case it has become a FIFO.
	from, err := source.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return err
	}
	defer from.Close()
	info, err := from.Stat()
	if err != nil {
		return err
	}
	if info.Size() > maxCopy-c.made.Bytes {
		return fmt.Errorf("with %.200q it is over %d GiB: name a smaller folder, or hide some with --exclude", name, maxCopy>>30)
	}
	c.made.Bytes += info.Size()
	to, err := os.OpenFile(target, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	const step = 64 << 20
	for left := info.Size(); left > 0 && err == nil; left -= step {
		_, err = io.Copy(to, io.LimitReader(from, min(left, step))) // which shares the blocks, on a filesystem that can
		err = errors.Join(err, c.canceled())
	}
	return errors.Join(err, to.Chmod(info.Mode().Perm()|0o400), to.Close(), os.Chtimes(target, time.Time{}, info.ModTime()))
}
