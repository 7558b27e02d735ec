// Package durable writes private files that a crash leaves whole or not at all.
package durable

import (
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/hotcell-sandbox/hotcell/internal/hostfs"
)

// Create returns once a new file is on disk. It fails if there is one already.
func Create(path string, content []byte) error { return write(path, from(content), os.Link) }

// Replace is Create for a file that may be there.
func Replace(path string, content []byte) error { return Fill(path, from(content)) }

// Fill is Replace for content that is too large to hold. If fill fails, nothing changes.
func Fill(path string, fill func(io.Writer) error) error { return write(path, fill, os.Rename) }

func from(content []byte) func(io.Writer) error {
	return func(w io.Writer) error {
		_, err := w.Write(content)
		return err
	}
}

func write(path string, fill func(io.Writer) error, place func(from, to string) error) error {
	file, err := os.CreateTemp(filepath.Dir(path), ".part-")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	if err = errors.Join(fill(file), file.Sync(), file.Close()); err == nil {
		err = place(file.Name(), path)
	}
	if err != nil {
		return err
	}
	return Sync(filepath.Dir(path))
}

// Sync returns once a file, or a folder's entries, are on disk.
func Sync(path string) error { return hostfs.Sync(path) }
