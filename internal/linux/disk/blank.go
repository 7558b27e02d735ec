//go:build linux

package disk

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"sync"
)

const inodeSize = 256

// A blank is an empty filesystem: the few blocks that are not zero, by their offsets.
type blank map[int64][]byte

// mostBlanks bounds the sizes that are remembered.
const mostBlanks = 16

// blanks spares a server a run of mke2fs for each sandbox.
var blanks struct {
	sync.Mutex
	bySize map[[2]int64]blank
}

func blankFor(dir string, size, inodes int64) (blank, error) {
	blanks.Lock()
	b := blanks.bySize[[2]int64{size, inodes}]
	blanks.Unlock()
	if b != nil {
		return b, nil
	}
	b, err := newBlank(dir, size, inodes)
	if err != nil {
		return nil, err
	}
	blanks.Lock()
	defer blanks.Unlock()
	if blanks.bySize == nil || len(blanks.bySize) == mostBlanks {
		blanks.bySize = map[[2]int64]blank{}
	}
	blanks.bySize[[2]int64{size, inodes}] = b
	return b, nil
}

func newBlank(dir string, size, inodes int64) (blank, error) {
	file, err := sparseFile(dir, size)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if err := format(file, inodes); err != nil {
		return nil, err
	}
	b := blank{}
	return b, eachBlock(file, func(offset int64, block []byte, blank bool) error {
		if !blank {
			b[offset] = bytes.Clone(block)
		}
		return nil
	})
}

// totalSize is that of a disk with room for the given bytes and inodes.
func totalSize(size, inodes int64) int64 {
	const bookkeeping = 32 << 20
	return (size + size/32 + inodes*inodeSize + bookkeeping) / BlockSize * BlockSize
}

// Format makes an empty file the disk that [New] would, for another kernel to mount. It needs no root.
func Format(file *os.File, size, inodes int64) error {
	if err := file.Truncate(totalSize(size, inodes)); err != nil {
		return err
	}
	return format(file, inodes)
}

// sparseFile returns one that has no name.
func sparseFile(dir string, size int64) (*os.File, error) {
	file, err := os.CreateTemp(dir, "disk-")
	if err != nil {
		return nil, err
	}
	if err := errors.Join(os.Remove(file.Name()), file.Truncate(size)); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

func format(file *os.File, inodes int64) error {
	program, err := exec.LookPath("mke2fs")
	if err != nil {
		program = "/sbin/mke2fs" // which many a PATH leaves out
	}
	// Nothing here outlives a crash, so it needs no journal and no spare superblocks. With
	// one flex group, the first files lie together and few bitmaps are loaded.
	mkfs := exec.Command(program, "-q", "-F", "-t", "ext4", "-m", "0", "-b", strconv.Itoa(BlockSize),
		"-I", strconv.Itoa(inodeSize), "-G", "4096", "-N", strconv.FormatInt(inodes, 10),
		"-O", "^has_journal,^resize_inode,sparse_super2", "-E", "lazy_itable_init=1,nodiscard,num_backup_sb=0", "/proc/self/fd/3")
	mkfs.ExtraFiles = []*os.File{file}
	if output, err := mkfs.CombinedOutput(); err != nil {
		return fmt.Errorf("mke2fs failed: %w %s", err, bytes.Join(bytes.Fields(output), []byte(" ")))
	}
	return nil
}
