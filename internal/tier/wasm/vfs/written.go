package vfs

import (
	"io"
	"io/fs"
	"path"
	"time"
)

// Written returns a view of what the sandbox has stored, and of the folders that lead to it.
// It reads nothing more from the host.
func (f *FS) Written() fs.FS { return written{f} }

type written struct{ fs *FS }

// isWritten reports whether a node has, or may lead to, content that is not the host's.
func (n *node) isWritten() bool {
	return !n.unread && n.mode&fs.ModeDevice == 0 && (n.source == nil || !n.source.lent)
}

func (w written) Open(name string) (fs.File, error) {
	info, err := w.Lstat(name)
	if err != nil {
		return nil, err
	}
	file, err := w.fs.Open(name, Read|NoFollow)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: name, Err: err}
	}
	return writtenFile{file, file, info}, nil
}

// find follows no link at all.
func (w written) find(name string) (*node, error) {
	if !fs.ValidPath(name) {
		return nil, &fs.PathError{Op: "open", Path: name, Err: fs.ErrInvalid}
	} else if name == "." {
		return w.fs.dir, nil
	}
	dir, err := w.find(path.Dir(name))
	if err != nil {
		return nil, err
	}
	if i, found := dir.search(path.Base(name)); found && dir.entries[i].node.isWritten() {
		return dir.entries[i].node, nil
	}
	return nil, &fs.PathError{Op: "open", Path: name, Err: ENOENT}
}

// Lstat implements [fs.ReadLinkFS].
func (w written) Lstat(name string) (fs.FileInfo, error) {
	w.fs.mu.Lock()
	defer w.fs.mu.Unlock()
	n, err := w.find(name)
	if err != nil {
		return nil, err
	}
	return infoOf(path.Base(name), n), nil
}

// ReadLink implements [fs.ReadLinkFS].
func (w written) ReadLink(name string) (string, error) {
	if _, err := w.Lstat(name); err != nil {
		return "", err
	}
	return w.fs.Readlink(name)
}

// ReadDir implements [fs.ReadDirFS].
func (w written) ReadDir(name string) (entries []fs.DirEntry, err error) {
	w.fs.mu.Lock()
	defer w.fs.mu.Unlock()
	dir, err := w.find(name)
	if err != nil {
		return nil, err
	}
	for _, e := range dir.entries {
		if e.node.isWritten() {
			entries = append(entries, fs.FileInfoToDirEntry(infoOf(e.name, e.node)))
		}
	}
	return entries, nil
}

type writtenFile struct {
	io.Reader
	file *File
	info fs.FileInfo
}

func (w writtenFile) Stat() (fs.FileInfo, error) { return w.info, nil }
func (w writtenFile) Close() error               { w.file.Close(); return nil }

type fileInfo struct {
	name           string
	mode           fs.FileMode
	size, modified int64
}

func infoOf(name string, n *node) fileInfo { return fileInfo{name, n.mode, n.size, n.modified} }

func (i fileInfo) Name() string       { return i.name }
func (i fileInfo) Size() int64        { return i.size }
func (i fileInfo) Mode() fs.FileMode  { return i.mode }
func (i fileInfo) ModTime() time.Time { return time.Unix(0, i.modified) }
func (i fileInfo) IsDir() bool        { return i.mode.IsDir() }
func (fileInfo) Sys() any             { return nil }
