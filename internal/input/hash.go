package input

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"

	"github.com/hotcell-sandbox/hotcell/internal/stream"
)

var buffers = stream.Buffers{Size: 64 << 10}

// Hash returns the size and SHA-256 of a file. For a folder it returns the total
// size of its regular files, and the hash of their listing as `sha256sum -z`
// prints it, sorted by name.
func (in *Input) Hash(ctx context.Context) (size int64, sum string, err error) {
	if !in.Folder {
		return hashFile(ctx, in.Source)
	}
	listing := sha256.New()
	for _, name := range slices.Sorted(slices.Values(in.files)) {
		n, sum, err := hashFile(ctx, filepath.Join(in.Source, name))
		if err != nil {
			return 0, "", err
		}
		size += n
		_, _ = fmt.Fprintf(listing, "%s  %s\x00", sum, filepath.ToSlash(name)) // a hash never fails
	}
	return size, hex.EncodeToString(listing.Sum(nil)), nil
}

func hashFile(ctx context.Context, path string) (size int64, sum string, err error) {
	// Non-blocking, in case it has become a FIFO.
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return 0, "", err
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil {
		return 0, "", err
	} else if !info.Mode().IsRegular() {
		return 0, "", fmt.Errorf("%s is no longer a regular file", path)
	}
	hash := sha256.New()
	size, err = buffers.Copy(hash, yielding{stream.Cancelable(ctx, file)})
	return size, hex.EncodeToString(hash.Sum(nil)), err
}

type yielding struct{ io.Reader }

func (y yielding) Read(p []byte) (int, error) {
	runtime.Gosched() // the command's stdio comes first
	return y.Reader.Read(p)
}
