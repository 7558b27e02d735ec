//go:build linux

package workspace

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"syscall"

	"github.com/hotcell-sandbox/hotcell/internal/input"
	"github.com/hotcell-sandbox/hotcell/internal/linux/scratch"
)

// MaxCopy bounds the bytes of a copy, holes included.
const MaxCopy = 20 << 30

// A Visit is given one path of a folder. content is the target of a link, or an [io.LimitedReader]
// of the open file, and otherwise nil.
type Visit func(name string, info fs.FileInfo, content io.Reader) error

// A walker goes through a root, so that a link put there meanwhile leads nowhere else.
type walker struct {
	*Folder
	visit   Visit
	seen    Copy
	entries int
}

// Walk visits all that is visible, from "." down, but for sockets, FIFOs and devices. It hides any
// mount of the kernel's own files that it meets. The result has no stamps.
func (f *Folder) Walk(visit Visit) (Copy, error) {
	w := &walker{Folder: f, visit: visit, seen: Copy{Folders: map[string]uint64{}}}
	source, err := os.OpenRoot(f.Dir)
	if err == nil {
		err = errors.Join(w.folder(source, "."), source.Close())
	}
	return w.seen, err
}

// WalkInput visits an input as Walk does a folder, but for the given paths of the host. A single file is ".".
func WalkInput(ctx context.Context, in *input.Input, visit Visit, hide ...string) error {
	if in.Folder {
		folder, err := Inspect(ctx, in.Source, nil)
		if err != nil {
			return err
		}
		for _, hostPath := range hide {
			folder.HideHostPath(hostPath)
		}
		_, err = folder.Walk(visit)
		return err
	}
	// In case it has become a FIFO or a link.
	file, err := os.OpenFile(in.Source, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	} else if !info.Mode().IsRegular() || info.Size() > MaxCopy {
		return fmt.Errorf("it is not a file of at most %d GiB", MaxCopy>>30)
	}
	return visit(".", info, &io.LimitedReader{R: file, N: info.Size()})
}

func (w *walker) folder(source *os.Root, dir string) error {
	folder, err := source.Open(".")
	if err != nil {
		return err
	}
	entries, err := folder.ReadDir(0)
	info, unknown := folder.Stat()
	if err = errors.Join(err, unknown, folder.Close()); err != nil {
		return err
	}
	w.seen.Folders[dir] = info.Sys().(*syscall.Stat_t).Ino
	if w.entries += len(entries); w.entries > input.MaxEntries {
		return fmt.Errorf("it holds more than %d entries: name a smaller folder, or hide some with --exclude", input.MaxEntries)
	} else if err := w.visit(dir, info, nil); err != nil {
		return err
	}
	for _, entry := range entries {
		if err := w.canceled(); err != nil {
			return err
		}
		if name := path.Join(dir, entry.Name()); !w.hidden[name] {
			// ErrNotExist: it was removed since its folder was read.
			if err := w.entry(source, entry, name); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
	}
	return nil
}

func (w *walker) entry(source *os.Root, entry fs.DirEntry, name string) error {
	info, err := entry.Info()
	switch {
	case err != nil:
		return err
	case info.IsDir() && w.isKernels(name):
		w.hidden[name] = true
	case info.IsDir() && strings.Count(name, "/")+1 >= scratch.MaxDepth:
		return fmt.Errorf("%.200q lies %d folders deep, which is more than can be watched: hide it with --exclude", name, scratch.MaxDepth)
	case info.IsDir():
		var inner *os.Root
		if inner, err = source.OpenRoot(entry.Name()); err == nil {
			defer inner.Close()
			return w.folder(inner, name)
		}
	case info.Mode().IsRegular():
		err = w.file(source, entry.Name(), name)
	case info.Mode().Type() == fs.ModeSymlink:
		var target string
		if target, err = source.Readlink(entry.Name()); err == nil {
			err = w.visit(name, info, strings.NewReader(target))
		}
	}
	if err != nil {
		return fmt.Errorf("in %s: %w", path.Dir(name), err)
	}
	return nil
}

func (w *walker) file(source *os.Root, base, name string) error {
	// Non-blocking, in case it has become a FIFO.
	file, err := source.OpenFile(base, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return err
	}
	if info.Size() > MaxCopy-w.seen.Bytes {
		return fmt.Errorf("with %.200q it is over %d GiB: name a smaller folder, or hide some with --exclude", base, MaxCopy>>30)
	}
	w.seen.Bytes += info.Size()
	return w.visit(name, info, &io.LimitedReader{R: file, N: info.Size()})
}
