package bundle

import (
	"bytes"
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// WriteSparse writes up to size bytes of a file, less its holes and its blocks of zeros.
func WriteSparse(out io.Writer, file *os.File, size int64) error {
	const block = 4096
	var zeros [block]byte
	buffer := make([]byte, min(size, maxRun))
	for offset := int64(0); offset < size; {
		if size > maxRun {
			data, err := file.Seek(offset, unix.SEEK_DATA)
			if errors.Is(err, unix.ENXIO) || data >= size {
				break
			}
			offset = max(offset, data) // a filesystem that cannot tell is read whole
		}
		n, err := file.ReadAt(buffer[:min(size-offset, maxRun)], offset)
		if err != nil {
			return unexpected(err)
		}
		var end int
		for start := 0; start < n; start = end + block {
			for end = start; end < n && !bytes.HasPrefix(zeros[:], buffer[end:min(end+block, n)]); {
				end = min(end+block, n)
			}
			if end == start {
				continue
			} else if err := writeRun(out, offset+int64(start), buffer[start:end]); err != nil {
				return err
			}
		}
		offset += int64(n)
	}
	return writeRun(out, 0, nil)
}

// FillSparse gives an empty file what [WriteSparse] wrote.
func FillSparse(file *os.File, in io.Reader, size int64) error {
	var reached int64
	err := ReadSparse(in, size, func(offset int64, content []byte) error {
		_, err := file.WriteAt(content, offset)
		reached = offset + int64(len(content))
		return err
	})
	if err == nil && reached < size {
		err = file.Truncate(size)
	}
	return err
}
