// Package nofollow reads a folder whose contents are hostile. It follows no link,
// not even one that stays inside, and opens only regular files and folders.
package nofollow

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
)

// ErrTooLarge is returned for a file over the caller's limit.
var ErrTooLarge = errors.New("the file is too large")

// A Type is the sort of thing that a path names.
type Type uint8

// The types.
const (
	Absent Type = iota
	File
	Link
	Folder
	Special
)

// An Info describes a path itself, and never a link's target.
type Info struct {
	Type       Type
	Executable bool
	Owner      uint32
	Device     uint64
	Inode      uint64
	// Changed and Modified are its ctime and mtime, in nanoseconds since 1970.
	Changed, Modified int64
}

// List returns the names in a folder, sorted.
func (t *Tree) List(path string) ([]string, error) {
	folder, err := t.open(path, asFolder)
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	names, err := folder.Readdirnames(-1)
	slices.Sort(names)
	return names, err
}

var errIrregular = errors.New("not a regular file")

// File opens a regular file, and returns its size too.
func (t *Tree) File(path string) (*os.File, int64, error) {
	// Merely opening a FIFO or a device has effects.
	switch info, err := t.Stat(path); {
	case err != nil:
		return nil, 0, err
	case info.Type == Absent:
		return nil, 0, fs.ErrNotExist
	case info.Type != File:
		return nil, 0, errIrregular
	}
	// It may have been swapped since.
	file, err := t.open(path, asFile)
	if err != nil {
		return nil, 0, err
	}
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		_ = file.Close()
		return nil, 0, errIrregular
	}
	return file, info.Size(), nil
}

// Read returns the content of a regular file of at most limit bytes.
func (t *Tree) Read(path string, limit int64) ([]byte, error) {
	file, size, err := t.File(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if size > limit {
		return nil, ErrTooLarge
	}
	data := make([]byte, size)
	_, err = io.ReadFull(file, data)
	return data, err
}
