//go:build linux

package disk

import (
	"bytes"
	"errors"
	"io"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

// eachBlock visits those that are not in a hole. The last may be short.
func eachBlock(file *os.File, visit func(offset int64, block []byte, blank bool) error) error {
	buffer := make([]byte, 64*BlockSize)
	for offset := int64(0); ; {
		start, err := file.Seek(offset, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) {
			return nil
		} else if err != nil {
			return err
		}
		offset = start - start%BlockSize
		size, err := file.ReadAt(buffer, offset)
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		for block := range slices.Chunk(buffer[:size], BlockSize) {
			if err := visit(offset, block, bytes.Count(block, []byte{0}) == len(block)); err != nil {
				return err
			}
			offset += int64(len(block))
		}
	}
}

// CopySparse fills an empty file with the content of another, and writes no block of zeros.
func CopySparse(to *os.File, from string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	size, err := source.Seek(0, io.SeekEnd)
	return errors.Join(err, to.Truncate(size), eachBlock(source, func(offset int64, block []byte, blank bool) (err error) {
		if !blank {
			_, err = to.WriteAt(block, offset)
		}
		return err
	}))
}

// PunchZeros frees a file's blocks of zeros, if its filesystem can.
func PunchZeros(name string) error {
	file, err := os.OpenFile(name, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	var start, end int64
	punch := func() {
		if end > start {
			_ = unix.Fallocate(int(file.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, start, end-start) // it reads the same without
		}
	}
	defer punch()
	return eachBlock(file, func(offset int64, block []byte, blank bool) error {
		if blank && offset != end {
			punch()
			start = offset
		}
		if blank {
			end = offset + int64(len(block))
		}
		return nil
	})
}

// Parts returns the offset and size of each part of a file that is not a hole. Those that lie close
// together are one, so that there cannot be very many.
func Parts(name string) (parts [][2]int64, err error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	const nearby = 1 << 20
	for end := int64(0); ; {
		start, err := file.Seek(end, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) {
			return parts, nil
		} else if err != nil {
			return nil, err
		}
		if len(parts) == 0 || start-end >= nearby {
			parts = append(parts, [2]int64{start, 0})
		}
		if end, err = file.Seek(start, unix.SEEK_HOLE); err != nil {
			return nil, err
		}
		last := &parts[len(parts)-1]
		last[1] = end - last[0]
	}
}
