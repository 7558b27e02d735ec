package vfs

import (
	"errors"
	"io"
	"iter"
	"path"
)

// Entries yields what is in a folder, in order of name. An error is the last.
func (f *File) Entries() iter.Seq2[DirEntry, error] {
	return func(yield func(DirEntry, error) bool) {
		e, err := f.Next("", 0)
		for !errors.Is(err, io.EOF) && yield(e, err) && err == nil {
			e, err = f.Next(e.Name, 0)
		}
	}
}

// ReadDir returns what is in a folder, in order of name.
func (a At) ReadDir(name string) (entries []DirEntry, err error) {
	dir, err := a.Open(name, Read|Folder)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	for e, err := range dir.Entries() {
		if err != nil {
			return nil, err
		}
		entries = append(entries, e)
	}
	return entries, nil
}

// ReadFile returns a file's content, or EFBIG if that is over limit bytes.
func (a At) ReadFile(name string, limit int64) ([]byte, error) {
	file, err := a.Open(name, Read)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	size := file.Stat().Size
	if size > limit {
		return nil, EFBIG
	}
	content := make([]byte, size)
	n, err := file.ReadAt(content, 0)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return content[:n], err
}

// WriteFile makes a file, or replaces its content.
func (a At) WriteFile(name string, content []byte) error {
	file, err := a.Open(name, Write|Create|Truncate)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = file.Write(content)
	return err
}

// MkdirAll makes a folder and its parents, unless they are there.
func (a At) MkdirAll(name string) error {
	info, err := a.Stat(name, true)
	switch parent := path.Dir(path.Clean(name)); {
	case err == nil && !info.Mode.IsDir():
		return ENOTDIR
	case !errors.Is(err, ENOENT):
		return err
	case len(parent) < len(name):
		if err := a.MkdirAll(parent); err != nil {
			return err
		}
	}
	return a.Mkdir(name)
}

// RemoveAll removes a path, if it is there, and all beneath it. It follows no link at the end.
func (a At) RemoveAll(name string) error {
	a.fs.mu.Lock()
	defer a.fs.mu.Unlock()
	top, err := a.resolve(name, false)
	switch {
	case errors.Is(err, ENOENT) || err == nil && top.node == nil:
		return nil
	case err != nil:
		return err
	case top.isDot():
		return EINVAL
	}
	// With no recursion, since the tree can be as deep as the quota of inodes.
	for pending := []place{top}; len(pending) > 0; {
		p := pending[len(pending)-1]
		if p.node.mode.IsDir() {
			if err := a.fs.list(p.node); err != nil {
				return err
			}
		}
		if count := len(p.node.entries); count > 0 {
			last := p.node.entries[count-1]
			pending = append(pending, place{dir: p.node, name: last.name, node: last.node})
		} else if err := a.fs.unlink(p); err != nil {
			return err
		} else {
			pending = pending[:len(pending)-1]
		}
	}
	return nil
}
