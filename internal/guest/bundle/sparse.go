package bundle

import (
	"encoding/binary"
	"errors"
	"io"
)

// A run of content is its offset in eight bytes, its length in four, and then itself. One of no
// length is the last.
const runHeader, maxRun = 12, 128 << 10

func writeRun(out io.Writer, offset int64, content []byte) error {
	_, err := out.Write(binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(nil, uint64(offset)), uint32(len(content))))
	if err == nil && len(content) > 0 {
		_, err = out.Write(content)
	}
	return err
}

// WriteContent is [WriteSparse] for a file that is in memory.
func WriteContent(out io.Writer, content []byte) error {
	for offset := 0; offset < len(content); offset += maxRun {
		if err := writeRun(out, int64(offset), content[offset:min(offset+maxRun, len(content))]); err != nil {
			return err
		}
	}
	return writeRun(out, 0, nil)
}

// ReadSparse reads what [WriteSparse] wrote of a file of some size. each is given the runs in
// order, and none overlaps another.
func ReadSparse(in io.Reader, size int64, each func(offset int64, content []byte) error) error {
	buffer := make([]byte, runHeader+min(size, maxRun))
	for reached := int64(0); ; {
		if _, err := io.ReadFull(in, buffer[:runHeader]); err != nil {
			return unexpected(err)
		}
		offset, length := int64(binary.BigEndian.Uint64(buffer)), int64(binary.BigEndian.Uint32(buffer[8:]))
		if length == 0 {
			return nil
		} else if length > maxRun || offset < reached || offset > size-length {
			return errors.New("a file's content is malformed")
		} else if _, err := io.ReadFull(in, buffer[:length]); err != nil {
			return unexpected(err)
		} else if err := each(offset, buffer[:length]); err != nil {
			return err
		}
		reached = offset + length
	}
}

func unexpected(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}
