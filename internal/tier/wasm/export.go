package wasm

import (
	"bufio"
	"errors"
	"io"
	"io/fs"
	"path"
	"slices"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
	"github.com/hotcell-sandbox/hotcell/internal/tier/wasm/vfs"
)

// openFolder opens one for a walk, which follows no link.
const openFolder = vfs.Read | vfs.Folder | vfs.NoFollow

var errTooMany = errors.New("too many entries")

// An exporter sends what a selection names. It skips what a guest's agent does, for the same reasons.
type exporter struct {
	wire.Selection // its bounds count down
	out            *bufio.Writer
}

func export(out io.Writer, files *vfs.FS, selection *wire.Selection) error {
	e := &exporter{Selection: *selection, out: bufio.NewWriter(out)}
	end := wire.Entry{End: true}
	if err := e.walk(files.At, e.Dir, ".", 1); errors.Is(err, errTooMany) {
		end.Skipped = wire.TooMany
	} else if err != nil {
		return err
	}
	return errors.Join(wire.Write(e.out, end), e.out.Flush())
}

// walk visits what is in a folder, whose entries are at the given depth.
func (e *exporter) walk(parent vfs.At, name, dir string, depth int) error {
	folder, err := parent.Open(name, openFolder)
	if err != nil {
		return e.announce(dir, wire.Entry{Skipped: wire.Unreadable})
	}
	defer folder.Close()
	for entry, err := range folder.Entries() {
		if err != nil {
			return e.announce(dir, wire.Entry{Skipped: wire.Unreadable})
		} else if err := e.visit(folder.At(), entry.Name, path.Join(dir, entry.Name), depth); err != nil {
			return err
		}
	}
	return nil
}

func (e *exporter) visit(parent vfs.At, name, file string, depth int) error {
	glob := wire.Glob(doublestar.MatchUnvalidated)
	selected := slices.ContainsFunc(e.Patterns, func(pattern string) bool { return glob.Selects(pattern, file) })
	if !selected && !slices.ContainsFunc(e.Patterns, func(pattern string) bool { return glob.Reaches(pattern, file) }) {
		return nil
	}
	var skipped wire.Skip
	switch info, err := parent.Stat(name, false); {
	case err != nil:
		skipped = wire.Unreadable
	case info.Lent || slices.Contains(e.Inputs, file):
		skipped = wire.Lent
	case wire.IsRepository(name):
		skipped = wire.Repository
	case info.Mode.IsDir() && depth < e.MaxDepth:
		return e.walk(parent, name, file, depth+1)
	case info.Mode.IsDir():
		// It may hold what was asked for, so it is reported even if not selected.
		return e.announce(file, wire.Entry{Skipped: wire.TooDeep})
	case info.Mode&fs.ModeSymlink != 0:
		skipped = wire.Link
	case info.Size > e.MaxBytes: // a file with holes is small only here
		skipped = wire.TooLarge
	case selected:
		return e.send(parent, name, file)
	}
	if !selected {
		return nil
	}
	return e.announce(file, wire.Entry{Skipped: skipped})
}

func (e *exporter) send(parent vfs.At, name, file string) error {
	content, err := parent.Open(name, vfs.Read|vfs.NoFollow)
	if err != nil {
		return e.announce(file, wire.Entry{Skipped: wire.Unreadable})
	}
	defer content.Close()
	info := content.Stat()
	if err := e.announce(file, wire.Entry{Size: info.Size, Executable: info.Mode&0o100 != 0}); err != nil {
		return err
	}
	e.MaxBytes -= info.Size
	// Wrapped, so that the copy is not made in pieces of the writer's small buffer.
	_, err = io.CopyN(struct{ io.Writer }{e.out}, content, info.Size)
	return err
}

func (e *exporter) announce(file string, entry wire.Entry) error {
	if e.MaxEntries--; e.MaxEntries < 0 {
		return errTooMany
	}
	entry.Path = []byte(file)
	return wire.Write(e.out, entry)
}
