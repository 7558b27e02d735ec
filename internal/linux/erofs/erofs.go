//go:build linux

// Package erofs writes a read-only filesystem for a guest kernel to mount, in one pass and with no
// privilege. It uses the plainest form of EROFS: nothing is compressed, shared or inline.
package erofs

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A Writer fills a file. Content goes out as it is added, and names and inodes at the end.
type Writer struct {
	file *os.File
	// end is the first block that is free.
	end int64
	// inodes begins with the root.
	inodes  []*inode
	folders map[string]*inode
	// linked holds the files that have other names on the host, by device and inode there.
	linked map[[2]uint64]*inode
	buffer []byte
}

// An Owner is a user and a group.
type Owner struct{ UID, GID int }

type inode struct {
	Owner
	index       int
	mode, links uint32
	modified    time.Time
	block, size int64
	// entries is set for a folder.
	entries map[string]*inode
}

// NewWriter begins a filesystem, with an empty root, in an empty file.
func NewWriter(file *os.File) *Writer {
	w := &Writer{file: file, end: 1, folders: map[string]*inode{}, linked: map[[2]uint64]*inode{}, buffer: make([]byte, 64*blockSize)}
	w.folders["."] = w.newFolder(nil)
	return w
}

func (w *Writer) newInode() *inode {
	n := &inode{index: len(w.inodes), modified: time.Unix(0, 0)}
	w.inodes = append(w.inodes, n)
	return n
}

func (w *Writer) newFolder(parent *inode) *inode {
	n := w.newInode()
	if n.mode = unix.S_IFDIR | 0o755; parent == nil {
		parent = n
	}
	n.entries = map[string]*inode{}
	n.link(".", n)
	n.link("..", parent)
	return n
}

func (n *inode) link(name string, to *inode) {
	n.entries[name] = to
	to.links++
}

// Add adds a file, link, FIFO or folder of the host, whose own folder has been added. The name is
// relative and clean. content is that of a file, or the target of a link.
func (w *Writer) Add(name string, info fs.FileInfo, owner Owner, content io.Reader) error {
	parent, base := w.folders[path.Dir(name)], path.Base(name)
	if parent == nil || parent.entries[base] != nil || len(base) > unix.NAME_MAX {
		return fmt.Errorf("%.200q has no place in the filesystem", name)
	}
	stat := info.Sys().(*syscall.Stat_t)
	identity := [2]uint64{stat.Dev, stat.Ino}
	n := w.linked[identity]
	if n != nil {
		parent.link(base, n)
		return nil
	} else if info.IsDir() {
		n = w.newFolder(parent)
		w.folders[name] = n
	} else if n = w.newInode(); stat.Nlink > 1 {
		w.linked[identity] = n
	}
	parent.link(base, n)
	if n.Owner, n.mode, n.modified = owner, stat.Mode, info.ModTime(); content == nil {
		return nil
	}
	return w.store(n, content)
}

var zeros [64 * blockSize]byte

// store writes an inode's content, and leaves a hole where that is all zeros.
func (w *Writer) store(n *inode, content io.Reader) error {
	for n.block = w.end; ; {
		size, err := io.ReadFull(content, w.buffer)
		if chunk := w.buffer[:size]; !bytes.Equal(chunk, zeros[:size]) {
			if _, err := w.file.WriteAt(chunk, w.end*blockSize); err != nil {
				return err
			}
		}
		n.size, w.end = n.size+int64(size), w.end+blocksOf(int64(size))
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// Finish completes the filesystem, and returns its size. It leaves the file open.
func (w *Writer) Finish() (size int64, err error) {
	for _, n := range w.inodes {
		if n.entries == nil {
			continue
		} else if err := w.store(n, bytes.NewReader(encodeFolder(n))); err != nil {
			return 0, err
		}
	}
	table := new(inode)
	if err := w.store(table, bytes.NewReader(encodeInodes(w.inodes))); err != nil {
		return 0, err
	} else if w.end > mostBlocks {
		return 0, errors.New("it is too large for one filesystem")
	}
	_, err = w.file.WriteAt(encodeSuperblock(len(w.inodes), table.block, w.end), superblockAt)
	return w.end * blockSize, errors.Join(err, w.file.Truncate(w.end*blockSize))
}
