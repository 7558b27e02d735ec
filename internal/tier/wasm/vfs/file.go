package vfs

import (
	"io"
	"io/fs"
	"maps"
	"strings"
	"time"
)

// Flags say how to open a file.
type Flags uint

// The flags, which mean what those of open(2) do.
const (
	Read Flags = 1 << iota
	Write
	Append
	Create
	Exclusive
	Truncate
	Folder
	NoFollow
)

// A File is an open file or folder. It is for one goroutine, and must be closed.
type File struct {
	// Flags are those that it was opened with. Append may be changed.
	Flags Flags

	fs     *FS
	node   *node
	offset int64
}

// Open opens a file or folder.
func (a At) Open(name string, flags Flags) (_ *File, err error) {
	f := a.fs
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := f.take(Quota{}, handleCost); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			f.give(Quota{}, handleCost)
		}
	}()
	n, err := a.findOrCreate(name, flags)
	changes := flags&(Write|Truncate) != 0
	switch {
	case err != nil:
		return nil, err
	case flags&Folder != 0 && !n.mode.IsDir():
		return nil, ENOTDIR
	case n.isLink():
		return nil, ELOOP
	case n.mode.IsDir() && (changes || flags&Create != 0):
		return nil, EISDIR
	case n.readOnly && changes:
		return nil, EROFS
	}
	if err = f.see(n); err == nil && n.mode.IsRegular() && flags&Truncate != 0 {
		err = f.truncate(n, 0)
	} else if err == nil && n.mode.IsRegular() && n.unread {
		err = f.startReading(n)
	}
	if err != nil {
		return nil, err
	}
	n.handles++
	return &File{Flags: flags, fs: f, node: n}, nil
}

func (a At) findOrCreate(name string, flags Flags) (*node, error) {
	if flags&Create == 0 {
		return a.find(name, flags&NoFollow == 0)
	} else if flags&Folder != 0 {
		return nil, EINVAL
	}
	p, err := a.resolve(name, flags&(NoFollow|Exclusive) == 0 && !strings.HasSuffix(name, "/"))
	switch {
	case err != nil:
		return nil, err
	case p.slash && !p.isDot():
		return nil, EISDIR
	case p.node != nil && flags&Exclusive != 0:
		return nil, EEXIST
	case p.node != nil:
		return p.node, nil
	}
	if err := p.writable(); err != nil {
		return nil, err
	}
	return a.fs.create(p, 0o644, "")
}

// Close ends the use of the file. It must be called only once.
func (f *File) Close() {
	f.fs.mu.Lock()
	defer f.fs.mu.Unlock()
	f.node.handles--
	f.fs.give(Quota{}, handleCost)
	f.fs.release(f.node)
}

// At returns an open folder as the start of paths, until it is closed.
func (f *File) At() At { return At{f.fs, f.node} }

// Stat describes the file.
func (f *File) Stat() Info {
	f.fs.mu.Lock()
	defer f.fs.mu.Unlock()
	info, _ := f.fs.describe(f.node) // it was seen when it was opened
	return info
}

// ReadAt implements [io.ReaderAt].
func (f *File) ReadAt(p []byte, offset int64) (int, error) {
	f.fs.mu.Lock()
	defer f.fs.mu.Unlock()
	switch {
	case f.Flags&Read == 0:
		return 0, EBADF
	case f.node.mode.IsDir():
		return 0, EISDIR
	case offset < 0:
		return 0, EINVAL
	}
	n, err := f.fs.read(f.node, p, offset)
	if err == nil && n < len(p) {
		err = io.EOF
	}
	return n, err
}

func (f *File) Read(p []byte) (int, error) {
	n, err := f.ReadAt(p, f.offset)
	if f.offset += int64(n); n > 0 {
		return n, nil
	}
	return 0, err
}

// WriteAt implements [io.WriterAt].
func (f *File) WriteAt(p []byte, offset int64) (int, error) {
	f.fs.mu.Lock()
	defer f.fs.mu.Unlock()
	if f.Flags&Write == 0 {
		return 0, EBADF
	} else if offset < 0 {
		return 0, EINVAL
	}
	return f.fs.write(f.node, p, offset)
}

