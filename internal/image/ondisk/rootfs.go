//go:build linux

package ondisk

import (
	"archive/tar"
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/internal/image/layer"
	"github.com/hotcell-sandbox/hotcell/internal/stream"
)

// ofOneLayer names no architecture, since a root filesystem does not say.
func ofOneLayer(blob descriptor, diffID string, open func(string) (io.ReadCloser, error)) *source {
	config := fmt.Appendf(nil, `{"os":"linux","rootfs":{"type":"layers","diff_ids":[%q]}}`, diffID)
	return assemble(config, []descriptor{blob}, open)
}

// packFolder makes a root filesystem the one layer of an image.
func (p Path) packFolder(ctx context.Context, scratch string, limits layer.Limits) (*source, error) {
	file, err := os.Create(filepath.Join(scratch, "rootfs.tar"))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	buffered := bufio.NewWriterSize(file, 256<<10)
	pack := packer{tar.NewWriter(buffered), limits.Bytes, map[inode]string{}}
	if err := p.walk(ctx, func(e *entry) error { return pack.add(ctx, e) }); err != nil {
		return nil, err
	}
	if err := errors.Join(pack.archive.Close(), buffered.Flush()); err != nil {
		return nil, err
	}
	blob, err := describe(ctx, whole(file))
	return ofOneLayer(blob, blob.Digest, func(string) (io.ReadCloser, error) { return os.Open(file.Name()) }), err
}

type packer struct {
	archive *tar.Writer
	left    int64
	// first has the first name of each file that has several.
	first map[inode]string
}

func (p *packer) add(ctx context.Context, e *entry) error {
	h := &tar.Header{
		Name: e.path, Mode: int64(e.Mode & 0o7777), ModTime: time.Unix(e.Mtime.Sec, 0),
		Uid: asRoot(e.Uid, os.Geteuid()), Gid: asRoot(e.Gid, os.Getegid()),
	}
	switch e.kind() {
	case unix.S_IFDIR:
		h.Typeflag = tar.TypeDir
	case unix.S_IFIFO:
		h.Typeflag = tar.TypeFifo
	case unix.S_IFLNK:
		target := make([]byte, unix.PathMax)
		n, err := unix.Readlinkat(e.dir, e.name, target)
		if err != nil {
			return e.unreadable(err)
		}
		h.Typeflag, h.Linkname = tar.TypeSymlink, string(target[:n])
	case unix.S_IFREG:
		if h.Linkname = p.first[e.inode()]; h.Linkname == "" {
			return p.addFile(ctx, e, h)
		}
		h.Typeflag = tar.TypeLink
	}
	return p.archive.WriteHeader(h)
}

func (p *packer) addFile(ctx context.Context, e *entry, h *tar.Header) error {
	if e.Nlink > 1 {
		p.first[e.inode()] = e.path
	}
	h.Typeflag, h.Size = tar.TypeReg, int64(e.Size)
	if p.left -= h.Size; p.left < 0 {
		return fmt.Errorf("with %q it is larger than an image may be", e.path)
	}
	fd, err := unix.Openat(e.dir, e.name, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return e.unreadable(err)
	}
	file := os.NewFile(uintptr(fd), e.path)
	defer file.Close()
	if err := p.archive.WriteHeader(h); err != nil {
		return err
	}
	if _, err = io.CopyN(p.archive, stream.Cancelable(ctx, file), h.Size); errors.Is(err, io.EOF) {
		return fmt.Errorf("%q shrank while it was read: try again when nothing writes there", e.path)
	}
	return err
}

// asRoot gives root what is the caller's, who could not have made it root's.
func asRoot(id uint32, caller int) int {
	if int(id) == caller && os.Geteuid() != 0 {
		return 0
	}
	return int(id)
}
