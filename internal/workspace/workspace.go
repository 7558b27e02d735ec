// Package workspace describes the host folder that a sandbox's working directory
// starts as. It only ever reads that folder.
package workspace

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
	"github.com/hotcell-sandbox/hotcell/internal/hostfs"
	"github.com/hotcell-sandbox/hotcell/internal/input"
)

// A Folder is a workspace's starting point.
type Folder struct {
	// Dir is its absolute path on the host, with no links in it.
	Dir string
	// Inode tells it from a folder that later takes its place.
	Inode uint64
	// hidden holds the paths in it that the sandbox does not see.
	hidden map[string]bool
	// seenByLinks counts the paths that patterns have reached through a link, which
	// can be far more than the folder holds.
	seenByLinks int
	// canceled ends the work that grows with the folder.
	canceled func() error
}

// A Copy describes a private copy of a workspace, as it was made.
type Copy struct {
	// Stamps tell which files are later still as they were. One with none must be read.
	Stamps map[string]wire.Stamp
	// Folders has the inode of each that was copied from.
	Folders map[string]uint64
	Bytes   int64
}

// Inspect checks that dir can be a workspace, and finds what the patterns hide in
// it. It looks only into folders that a pattern can reach.
func Inspect(ctx context.Context, dir string, exclude []string) (*Folder, error) {
	f := &Folder{hidden: map[string]bool{}, canceled: ctx.Err}
	err := f.locate(dir)
	if err == nil && len(exclude) > 0 {
		err = f.findHidden(".", ".", exclude)
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("workspace %q does not exist: check the path, which is relative to the current folder, or to the contract file that names it", dir)
	case errors.Is(err, fs.ErrPermission):
		return nil, fmt.Errorf("workspace %q: %w: make it readable", dir, err)
	case err != nil:
		return nil, fmt.Errorf("workspace %q: %w", dir, err)
	}
	return f, nil
}

func (f *Folder) locate(dir string) (err error) {
	if f.Dir, err = input.Resolve(dir); err != nil {
		return err
	}
	info, err := os.Stat(f.Dir)
	if err != nil {
		return err
	}
	if !info.IsDir() {
		return errors.New("not a folder: name one, or let a file in with -i")
	}
	f.Inode = hostfs.Identify(info).Inode
	folder, err := os.Open(f.Dir)
	if err != nil {
		return err
	}
	return folder.Close()
}

// HideHostPath hides a path of the host if it lies in the folder, and reports whether it does.
func (f *Folder) HideHostPath(hostPath string) bool {
	resolved, _ := filepath.EvalSymlinks(hostPath) // what is not there needs no hiding
	name, inside := hostfs.Beneath(f.Dir, resolved)
	if inside = inside && name != "."; inside && !f.Hides(name) {
		f.hidden[name] = true
	}
	return inside
}

// MakeRoom hides whatever is at a path where an input goes. The way there must be
// free of links, which the folder's author chose.
func (f *Folder) MakeRoom(name string) error {
	parts := strings.Split(name, "/")
	for i := range parts {
		prefix := path.Join(parts[:i+1]...)
		info, err := os.Lstat(filepath.Join(f.Dir, prefix))
		switch {
		case f.hidden[prefix] || errors.Is(err, fs.ErrNotExist):
			return nil
		case err != nil:
			return err
		case prefix == name:
			f.hidden[name] = true
		case !info.IsDir():
			return fmt.Errorf("%q is a link or a file in the workspace: choose another destination", prefix)
		}
	}
	return nil
}

// EnvFiles returns the visible files that by their names hold secrets. So as to
// cost the same in any folder, it looks among the first entries of the top alone,
// and one level down.
func (f *Folder) EnvFiles() (found []string) {
	const mostEntries = 128
	dirs := []string{"."}
	if top, err := os.Open(f.Dir); err == nil {
		entries, _ := top.ReadDir(mostEntries) // it is only for a warning
		_ = top.Close()
		for _, entry := range entries {
			if entry.IsDir() {
				dirs = append(dirs, entry.Name())
			}
		}
	}
	look := func(name string) {
		info, _ := os.Lstat(filepath.Join(f.Dir, name))
		if info != nil && info.Mode().Type() == fs.ModeSymlink {
			name, info = f.follow(name)
		}
		if info != nil && info.Mode().IsRegular() && !f.Hides(name) && !slices.Contains(found, name) {
			found = append(found, name)
		}
	}
	for _, dir := range dirs {
		look(path.Join(dir, ".env"))
	}
	look(".env.local")
	return found
}