func (f *File) Write(p []byte) (int, error) {
	f.fs.mu.Lock()
	defer f.fs.mu.Unlock()
	if f.Flags&Write == 0 {
		return 0, EBADF
	} else if f.Flags&Append != 0 && len(p) > 0 {
		f.offset = f.node.size
	}
	n, err := f.fs.write(f.node, p, f.offset)
	f.offset += int64(n)
	return n, err
}

// Seek implements [io.Seeker].
func (f *File) Seek(offset int64, whence int) (int64, error) {
	switch whence {
	case io.SeekStart:
	case io.SeekCurrent:
		offset += f.offset
	case io.SeekEnd:
		offset += f.Stat().Size
	default:
		return 0, EINVAL
	}
	if offset < 0 { // as it also is after an overflow
		return 0, EINVAL
	}
	f.offset = offset
	return offset, nil
}

// Truncate sets the file's size.
func (f *File) Truncate(size int64) error {
	f.fs.mu.Lock()
	defer f.fs.mu.Unlock()
	if f.Flags&Write == 0 || !f.node.mode.IsRegular() || size < 0 {
		return EINVAL
	}
	return f.fs.truncate(f.node, size)
}

// SetTimes is as [At.SetTimes].
func (f *File) SetTimes(accessed, modified time.Time) error {
	f.fs.mu.Lock()
	defer f.fs.mu.Unlock()
	return f.fs.setTimes(f.node, accessed, modified)
}

// SetMetadata replaces the keys and values that go with the file. A module cannot see them.
func (f *File) SetMetadata(metadata map[string]string) error {
	f.fs.mu.Lock()
	defer f.fs.mu.Unlock()
	if f.Flags&Write == 0 {
		return EBADF
	} else if err := f.fs.take(Quota{}, metadataCost(metadata)); err != nil {
		return err
	}
	f.fs.give(Quota{}, metadataCost(f.node.metadata))
	f.node.metadata = maps.Clone(metadata)
	return nil
}

// A Stamp is the same for two files only if their content is.
type Stamp struct {
	device, inode uint64
	size, changed int64
}

// Stamp returns one for a file whose content is the host's, if the host's times can tell.
func (f *File) Stamp() (Stamp, bool) {
	f.fs.mu.Lock()
	defer f.fs.mu.Unlock()
	if !f.node.unread || !f.node.mode.IsRegular() || f.fs.startReading(f.node) != nil {
		return Stamp{}, false
	}
	stamp, ok := stampOf(f.node.file)
	return stamp, ok && stamp.size == f.node.size
}

// A DirEntry is a name in a folder.
type DirEntry struct {
	Name  string
	Inode uint64
	Type  fs.FileMode
}

// Next returns the entry of a folder that comes skip places after the first whose name is above
// after, or [io.EOF]. A listing thus needs no copy, and misses nothing when entries are removed.
func (f *File) Next(after string, skip int) (DirEntry, error) {
	f.fs.mu.Lock()
	defer f.fs.mu.Unlock()
	if !f.node.mode.IsDir() {
		return DirEntry{}, ENOTDIR
	} else if err := f.fs.list(f.node); err != nil {
		return DirEntry{}, err
	}
	i, found := f.node.search(after)
	if found {
		i++
	}
	if skip < 0 || skip >= len(f.node.entries)-i {
		return DirEntry{}, io.EOF
	}
	e := f.node.entries[i+skip]
	return DirEntry{e.name, e.node.inode, e.node.mode.Type()}, nil
}

// Changes tells how a folder of an overlay differs from the host's: whether anything in
// it may, and which of the host's names it has lost.
func (f *File) Changes() (possible bool, removed []string) {
	f.fs.mu.Lock()
	defer f.fs.mu.Unlock()
	for _, name := range f.node.listed {
		if _, found := f.node.search(name); !found {
			removed = append(removed, name)
		}
	}
	return !f.node.unread, removed
}
