package vfs

import (
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"
)

// A node is a file, folder or link. The lock of its [FS] guards it.
type node struct {
	inode uint64
	mode  fs.FileMode
	size  int64
	// The times are in nanoseconds since 1970.
	accessed, modified int64
	// links counts its names and handles its open files. With neither, it is gone.
	links, handles int
	// counted is how many inodes of the quota it holds. As on a tmpfs, each hard link is one.
	counted int64
	// A node that is pinned cannot be removed or renamed, like a mount point.
	readOnly, pinned bool

	pages    map[int64]*page
	target   string
	metadata map[string]string
	// entries are a folder's, in order of name. Its parent is nil once it has been removed.
	entries []entry
	parent  *node

	// A node that came from the host was at origin in source. Its attributes are still
	// there while it is unseen, and its content while it is unread.
	source         *source
	origin         string
	unseen, unread bool
	file           *os.File
	// listed holds the names that a folder had on the host.
	listed []string
}

type entry struct {
	name string
	node *node
}

// Info describes a file, folder or link.
type Info struct {
	Inode              uint64
	Mode               fs.FileMode
	Links              int
	Size               int64
	Accessed, Modified time.Time
	// Metadata must not be changed.
	Metadata map[string]string
	// Lent is set for what came from [FS.Lend].
	Lent bool
	// Origin is the path in an overlay's folder of a folder that was there, or of a file or
	// link that is still as it was there.
	Origin string
}

func (f *FS) newNode(mode fs.FileMode) *node {
	f.inodes++
	now := time.Now().UnixNano()
	return &node{inode: f.inodes, mode: mode, accessed: now, modified: now}
}

func (n *node) isLink() bool { return n.mode&fs.ModeSymlink != 0 }

func (n *node) touch() { n.modified = time.Now().UnixNano() }

func (f *FS) describe(n *node) (Info, error) {
	if err := f.see(n); err != nil {
		return Info{}, err
	}
	info := Info{
		Inode: n.inode, Mode: n.mode, Links: n.links, Size: n.size, Metadata: n.metadata,
		Accessed: time.Unix(0, n.accessed), Modified: time.Unix(0, n.modified),
	}
	if info.Lent = n.source != nil && n.source.lent; !info.Lent && (n.unread || !n.mode.IsRegular()) {
		info.Origin = n.origin
	}
	return info, nil
}

func (n *node) search(name string) (int, bool) {
	return slices.BinarySearchFunc(n.entries, name, func(e entry, name string) int { return strings.Compare(e.name, name) })
}

// child returns what a folder has under a name, which may be nothing.
func (f *FS) child(dir *node, name string) (*node, error) {
	switch {
	case !dir.mode.IsDir():
		return nil, ENOTDIR
	case len(name) > MaxName:
		return nil, ENAMETOOLONG
	case name == ".":
		return dir, nil
	case name == "..":
		return dir.parent, nil
	}
	if err := f.list(dir); err != nil {
		return nil, err
	}
	if i, found := dir.search(name); found {
		return dir.entries[i].node, nil
	}
	return nil, nil
}

// insert gives child a name that the folder lacks.
func (n *node) insert(name string, child *node) {
	i, _ := n.search(name)
	// The name may be a small part of a long path.
	n.entries = slices.Insert(n.entries, i, entry{strings.Clone(name), child})
	if child.links++; child.mode.IsDir() {
		child.parent = n
	}
}

// remove takes away a name that the folder has.
func (f *FS) remove(dir *node, name string) {
	i, _ := dir.search(name)
	n := dir.entries[i].node
	// Room that is no longer paid for must not be kept.
	if dir.entries = slices.Delete(dir.entries, i, i+1); len(dir.entries) <= cap(dir.entries)/4 {
		dir.entries = append([]entry(nil), dir.entries...)
	}
	dir.touch()
	n.links, n.parent = n.links-1, nil
	f.give(Quota{}, entryCost+int64(len(name)))
}

// release gives back what a node no longer needs, now that it has lost a name or a handle.
func (f *FS) release(n *node) {
	if n.handles == 0 {
		f.stopReading(n)
	}
	needed := int64(n.links)
	if n.links == 0 && n.handles > 0 {
		needed = 1
	}
	if surplus := n.counted - needed; surplus > 0 {
		f.give(Quota{Inodes: surplus}, 0)
		n.counted = needed
	}
	if needed == 0 {
		f.give(Quota{Bytes: int64(len(n.pages)) * pageSize}, metadataCost(n.metadata))
		if n.source == nil {
			f.give(Quota{}, int64(len(n.target)))
		}
		n.pages, n.metadata, n.target = nil, nil, ""
	}
}

func metadataCost(metadata map[string]string) (cost int64) {
	for key, value := range metadata {
		cost += entryCost + int64(len(key)+len(value))
	}
	return cost
}
