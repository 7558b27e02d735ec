//go:build linux

package erofs

import (
	"encoding/binary"
	"maps"
	"math"
	"slices"

	"golang.org/x/sys/unix"
)

// The layout is that of the kernel's fs/erofs/erofs_fs.h.
const (
	blockBits    = 12
	blockSize    = 1 << blockBits
	mostBlocks   = math.MaxUint32
	superblockAt = 1024
	inodeSize    = 64
	// An inode is known by its place in the table, in slots.
	slotSize   = 32
	direntSize = 12
)

var le = binary.LittleEndian

func blocksOf(size int64) int64 { return (size + blockSize - 1) / blockSize }

// slot leaves the first unused, since C libraries pass over an entry whose inode is 0.
func slot(index int) uint64 { return uint64(index+1) * inodeSize / slotSize }

func encodeSuperblock(inodes int, tableBlock, blocks int64) []byte {
	const magic = 0xE0F5E1E2
	b := make([]byte, 128)
	le.PutUint32(b, magic)
	b[12] = blockBits
	le.PutUint16(b[14:], uint16(slot(0)))
	le.PutUint64(b[16:], uint64(inodes))
	le.PutUint32(b[36:], uint32(blocks))
	le.PutUint32(b[40:], uint32(tableBlock))
	return b
}

func encodeInodes(inodes []*inode) []byte {
	const extendedAndPlain = 1
	table := make([]byte, (len(inodes)+1)*inodeSize)
	for _, n := range inodes {
		b := table[slot(n.index)*slotSize:]
		le.PutUint16(b, extendedAndPlain)
		le.PutUint16(b[4:], uint16(n.mode))
		le.PutUint64(b[8:], uint64(n.size))
		le.PutUint32(b[16:], uint32(n.block))
		le.PutUint32(b[20:], uint32(n.index+1))
		le.PutUint32(b[24:], uint32(n.UID))
		le.PutUint32(b[28:], uint32(n.GID))
		le.PutUint64(b[32:], uint64(n.modified.Unix()))
		le.PutUint32(b[40:], uint32(n.modified.Nanosecond()))
		le.PutUint32(b[44:], n.links)
	}
	return table
}

// encodeFolder sorts the names, since the kernel searches by halves. Each block holds some
// entries, and then their names.
func encodeFolder(folder *inode) (b []byte) {
	for names := slices.Sorted(maps.Keys(folder.entries)); len(names) > 0; {
		b = append(b, zeros[:blocksOf(int64(len(b)))*blockSize-int64(len(b))]...)
		count := 0
		for room := blockSize; count < len(names) && room >= direntSize+len(names[count]); count++ {
			room -= direntSize + len(names[count])
		}
		at := count * direntSize
		for _, name := range names[:count] {
			n := folder.entries[name]
			b = append(le.AppendUint16(le.AppendUint64(b, slot(n.index)), uint16(at)), fileType(n.mode), 0)
			at += len(name)
		}
		for _, name := range names[:count] {
			b = append(b, name...)
		}
		names = names[count:]
	}
	return b
}

func fileType(mode uint32) byte {
	kinds := [...]uint32{1: unix.S_IFREG, unix.S_IFDIR, unix.S_IFCHR, unix.S_IFBLK, unix.S_IFIFO, unix.S_IFSOCK, unix.S_IFLNK}
	return byte(max(slices.Index(kinds[:], mode&unix.S_IFMT), 0))
}
