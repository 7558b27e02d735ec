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
	"sync"
	"syscall"
)

var buffers = sync.Pool{New: func() any { return new([64 << 10]byte) }}

// Hash returns the size and SHA-256 of a file. For a folder it returns the total
// size of its regular files, and the hash of their listing as `sha256sum -z`
// prints it, sorted by name.
func (in *Input) Hash(ctx context.Context) (size int64, sum string, err error) {
	pooled := buffers.Get().(*[64 << 10]byte)
	defer buffers.Put(pooled)
	buffer := pooled[:]
	if !in.Folder {
		return hashFile(ctx, in.Source, buffer)
	}
	listing := sha256.New()
	for _, name := range slices.Sorted(slices.Values(in.files)) {
		n, sum, err := hashFile(ctx, filepath.Join(in.Source, name), buffer)
		if err != nil {
			return 0, "", err
		}
		size += n
		_, _ = fmt.Fprintf(listing, "%s  %s\x00", sum, filepath.ToSlash(name)) // a hash never fails
	}
	return size, hex.EncodeToString(listing.Sum(nil)), nil
}

func hashFile(ctx context.Context, path string, buffer []byte) (size int64, sum string, err error) {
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
	size, err = io.CopyBuffer(hash, cancelable{ctx.Err, file}, buffer)
	return size, hex.EncodeToString(hash.Sum(nil)), err
}

type cancelable struct {
	canceled func() error
	reader   io.Reader
}

func (c cancelable) Read(p []byte) (int, error) {
	if err := c.canceled(); err != nil {
		return 0, err
	}
	runtime.Gosched() // the command's stdio comes first
	return c.reader.Read(p)
}
