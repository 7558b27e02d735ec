//go:build linux

package kernel

import (
	"bytes"
	"compress/gzip"
	"context"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"

	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// maxFile bounds a kernel or a module, packed or not. One with its debugging symbols fits.
const maxFile = 1 << 30

func readBounded(name string) ([]byte, error) {
	if info, err := os.Stat(name); err != nil {
		return nil, err
	} else if !info.Mode().IsRegular() || info.Size() > maxFile {
		return nil, fmt.Errorf("%s is not a file of at most %d GiB", name, maxFile>>30)
	}
	return os.ReadFile(name)
}

// unpackImage returns the ELF file that is in a bzImage. Firecracker boots no other, and QEMU
// boots that sooner.
func unpackImage(ctx context.Context, packed []byte) (image []byte, err error) {
	if image, err = decompress(ctx, payloadOf(packed)); err != nil {
		return nil, err
	}
	if header, err := elf.NewFile(bytes.NewReader(image)); err != nil || header.Machine != elf.EM_X86_64 {
		return nil, errors.New("it holds no ELF file for that processor")
	}
	return image, nil
}

// payloadOf reads the header of the x86 boot protocol. Without one, the file is its own payload.
func payloadOf(file []byte) []byte {
	const sectorsAt, magicAt, payloadAt = 0x1f1, 0x202, 0x248
	if len(file) < payloadAt+8 || string(file[magicAt:magicAt+4]) != "HdrS" {
		return file
	}
	start := (int(file[sectorsAt])+1)*512 + int(binary.LittleEndian.Uint32(file[payloadAt:]))
	payload := file[min(start, len(file)):min(start+int(binary.LittleEndian.Uint32(file[payloadAt+4:])), len(file))]
	// The build appends the unpacked size, unless the format ends with that already.
	if !bytes.HasPrefix(payload, []byte(gzipMagic)) {
		payload = payload[:max(len(payload)-4, 0)]
	}
	return payload
}

const gzipMagic, zstdMagic, lz4Magic, xzMagic = "\x1f\x8b", "\x28\xb5\x2f\xfd", "\x02\x21\x4c\x18", "\xfd7zXZ"

// decompress knows the formats in which distributions pack kernels and modules.
func decompress(ctx context.Context, packed []byte) (_ []byte, err error) {
	var content io.Reader
	switch in, is := bytes.NewReader(packed), func(magic string) bool { return bytes.HasPrefix(packed, []byte(magic)) }; {
	case is(gzipMagic):
		content, err = gzip.NewReader(in)
	case is(zstdMagic):
		content, err = zstd.NewReader(in, zstd.WithDecoderConcurrency(1))
	case is(lz4Magic):
		content = lz4.NewReader(in)
	case is(xzMagic):
		return unxz(ctx, in)
	default:
		return packed, nil
	}
	if err != nil {
		return nil, err
	}
	return readAll(content)
}

// unxz uses the program, since a kernel is packed with a filter for x86 that Go's libraries lack.
func unxz(ctx context.Context, in io.Reader) ([]byte, error) {
	xz := exec.CommandContext(ctx, "xz", "--decompress", "--single-stream")
	xz.Stdin = in
	out, err := xz.StdoutPipe()
	if err = errors.Join(err, xz.Start()); err != nil {
		return nil, fmt.Errorf("it is packed with xz, which must be installed: %w", err)
	}
	content, err := readAll(out)
	_ = out.Close() // which ends one that has more
	return content, errors.Join(err, xz.Wait())
}

func readAll(r io.Reader) ([]byte, error) {
	content, err := io.ReadAll(io.LimitReader(r, maxFile+1))
	if len(content) > maxFile {
		return nil, fmt.Errorf("it unpacks to over %d GiB", maxFile>>30)
	}
	return content, err
}
