package workspace

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
	"github.com/hotcell-sandbox/hotcell/internal/hostfs"
	"github.com/hotcell-sandbox/hotcell/internal/input"
)

// MaxHidden bounds the paths that patterns hide. A folder counts as one.
const MaxHidden = 50_000

// findHidden searches dir, which the patterns have reached by the path via.
func (f *Folder) findHidden(dir, via string, patterns []string) error {
	if err := f.canceled(); err != nil {
		return err
	}
	if dir != "." && f.isKernels(dir) {
		f.hidden[dir] = true
		return nil
	}
	entries, err := readDir(filepath.Join(f.Dir, dir))
	if errors.Is(err, fs.ErrPermission) && dir != "." {
		f.hidden[dir] = true // what cannot be searched may hold a match
		return nil
	} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if via != dir {
		if f.seenByLinks += len(entries); f.seenByLinks > input.MaxEntries {
			return fmt.Errorf("--exclude leads through links to more than %d paths: name the folders that it is meant for", input.MaxEntries)
		}
	}
	for _, entry := range entries {
		name, via := path.Join(dir, entry.Name()), path.Join(via, entry.Name())
		some := func(test func(pattern, name string) bool) bool {
			return slices.ContainsFunc(patterns, func(pattern string) bool { return test(pattern, via) })
		}
		var err error
		switch {
		case some(matches):
			if f.hidden[name] = true; len(f.hidden) > MaxHidden {
				err = fmt.Errorf("--exclude matches more than %d paths: name the folders that hold them", MaxHidden)
			}
		case entry.IsDir() && some(reaches):
			err = f.findHidden(name, via, patterns)
		case entry.Type() == fs.ModeSymlink && some(namesAsFolder):
			if target, info := f.follow(name); info != nil && info.IsDir() {
				err = f.findHidden(target, via, patterns)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func reaches(pattern, dir string) bool {
	return wire.Glob(doublestar.MatchUnvalidated).Reaches(pattern, dir)
}

// namesAsFolder reports whether pattern goes through name before any **. Links are
// followed only that far, so that a loop of them ends.
func namesAsFolder(pattern, name string) bool {
	fixed, _, _ := strings.Cut(pattern, "**")
	return strings.Count(name, "/") < strings.Count(fixed, "/") && reaches(pattern, name)
}

// follow returns the path that name leads to, and no info unless that is in the folder.
func (f *Folder) follow(name string) (string, fs.FileInfo) {
	resolved, _ := filepath.EvalSymlinks(filepath.Join(f.Dir, name))
	target, inside := hostfs.Beneath(f.Dir, resolved)
	if !inside {
		return "", nil
	}
	info, _ := os.Lstat(resolved)
	return target, info
}

// matches also takes a pattern to stand for itself, so that a name may hold brackets.
func matches(pattern, name string) bool {
	return pattern == name || pattern == "**/"+path.Base(name) || doublestar.MatchUnvalidated(pattern, name)
}

// readDir is [os.ReadDir] without the sorting.
func readDir(dir string) ([]fs.DirEntry, error) {
	folder, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	return folder.ReadDir(0)
}

// Hides reports whether a path is hidden, or a folder above it is.
func (f *Folder) Hides(name string) bool {
	for ; name != "." && name != "/"; name = path.Dir(name) {
		if f.hidden[name] {
			return true
		}
	}
	return false
}

// Hidden returns the hidden paths in order, and none that lies beneath another.
func (f *Folder) Hidden() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(f.hidden)), func(name string) bool { return f.Hides(path.Dir(name)) })
}
