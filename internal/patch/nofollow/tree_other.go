//go:build !linux

package nofollow

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/hotcell-sandbox/hotcell/internal/hostfs"
)

// The flags for [Tree.open].
const asFolder, asFile = syscall.O_NONBLOCK, syscall.O_NONBLOCK | syscall.O_NOCTTY

// A Tree is an open folder. Its paths are relative and slash-separated. It looks at each
// part of a path before it uses it. A link that the host puts there in between is followed,
// but never out of the folder.
type Tree struct{ root *os.Root }

// Open opens the folder dir, whose own path is trusted and may hold links.
func Open(dir string) (*Tree, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	return &Tree{root}, nil
}

// Close releases the tree.
func (t *Tree) Close() { _ = t.root.Close() }

// Stat describes path. What lies behind a link is absent.
func (t *Tree) Stat(path string) (Info, error) {
	stat, err := t.lstat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return Info{}, nil
	} else if err != nil {
		return Info{}, err
	}
	id := hostfs.Identify(stat)
	info := Info{Type: Special, Owner: id.Owner, Device: id.Device, Inode: id.Inode, Changed: id.Changed, Modified: stat.ModTime().UnixNano()}
	switch stat.Mode().Type() {
	case 0:
		info.Type, info.Executable = File, stat.Mode()&0o100 != 0
	case fs.ModeSymlink:
		info.Type = Link
	case fs.ModeDir:
		info.Type = Folder
	}
	return info, nil
}

// Target returns where a link points.
func (t *Tree) Target(path string) (string, error) {
	if _, err := t.lstat(path); err != nil {
		return "", err
	}
	target, err := t.root.Readlink(path)
	return filepath.ToSlash(target), err
}

func (t *Tree) open(path string, flags int) (*os.File, error) {
	if stat, err := t.lstat(path); err != nil {
		return nil, err
	} else if !stat.IsDir() && !stat.Mode().IsRegular() {
		return nil, errIrregular
	}
	return t.root.OpenFile(path, os.O_RDONLY|flags, 0)
}

func (t *Tree) lstat(path string) (stat fs.FileInfo, err error) {
	parts := strings.Split(path, "/")
	for i, part := range parts {
		// On Windows a backslash or a colon would make the part another path.
		if !filepath.IsLocal(part) || filepath.Base(part) != part {
			return nil, fs.ErrInvalid
		} else if stat != nil && stat.Mode().Type() != fs.ModeDir {
			return nil, fs.ErrNotExist
		} else if stat, err = t.root.Lstat(filepath.Join(parts[:i+1]...)); err != nil {
			return nil, err
		}
	}
	return stat, nil
}
