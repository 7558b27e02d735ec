//go:build linux

package agent

import (
	"errors"
	"io"
	"os"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
)

// An exporter walks the workspace one name at a time, by descriptor, so it
// follows no link. It opens only folders and regular files.
type exporter struct {
	wire.Selection // its bounds count down
	out            io.Writer
	glob           wire.Glob
	mount          uint64
}

var errTooMany = errors.New("too many entries")

func export(out io.Writer, selection *wire.Selection, glob wire.Glob) error {
	e := &exporter{Selection: *selection, out: out, glob: glob}
	root, err := lstatAt(unix.AT_FDCWD, e.Dir)
	if errors.Is(err, unix.ENOENT) {
		return wire.Write(out, wire.Entry{End: true}) // the workload removed an image's WORKDIR
	} else if err != nil {
		return err
	}
	e.mount = root.Mnt_id
	switch err := e.walk(unix.AT_FDCWD, e.Dir, ".", 1); {
	case errors.Is(err, errTooMany):
		return wire.Write(out, wire.Entry{End: true, Skipped: wire.TooMany})
	case err != nil:
		return err
	default:
		return wire.Write(out, wire.Entry{End: true})
	}
}

// walk visits what is in a folder, whose entries are at the given depth.
func (e *exporter) walk(parent int, name, dir string, depth int) error {
	folder, err := openAt(parent, name, unix.O_DIRECTORY)
	if err != nil {
		return e.announce(dir, wire.Entry{Skipped: wire.Unreadable})
	}
	defer folder.Close()
	names, err := folder.Readdirnames(0)
	if err != nil {
		return e.announce(dir, wire.Entry{Skipped: wire.Unreadable})
	}
	slices.Sort(names)
	for _, name := range names {
		if err := e.visit(int(folder.Fd()), name, path.Join(dir, name), depth); err != nil {
			return err
		}
	}
	return nil
}

func (e *exporter) visit(parent int, name, file string, depth int) error {
	selected := slices.ContainsFunc(e.Patterns, func(pattern string) bool { return e.glob.Selects(pattern, file) })
	if !selected && !slices.ContainsFunc(e.Patterns, func(pattern string) bool { return e.glob.Reaches(pattern, file) }) {
		return nil
	}
	var skipped wire.Skip
	stat, err := lstatAt(parent, name)
	switch kind := stat.Mode & unix.S_IFMT; {
	case err != nil:
		skipped = wire.Unreadable
	case stat.Mnt_id != e.mount || slices.Contains(e.Inputs, file):
		skipped = wire.Lent
	case wire.IsRepository(name):
		skipped = wire.Repository
	case kind == unix.S_IFDIR && depth < e.MaxDepth:
		return e.walk(parent, name, file, depth+1)
	case kind == unix.S_IFDIR:
		// It may hold what was asked for, so it is reported even if not selected.
		return e.announce(file, wire.Entry{Skipped: wire.TooDeep})
	case kind == unix.S_IFLNK:
		skipped = wire.Link
	case kind != unix.S_IFREG:
		skipped = wire.Special
	case int64(stat.Size) > e.MaxBytes: // a sparse file is small only here
		skipped = wire.TooLarge
	case selected:
		return e.send(parent, name, file, int64(stat.Size), stat.Mode&0o100 != 0)
	}
	if !selected {
		return nil
	}
	return e.announce(file, wire.Entry{Skipped: skipped})
}

func (e *exporter) send(parent int, name, file string, size int64, executable bool) error {
	// Non-blocking, in case it has become a FIFO.
	content, err := openAt(parent, name, unix.O_NONBLOCK)
	if err != nil {
		return e.announce(file, wire.Entry{Skipped: wire.Unreadable})
	}
	defer content.Close()
	if err := e.announce(file, wire.Entry{Size: size, Executable: executable}); err != nil {
		return err
	}
	e.MaxBytes -= size
	_, err = io.CopyN(e.out, content, size)
	return err
}

func (e *exporter) announce(file string, entry wire.Entry) error {
	if e.MaxEntries--; e.MaxEntries < 0 {
		return errTooMany
	}
	entry.Path = []byte(file)
	return wire.Write(e.out, entry)
}

// lstatAt tells mounts apart by their ids, since an overlay's files may each show
// the device of their layer.
func lstatAt(parent int, name string) (stat unix.Statx_t, err error) {
	err = unix.Statx(parent, name, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_BASIC_STATS|unix.STATX_MNT_ID, &stat)
	return stat, err
}

func openAt(parent int, name string, flags int) (*os.File, error) {
	fd, err := unix.Openat(parent, name, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_CLOEXEC|flags, 0)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), name), nil
}
