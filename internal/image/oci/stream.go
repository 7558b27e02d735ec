package oci

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"io"

	"github.com/klauspost/compress/zstd"
)

// maxWindow bounds the memory that a zstd stream can ask for, as zstd itself does.
const maxWindow = 128 << 20

// Decompress undoes gzip or zstd, and passes anything else through. It goes by the
// content, since media types are often wrong.
func Decompress(r io.Reader) (plain io.ReadCloser, compressed bool, err error) {
	buffered := bufio.NewReaderSize(r, 64<<10)
	magic, err := buffered.Peek(6)
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return nil, false, err
	case bytes.HasPrefix(magic, []byte("\x1f\x8b")):
		plain, err = gzip.NewReader(buffered)
		return plain, true, err
	case bytes.HasPrefix(magic, []byte("\x28\xb5\x2f\xfd")):
		decoder, err := zstd.NewReader(buffered, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow))
		if err != nil {
			return nil, true, err
		}
		return decoder.IOReadCloser(), true, nil
	case bytes.HasPrefix(magic, []byte("\xfd7zXZ\x00")):
		return nil, true, errors.New("it is compressed with xz: use gzip, zstd or a plain tar")
	}
	return io.NopCloser(buffered), false, nil
}
