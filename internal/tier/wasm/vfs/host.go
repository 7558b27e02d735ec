package vfs

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// mostReading bounds the host's descriptors that a sandbox's open files take.
const mostReading = 8

// A source is a file or folder of the host.
type source struct {
	path         string
	folder, lent bool
	hides        func(string) bool
	root         *os.Root
}

func (s *source) close() {
	if s.root != nil {
		_ = s.root.Close() // it was only read
	}
}

func (f *FS) enter(s *source) (err error) {
	if f.closed {
		return fs.ErrClosed
	}
	if s.folder && s.root == nil {
		s.root, err = os.OpenRoot(s.path)
	}
	return err
}

func (f *FS) lstatHost(n *node) (info fs.FileInfo, err error) {
	if err = f.enter(n.source); err == nil && n.source.folder {
		info, err = n.source.root.Lstat(n.origin)
	} else if err == nil {
		info, err = os.Lstat(n.source.path)
	}
	if err == nil && info.Mode().Type() != n.mode.Type() {
		return nil, EIO // the host has put something else there
	}
	return info, fromHost(err)
}

// openHost opens a node's file or folder, and not what a link in its place leads to.
func (f *FS) openHost(n *node) (*os.File, error) {
	named, err := f.lstatHost(n)
	if err != nil {
		return nil, err
	}
	var file *os.File
	if n.source.folder {
		file, err = n.source.root.OpenFile(n.origin, readFlags, 0)
	} else {
		file, err = os.OpenFile(n.source.path, readFlags, 0)
	}
	if err != nil {
		return nil, fromHost(err)
	}
	if opened, err := file.Stat(); err != nil || !os.SameFile(named, opened) {
		_ = file.Close()
		return nil, EIO
	}
	return file, nil
}

// see reads a node's attributes from the host, once.
func (f *FS) see(n *node) error {
	if !n.unseen {
		return nil
	}
	info, err := f.lstatHost(n)
	if err != nil {
		return err
	}
	if n.mode.IsRegular() {
		n.size = min(info.Size(), MaxFileSize)
	} else if n.isLink() {
		target, err := n.source.root.Readlink(n.origin)
		if err != nil {
			return fromHost(err)
		} else if err := f.take(Quota{}, int64(len(target))); err != nil {
			return err
		}
		n.target, n.size = filepath.ToSlash(target), int64(len(target))
	}
	n.mode, n.modified, n.unseen = n.mode.Type()|info.Mode().Perm(), info.ModTime().UnixNano(), false
	n.accessed = n.modified
	return nil
}

// list reads a folder's names from the host, once. Names are then looked up here, byte
// for byte, so a host that folds case or has other spellings of a name shows nothing hidden.
func (f *FS) list(dir *node) error {
	if !dir.unread {
		return nil
	} else if err := f.see(dir); err != nil {
		return err
	}
	folder, err := f.openHost(dir)
	if err != nil {
		return err
	}
	defer folder.Close()
	var entries []entry
	var charged int64
	for err == nil {
		var batch []fs.DirEntry
		if batch, err = folder.ReadDir(256); err != nil && !errors.Is(err, io.EOF) {
			err = fromHost(err)
		}
		for i := 0; i < len(batch) && err == nil; i++ {
			name, kind := batch[i].Name(), batch[i].Type()
			origin := path.Join(dir.origin, name)
			// Sockets, FIFOs and devices would reach the host's processes and hardware.
			if kind&^(fs.ModeDir|fs.ModeSymlink) != 0 || dir.source.hides != nil && dir.source.hides(origin) {
				continue
			}
			cost := nodeCost + entryCost + int64(len(origin)+2*len(name))
			if err = f.take(Quota{}, cost); err == nil {
				entries, charged = append(entries, entry{name, f.newHostNode(dir, origin, kind)}), charged+cost
			}
		}
	}
	if !errors.Is(err, io.EOF) {
		f.give(Quota{}, charged)
		return err
	}
	slices.SortFunc(entries, func(a, b entry) int { return strings.Compare(a.name, b.name) })
	dir.entries, dir.unread = entries, false
	for i := 0; i < len(entries) && !dir.readOnly; i++ {
		dir.listed = append(dir.listed, entries[i].name)
	}
	return nil
}

func (f *FS) newHostNode(dir *node, origin string, kind fs.FileMode) *node {
	n := f.newNode(kind)
	n.source, n.origin, n.unseen, n.unread, n.readOnly, n.links = dir.source, origin, true, true, dir.readOnly, 1
	if kind.IsDir() {
		n.parent = dir
	}
	return n
}

// startReading opens a node's file on the host, in place of the oldest if need be.
func (f *FS) startReading(n *node) (err error) {
	if n.file != nil {
		return nil
	}
	if len(f.reading) == mostReading {
		f.stopReading(f.reading[0])
	}
	if n.file, err = f.openHost(n); err == nil {
		f.reading = append(f.reading, n)
	}
	return err
}

func (f *FS) stopReading(n *node) {
	if n.file != nil {
		_ = n.file.Close() // it was only read
		n.file, f.reading = nil, slices.DeleteFunc(f.reading, func(other *node) bool { return other == n })
	}
}

// readHost fills p, which the caller has cut to the size that the file was seen to have.
// So nothing is read of a file of /proc that lies in a lent folder, whose size is zero.
func (f *FS) readHost(n *node, p []byte, offset int64) (int, error) {
	if err := f.startReading(n); err != nil {
		return 0, err
	}
	count, err := n.file.ReadAt(p, offset)
	if errors.Is(err, io.EOF) {
		return count, nil
	}
	return count, fromHost(err)
}
