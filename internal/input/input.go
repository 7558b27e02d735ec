// Package input inspects and hashes the host files that a contract lets in.
package input

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/hostfs"
)

// The most that one input folder may hold.
const (
	MaxEntries   = 1_000_000
	MaxEndpoints = 64
)

// An Input is a host file or folder that has been looked over.
type Input struct {
	// Source is the absolute path on the host, with no links in it.
	Source string
	// Path is the absolute path inside.
	Path   string
	Folder bool
	// Public is set if any user of the host may read all of it.
	Public bool
	// Endpoints lists a folder's sockets and FIFOs, relative to it. A read-only
	// mount does not stop them from reaching a host process, so a tier hides them.
	Endpoints []string

	// files lists a folder's regular files, in the order of a walk.
	files []string
}

// Inspect checks that an input can be lent.
func Inspect(declared contract.Input) (*Input, error) {
	in := &Input{Path: declared.Path(), Public: true}
	err := in.inspect(declared.Source)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("input %q does not exist: check the path, which is relative to the current folder, or to the contract file that names it", declared.Source)
	case errors.Is(err, fs.ErrPermission):
		return nil, fmt.Errorf("input %q: %w: make it readable, or name only what you can read", declared.Source, err)
	case err != nil:
		return nil, fmt.Errorf("input %q: %w", declared.Source, err)
	}
	return in, nil
}

func (in *Input) inspect(source string) error {
	info, err := os.Stat(source)
	if err != nil {
		return err
	}
	if in.Folder = info.IsDir(); !in.Folder && !info.Mode().IsRegular() {
		return errors.New("not a regular file or a folder: save its content to a file, or pipe it to stdin")
	}
	if in.Source, err = Resolve(source); err != nil {
		return err
	}
	if in.Folder {
		return in.walk()
	}
	in.Public = info.Mode()&0o004 != 0
	file, err := os.Open(in.Source)
	if err != nil {
		return err
	}
	return file.Close()
}

// Resolve is [hostfs.Resolve] for a path that is to be lent.
func Resolve(source string) (string, error) {
	resolved, err := hostfs.Resolve(source)
	if err == nil && holdsKernelFiles(resolved) {
		return "", errors.New("the host's /proc, /sys and /dev cannot be lent: name a folder apart from them, or copy the file")
	}
	return resolved, err
}

func holdsKernelFiles(source string) bool {
	under := func(dir string) bool { return strings.HasPrefix(source+"/", dir+"/") }
	return source == "/" || under("/proc") || under("/sys") || under("/dev") && !under("/dev/shm")
}

func (in *Input) walk() error {
	entries := 0
	return filepath.WalkDir(in.Source, func(path string, entry fs.DirEntry, err error) error {
		var info fs.FileInfo
		if err == nil {
			info, err = entry.Info()
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil // removed since its folder was read
		} else if err != nil {
			return err
		}
		name := strings.TrimPrefix(path[len(in.Source):], string(filepath.Separator))
		switch mode := info.Mode(); {
		case mode.IsDir():
			in.Public = in.Public && mode&0o005 == 0o005
		case mode.IsRegular():
			in.Public = in.Public && mode&0o004 != 0
			in.files = append(in.files, name)
		case mode&(fs.ModeSocket|fs.ModeNamedPipe) != 0:
			in.Endpoints = append(in.Endpoints, name)
		}
		if entries++; entries > MaxEntries || len(in.Endpoints) > MaxEndpoints {
			return fmt.Errorf("it holds more than %d entries, or %d sockets and FIFOs: name a smaller folder", MaxEntries, MaxEndpoints)
		}
		return nil
	})
}
