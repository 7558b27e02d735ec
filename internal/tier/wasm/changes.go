package wasm

import (
	"bufio"
	"errors"
	"io"
	"path"
	"slices"

	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
	"github.com/hotcell-sandbox/hotcell/internal/tier/wasm/vfs"
)

// A surveyor lists what may have changed in a workspace, as the upper layer of an overlay
// would show it. It looks only into the folders that the workload has, and follows no link.
type surveyor struct {
	wire.Survey // its bound on entries counts down
	out         *bufio.Writer
}

func survey(out io.Writer, files *vfs.FS, asked *wire.Survey) error {
	s := &surveyor{Survey: *asked, out: bufio.NewWriter(out)}
	end := wire.Entry{End: true}
	if err := s.walk(files.At, s.Dir, ".", 1, false); errors.Is(err, errTooMany) {
		end.Skipped = wire.TooMany
	} else if err != nil {
		return err
	}
	return errors.Join(wire.Write(s.out, wire.Change{Entry: end}), s.out.Flush())
}

// walk lists a folder, whose entries are at the given depth. All of it is listed if it, or
// one above it, is not the folder that the workspace had there.
func (s *surveyor) walk(parent vfs.At, name, dir string, depth int, whole bool) error {
	folder, err := parent.Open(name, openFolder)
	if err != nil {
		return s.skip(dir, wire.Unreadable)
	}
	defer folder.Close()
	possible, removed := folder.Changes()
	if whole = whole || folder.Stat().Origin != dir; !whole && !possible && dir != "." {
		return nil
	} else if _, err := folder.Next("", 0); err != nil && !errors.Is(err, io.EOF) {
		return s.skip(dir, wire.Unreadable)
	} else if err := s.announce(dir, wire.Change{Kind: wire.IsFolder, Whole: whole}); err != nil {
		return err
	}
	for i := 0; i < len(removed) && !whole; i++ {
		if err := s.announce(path.Join(dir, removed[i]), wire.Change{}); err != nil {
			return err
		}
	}
	for entry, err := range folder.Entries() {
		if err == nil {
			err = s.visit(folder.At(), entry.Name, path.Join(dir, entry.Name), depth, whole)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *surveyor) visit(parent vfs.At, name, file string, depth int, whole bool) error {
	switch info, err := parent.Stat(name, false); {
	case info.Lent || slices.Contains(s.Inputs, file):
		return nil
	case err != nil:
		return s.skip(file, wire.Unreadable)
	case !whole && info.Origin == file && !info.Mode.IsDir():
		return nil
	case len(file) > vfs.MaxPath || depth > s.MaxDepth:
		return s.skip(file, wire.TooDeep)
	case info.Mode.IsDir() && wire.IsRepository(name):
		return s.visitRepository(parent, file, depth, whole || info.Origin != file)
	case info.Mode.IsDir():
		return s.walk(parent, name, file, depth+1, whole)
	case info.Mode.IsRegular():
		return s.announce(file, wire.Change{Kind: wire.IsFile, Entry: wire.Entry{Size: info.Size, Executable: info.Mode&0o100 != 0}})
	}
	target, err := parent.Readlink(name)
	if err != nil {
		return s.skip(file, wire.Unreadable)
	}
	return s.announce(file, wire.Change{Kind: wire.IsLink, Target: []byte(target)})
}

// visitRepository lists only what the host wants to know of any: what the top one tracks.
func (s *surveyor) visitRepository(parent vfs.At, dir string, depth int, moved bool) error {
	const index = ".git/index"
	var changed bool
	if dir == ".git" {
		info, err := parent.Stat(index, false)
		changed = err == nil && info.Mode.IsRegular() && (moved || info.Origin != index)
	}
	if !moved && !changed {
		return nil
	} else if err := s.announce(dir, wire.Change{Kind: wire.IsFolder}); err != nil || !changed {
		return err
	}
	return s.visit(parent, index, index, depth+1, true)
}

func (s *surveyor) skip(file string, why wire.Skip) error {
	return s.announce(file, wire.Change{Entry: wire.Entry{Skipped: why}})
}

func (s *surveyor) announce(file string, change wire.Change) error {
	if s.MaxEntries--; s.MaxEntries < 0 {
		return errTooMany
	}
	change.Path = []byte(file)
	return wire.Write(s.out, change)
}

// fetch sends files that a survey has listed.
func fetch(out io.Writer, files *vfs.FS, asked *wire.Survey) error {
	top, err := files.Open(asked.Dir, openFolder)
	if err != nil {
		return err
	}
	defer top.Close()
	e := &exporter{Selection: wire.Selection{MaxEntries: len(asked.Files)}, out: bufio.NewWriter(out)}
	for _, name := range asked.Files {
		if err := e.send(top.At(), string(name), string(name)); err != nil {
			return err
		}
	}
	return e.out.Flush()
}
