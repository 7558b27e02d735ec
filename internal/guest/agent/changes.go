//go:build linux

package agent

import (
	"bufio"
	"errors"
	"io"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/internal/guest/mux"
	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
)

// A surveyor lists what may have changed in a workspace: the upper layer of its
// overlay if it has one, and otherwise all of it. It follows no link.
type surveyor struct {
	wire.Survey // its bound on entries counts down
	out         *bufio.Writer
	overlay     bool
}

// changed opens the folder that holds all that has changed in a workspace.
func (a *agent) changed(workspace string) (*os.File, error) {
	if a.Changes != 0 {
		return openAt(a.Changes, ".", unix.O_DIRECTORY)
	}
	return openAt(unix.AT_FDCWD, workspace, unix.O_DIRECTORY)
}

func (a *agent) survey(out io.Writer, survey *wire.Survey) error {
	top, err := a.changed(survey.Dir)
	if err != nil {
		return err
	}
	defer top.Close()
	s := &surveyor{Survey: *survey, out: bufio.NewWriterSize(out, mux.MaxFrame), overlay: a.Changes != 0}
	end := wire.Entry{End: true}
	if err = s.walk(top, ".", 1); errors.Is(err, errTooMany) {
		end.Skipped = wire.TooMany
	} else if err != nil {
		return err
	}
	return errors.Join(wire.Write(s.out, wire.Change{Entry: end}), s.out.Flush())
}

// walk lists a folder and what is in it, whose entries are at the given depth.
func (s *surveyor) walk(folder *os.File, dir string, depth int) error {
	names, err := folder.Readdirnames(0)
	if err != nil {
		return s.skip(dir, wire.Unreadable)
	}
	var opaque [1]byte
	_, _ = unix.Fgetxattr(int(folder.Fd()), "user.overlay.opaque", opaque[:]) // most folders lack it
	if err := s.announce(dir, wire.Change{Kind: wire.IsFolder, Whole: !s.overlay || opaque[0] == 'y'}); err != nil {
		return err
	}
	for _, name := range names {
		if file := path.Join(dir, name); !slices.Contains(s.Inputs, file) {
			if err := s.visit(int(folder.Fd()), name, file, depth); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *surveyor) visit(parent int, name, file string, depth int) error {
	var stat unix.Stat_t
	if err := unix.Fstatat(parent, name, &stat, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return s.skip(file, wire.Unreadable)
	}
	change := wire.Change{Stamp: wire.Stamp{Inode: stat.Ino, Changed: stat.Ctim.Nano(), Modified: stat.Mtim.Nano()}}
	switch kind := stat.Mode & unix.S_IFMT; {
	case len(file) >= unix.PathMax || depth > s.MaxDepth:
		return s.skip(file, wire.TooDeep)
	case kind == unix.S_IFDIR && wire.IsRepository(name):
		// Of all repositories, the host wants only to know what the top one tracks.
		const index = ".git/index"
		err := s.announce(file, wire.Change{Kind: wire.IsFolder})
		if err != nil || file != ".git" || unix.Fstatat(parent, index, &stat, unix.AT_SYMLINK_NOFOLLOW) != nil || stat.Mode&unix.S_IFMT != unix.S_IFREG {
			return err
		}
		return s.visit(parent, index, index, depth+1)
	case kind == unix.S_IFDIR:
		folder, err := openAt(parent, name, unix.O_DIRECTORY)
		if err != nil {
			return s.skip(file, wire.Unreadable)
		}
		defer folder.Close()
		return s.walk(folder, file, depth+1)
	case kind == unix.S_IFREG:
		change.Kind, change.Size, change.Executable = wire.IsFile, stat.Size, stat.Mode&0o100 != 0
	case kind == unix.S_IFLNK:
		target := make([]byte, unix.PathMax)
		size, err := unix.Readlinkat(parent, name, target)
		if err != nil {
			return s.skip(file, wire.Unreadable)
		}
		change.Kind, change.Target = wire.IsLink, target[:size]
	}
	return s.announce(file, change)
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
func (a *agent) fetch(stream io.Writer, survey *wire.Survey) error {
	top, err := a.changed(survey.Dir)
	if err != nil {
		return err
	}
	defer top.Close()
	out := bufio.NewWriterSize(stream, mux.MaxFrame)
	e := &exporter{Selection: wire.Selection{MaxEntries: len(survey.Files)}, out: out}
	for _, name := range survey.Files {
		if err := e.sendBeneath(int(top.Fd()), string(name), string(name)); err != nil {
			return err
		}
	}
	return out.Flush()
}

// sendBeneath opens a folder at a time. A workload that is alive may have put a link in the
// place of one since the survey, to what only the agent may read.
func (e *exporter) sendBeneath(parent int, name, file string) error {
	first, rest, nested := strings.Cut(name, "/")
	if !nested {
		var stat unix.Stat_t
		_ = unix.Fstatat(parent, name, &stat, unix.AT_SYMLINK_NOFOLLOW) // the open fails too
		return e.send(parent, name, file, stat.Size, false)
	}
	folder, err := openAt(parent, first, unix.O_PATH|unix.O_DIRECTORY)
	if err != nil {
		return e.announce(file, wire.Entry{Skipped: wire.Unreadable})
	}
	defer folder.Close()
	return e.sendBeneath(int(folder.Fd()), rest, file)
}
