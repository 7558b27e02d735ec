package vfs

import (
	"cmp"
	"io/fs"
	"strings"
	"time"
)

// Stat describes what is at a path, or with follow what a link there leads to.
func (a At) Stat(name string, follow bool) (Info, error) {
	a.fs.mu.Lock()
	defer a.fs.mu.Unlock()
	n, err := a.find(name, follow)
	if err != nil {
		return Info{}, err
	}
	return a.fs.describe(n)
}

// Readlink returns the target of a link.
func (a At) Readlink(name string) (string, error) {
	a.fs.mu.Lock()
	defer a.fs.mu.Unlock()
	n, err := a.find(name, false)
	if err != nil {
		return "", err
	} else if !n.isLink() {
		return "", EINVAL
	}
	err = a.fs.see(n)
	return n.target, err
}

// SetTimes sets those of the two times that are not zero.
func (a At) SetTimes(name string, follow bool, accessed, modified time.Time) error {
	a.fs.mu.Lock()
	defer a.fs.mu.Unlock()
	n, err := a.find(name, follow)
	if err != nil {
		return err
	}
	return a.fs.setTimes(n, accessed, modified)
}

func (f *FS) setTimes(n *node, accessed, modified time.Time) error {
	if n.readOnly {
		return EROFS
	} else if err := f.see(n); err != nil {
		return err
	}
	if !accessed.IsZero() {
		n.accessed = accessed.UnixNano()
	}
	if !modified.IsZero() {
		n.modified = modified.UnixNano()
	}
	return nil
}

// create makes a node at a place that is vacant and writable. Only a link has a target.
func (f *FS) create(p place, mode fs.FileMode, target string) (*node, error) {
	if err := f.take(Quota{Inodes: 1}, entryCost+int64(len(p.name)+len(target))); err != nil {
		return nil, err
	}
	n := f.newNode(mode)
	n.counted, n.target, n.size = 1, strings.Clone(target), int64(len(target))
	p.dir.insert(p.name, n)
	p.dir.touch()
	return n, nil
}

// Mkdir makes a folder.
func (a At) Mkdir(name string) error {
	a.fs.mu.Lock()
	defer a.fs.mu.Unlock()
	p, err := a.vacancy(name, true)
	if err == nil {
		_, err = a.fs.create(p, fs.ModeDir|0o755, "")
	}
	return err
}

// Symlink makes a link. Whatever its target, that is a path in the tree.
func (a At) Symlink(target, name string) error {
	switch {
	case target == "":
		return ENOENT
	case len(target) > MaxPath:
		return ENAMETOOLONG
	case strings.Contains(target, "\x00"):
		return EINVAL
	}
	a.fs.mu.Lock()
	defer a.fs.mu.Unlock()
	p, err := a.vacancy(name, false)
	if err == nil {
		_, err = a.fs.create(p, fs.ModeSymlink|0o777, target)
	}
	return err
}

// Link gives a file a further name.
func (a At) Link(name string, follow bool, to At, newName string) error {
	a.fs.mu.Lock()
	defer a.fs.mu.Unlock()
	n, err := a.find(name, follow)
	if err != nil {
		return err
	}
	p, err := to.vacancy(newName, false)
	switch {
	case err != nil:
		return err
	case n.mode.IsDir():
		return EPERM
	case n.readOnly || n.mode&fs.ModeDevice != 0:
		return EXDEV
	}
	if err := a.fs.take(Quota{Inodes: 1}, entryCost+int64(len(p.name))); err != nil {
		return err
	}
	n.counted++
	p.dir.insert(p.name, n)
	p.dir.touch()
	return nil
}

// Unlink removes a name of anything but a folder.
func (a At) Unlink(name string) error {
	a.fs.mu.Lock()
	defer a.fs.mu.Unlock()
	p, err := a.resolve(name, false)
	switch {
	case err != nil:
		return err
	case p.node == nil:
		return ENOENT
	case p.node.mode.IsDir():
		return EISDIR
	case p.slash:
		return ENOTDIR
	default:
		return a.fs.unlink(p)
	}
}

// Rmdir removes an empty folder.
func (a At) Rmdir(name string) error {
	a.fs.mu.Lock()
	defer a.fs.mu.Unlock()
	p, err := a.resolve(name, false)
	switch {
	case err != nil:
		return err
	case p.node == nil:
		return ENOENT
	case p.name == ".":
		return EINVAL
	case p.name == "..":
		return ENOTEMPTY
	case !p.node.mode.IsDir():
		return ENOTDIR
	default:
		return a.fs.unlink(p)
	}
}

// removable checks that what is at a place can be removed or replaced.
func (f *FS) removable(p place) error {
	if err := p.writable(); err != nil || p.node == nil || !p.node.mode.IsDir() {
		return err
	} else if err := f.list(p.node); err != nil || len(p.node.entries) == 0 {
		return err
	}
	return ENOTEMPTY
}

func (f *FS) unlink(p place) error {
	err := f.removable(p)
	if err == nil {
		f.remove(p.dir, p.name)
		f.release(p.node)
	}
	return err
}

// Rename moves a name, and replaces what the new one had.
func (a At) Rename(name string, to At, newName string) error {
	a.fs.mu.Lock()
	defer a.fs.mu.Unlock()
	old, err := a.resolve(name, false)
	if err != nil {
		return err
	}
	next, err := to.resolve(newName, false)
	switch n := old.node; {
	case err != nil:
		return err
	case old.isDot() || next.isDot():
		return EBUSY
	case n == nil:
		return ENOENT
	case !n.mode.IsDir() && (old.slash || next.slash):
		return ENOTDIR
	case n.holds(next.dir):
		return EINVAL
	case next.node != nil && next.node.holds(old.dir):
		return ENOTEMPTY
	case n == next.node:
		return nil
	case next.node != nil && n.mode.IsDir() && !next.node.mode.IsDir():
		return ENOTDIR
	case next.node != nil && !n.mode.IsDir() && next.node.mode.IsDir():
		return EISDIR
	}
	if err := cmp.Or(old.writable(), a.fs.removable(next)); err != nil {
		return err
	} else if err := a.fs.take(Quota{}, entryCost+int64(len(next.name))); err != nil {
		return err
	}
	if next.node != nil {
		a.fs.remove(next.dir, next.name)
		a.fs.release(next.node)
	}
	a.fs.remove(old.dir, old.name)
	next.dir.insert(next.name, old.node)
	next.dir.touch()
	return nil
}

// holds reports whether dir is the node, or lies beneath it.
func (n *node) holds(dir *node) bool {
	for n.mode.IsDir() && dir != n && dir != nil && dir != dir.parent {
		dir = dir.parent
	}
	return dir == n
}
