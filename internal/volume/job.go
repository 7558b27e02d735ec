//go:build linux

package volume

import (
	"errors"
	"io"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/internal/linux/owners"
)

type op int

const (
	opStat op = iota
	opList
	opRead
	opPlace
	opMakeDir
	opUpdate
	opRemove
)

// A request is one operation on a volume's content. It may go to another process.
type request struct {
	Op   op
	Dir  string
	Path Path
	Metadata
	Force bool
	Depth int
	// Staged is the file that is to be placed.
	Staged string
	// Spare is how many entries may be added.
	Spare int64
	User  uint32
	// Flat is set where every file is the user's, and a change of owner does nothing.
	Flat bool
}

type result struct {
	Entries                []Entry
	MoreBytes, MoreEntries int64
	// Recount is set if only a count can tell what has been freed.
	Recount bool
	// Errno is a failure, since an error would keep only its text.
	Errno unix.Errno
}

// The failures that are not the kernel's, whose numbers end at 4095.
const (
	errOutside unix.Errno = 4096 + iota
	errSpecial
	errLinkMode
	errLongListing
	errNoEntries
)

// A task carries out a request. A workload may swap any name at any moment, so a path is
// resolved only by root, and all else is done by descriptor or to one name in an open folder.
type task struct {
	request
	result
	root *os.Root
	// listed counts the bytes of the names in Entries.
	listed int
}

var job = owners.NewSender("volume", func(q request, out io.Writer) (result, error) {
	t := &task{request: q}
	err := t.do(out)
	if errno, ok := errors.AsType[unix.Errno](err); ok {
		t.Entries, t.Errno, err = nil, errno, nil
	}
	return t.result, err
})

func (t *task) do(out io.Writer) (err error) {
	if t.root, err = os.OpenRoot(t.Dir); err != nil {
		return err
	}
	defer t.root.Close()
	switch t.Op {
	case opList:
		return t.list()
	case opRead:
		return t.read(out)
	case opPlace:
		return t.place()
	case opMakeDir:
		return t.makeDir()
	case opRemove:
		return t.remove()
	default:
		return t.update()
	}
}

// open never waits for the other end of a FIFO, or for a lease.
func (t *task) open(p Path, flags int) (*os.File, error) {
	file, err := t.root.OpenFile(p.local(), flags|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
	// Package os does not export the one error that is its own.
	if _, ok := errors.AsType[unix.Errno](err); err != nil && !ok {
		return nil, errOutside
	}
	return file, err
}

func (t *task) openFolder(p Path) (*os.File, error) { return t.open(p, unix.O_DIRECTORY) }

// pin opens a name without following or reading it.
func pin(folder int, name string) (int, error) {
	return unix.Openat(folder, name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
}

// pathOf is for the calls that take no such descriptor.
func pathOf(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }

func fdOf(file *os.File) int { return int(file.Fd()) }
