// Package durable writes small private files that a crash leaves whole or not at all.
package durable

import (
	"errors"
	"os"
	"path/filepath"

	"github.com/hotcell-sandbox/hotcell/internal/hostfs"
)

// Create returns once a new file is on disk. It fails if there is one already.
func Create(path string, content []byte) error { return write(path, content, os.Link) }

// Replace is Create for a file that may be there.
func Replace(path string, content []byte) error { return write(path, content, os.Rename) }

func write(path string, content []byte, place func(from, to string) error) error {
	file, err := os.CreateTemp(filepath.Dir(path), ".part-")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = file.Write(content)
	if err = errors.Join(err, file.Sync(), file.Close()); err == nil {
		err = place(file.Name(), path)
	}
	if err != nil {
		return err
	}
	return Sync(filepath.Dir(path))
}

// Sync returns once a file, or a folder's entries, are on disk.
func Sync(path string) error { return hostfs.Sync(path) }
