// Package vfs is all that a wasm sandbox sees of files: a tree in memory, with
// quotas, into which files and folders of the host are read on demand.
//
// A path is resolved in the tree alone, links included, so none can lead out. The host
// is asked only for names that its own listings gave, through an [os.Root], and only to read.
package vfs

import (
	"io/fs"
	"path"
	"strings"
	"sync"

	"github.com/hotcell-sandbox/hotcell/internal/tier/wasm/budget"
)

// The limits on names, which are those of Linux, and on the length of a file with holes.
const (
	MaxName     = 255
	MaxPath     = 4095
	MaxFileSize = 1 << 40
	maxLinks    = 40
)

// What the tree's own structures are taken to cost in memory, beside their names.
const nodeCost, entryCost, handleCost = 512, 96, 384

// A Quota is an amount of scratch: a limit, or a use.
type Quota struct{ Bytes, Inodes int64 }

// An FS is one sandbox's tree. As an [At], it is the root. It is safe for concurrent use.
type FS struct {
	At
	limit  Quota
	memory *budget.Memory

	mu      sync.Mutex
	used    Quota
	charged int64
	inodes  uint64
	sources []*source
	// reading holds the nodes whose files on the host are open, oldest first.
	reading []*node
	closed  bool
}

// New returns a read-only root that holds /dev/null. What is later written counts
// toward both the limit and the memory.
func New(limit Quota, memory *budget.Memory) *FS {
	f := &FS{limit: limit, memory: memory}
	root, dev := f.newNode(fs.ModeDir|0o755), f.newNode(fs.ModeDir|0o755)
	root.parent, root.links, root.readOnly, dev.readOnly = root, 1, true, true
	root.insert("dev", dev)
	dev.insert("null", f.newNode(fs.ModeDevice|fs.ModeCharDevice|0o666))
	f.At = At{f, root}
	return f
}

// Scratch adds an empty, writable folder.
func (f *FS) Scratch(name string) error {
	return f.mount(name, fs.ModeDir|0o755, nil)
}

// Overlay adds a writable view of a folder of the host, which never changes. It leaves
// out the paths, relative and with slashes, that hides reports.
func (f *FS) Overlay(name, hostDir string, hides func(string) bool) error {
	return f.mount(name, fs.ModeDir|0o755, &source{path: hostDir, folder: true, hides: hides})
}

// Lend adds a read-only view of a file or folder of the host. The same again does nothing.
func (f *FS) Lend(name, hostPath string, folder bool) error {
	var mode fs.FileMode
	if folder {
		mode = fs.ModeDir
	}
	return f.mount(name, mode, &source{path: hostPath, folder: folder, lent: true})
}

// mount puts a node at an absolute path, with the folders that lead to it. It follows no
// link, since a workspace's author chose those.
func (f *FS) mount(name string, mode fs.FileMode, from *source) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	dir, parts := f.dir, strings.Split(path.Clean("/" + name)[1:], "/")
	for i, part := range parts {
		n, err := f.child(dir, part)
		last := i == len(parts)-1
		switch {
		case err != nil:
			return err
		case last && n != nil && n.pinned && from != nil && n.source != nil && n.source.path == from.path:
			return nil
		case part == "" || last && n != nil:
			return EEXIST
		case n != nil:
			dir = n
			continue
		}
		if err := f.take(Quota{}, nodeCost+entryCost+int64(len(part))); err != nil {
			return err
		}
		n = f.newNode(fs.ModeDir | 0o755)
		if n.readOnly = dir.readOnly; last {
			n.mode, n.pinned, n.readOnly = mode, true, from != nil && from.lent
		}
		if last && from != nil {
			n.source, n.origin, n.unseen, n.unread = from, ".", true, true
			f.sources = append(f.sources, from)
		}
		dir.insert(part, n)
		dir = n
	}
	return nil
}

// Usage returns the scratch in use.
func (f *FS) Usage() Quota {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.used
}

// Close empties the tree, and lets go of the host's files. Nothing more can be stored.
func (f *FS) Close() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for len(f.reading) > 0 {
		f.stopReading(f.reading[0])
	}
	for _, s := range f.sources {
		s.close()
	}
	f.memory.Give(f.charged)
	f.closed, f.charged, f.sources, f.dir.entries = true, 0, nil, nil
}

// take counts scratch, and memory besides, before either is used.
func (f *FS) take(q Quota, overhead int64) error {
	cost := q.Bytes + q.Inodes*nodeCost + overhead
	switch {
	case f.closed:
		return EIO
	case q.Bytes > f.limit.Bytes-f.used.Bytes || q.Inodes > f.limit.Inodes-f.used.Inodes:
		return ENOSPC
	case f.memory.Take(cost):
		f.used, f.charged = Quota{f.used.Bytes + q.Bytes, f.used.Inodes + q.Inodes}, f.charged+cost
		return nil
	case q == Quota{}:
		return ENOMEM
	default:
		return ENOSPC
	}
}

func (f *FS) give(q Quota, overhead int64) {
	if cost := q.Bytes + q.Inodes*nodeCost + overhead; !f.closed {
		f.used, f.charged = Quota{f.used.Bytes - q.Bytes, f.used.Inodes - q.Inodes}, f.charged-cost
		f.memory.Give(cost)
	}
}
