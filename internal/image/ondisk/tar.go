//go:build linux

package ondisk

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path"

	"github.com/hotcell-sandbox/hotcell/internal/image/layer"
	"github.com/hotcell-sandbox/hotcell/internal/image/oci"
	"github.com/hotcell-sandbox/hotcell/internal/stream"
)

// maxIndex bounds the bytes of names that are remembered. An archive of images has
// few, and a root filesystem needs none.
const maxIndex = 16 << 20

// A tarFile is read in place: no name in it is ever used on the host.
type tarFile struct {
	given, plain *os.File // the same, unless it is compressed
	members      map[string]member
}

type member struct {
	offset, size int64
	link         string
}

func openTar(ctx context.Context, name, scratch string, limits layer.Limits) (*tarFile, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	t := &tarFile{given: file, plain: file, members: map[string]member{}}
	if err = t.decompress(ctx, scratch, limits); err == nil {
		err = t.index(ctx)
	}
	if err != nil {
		t.close()
		return nil, err
	}
	return t, nil
}

func (t *tarFile) close() {
	_ = t.given.Close()
	_ = t.plain.Close()
}

func whole(file *os.File) *io.SectionReader { return io.NewSectionReader(file, 0, math.MaxInt64) }

func (t *tarFile) decompress(ctx context.Context, scratch string, limits layer.Limits) error {
	content, compressed, err := oci.Decompress(whole(t.given))
	if err != nil || !compressed {
		return err
	}
	defer content.Close()
	plain, err := os.CreateTemp(scratch, "tar")
	if err != nil {
		return err
	}
	t.plain = plain
	_, err = io.Copy(plain, limits.Bound(stream.Cancelable(ctx, content)))
	return err
}

func (t *tarFile) index(ctx context.Context) error {
	file := whole(t.plain)
	archive := tar.NewReader(file)
	for remembered := 0; remembered < maxIndex && ctx.Err() == nil; {
		h, err := archive.Next()
		if errors.Is(err, io.EOF) && remembered > 0 {
			break
		} else if err != nil && !errors.Is(err, tar.ErrInsecurePath) {
			return fmt.Errorf("it is not a whole tar archive (%w): save it again", err)
		}
		remembered += len(h.Name) + len(h.Linkname) + 64
		switch name := key(h.Name); h.Typeflag {
		case tar.TypeReg:
			offset, _ := file.Seek(0, io.SeekCurrent) // it only reports
			t.members[name] = member{offset: offset, size: h.Size}
		case tar.TypeSymlink: // as Docker writes a layer that it has written before
			t.members[name] = member{link: key(path.Dir(name) + "/" + h.Linkname)}
		case tar.TypeLink:
			t.members[name] = member{link: key(h.Linkname)}
		}
	}
	return context.Cause(ctx)
}

func key(name string) string { return path.Clean("/" + name) }

func (t *tarFile) open(name string) (io.ReadCloser, error) {
	m, found := t.members[key(name)]
	if m.link != "" {
		m, found = t.members[m.link]
	}
	if !found || m.link != "" {
		return nil, fmt.Errorf("%.200q: %w", name, fs.ErrNotExist)
	}
	return io.NopCloser(io.NewSectionReader(t.plain, m.offset, m.size)), nil
}

// asRootFS makes the file, as it is, the one layer of an image.
func (t *tarFile) asRootFS(ctx context.Context) (*source, error) {
	blob, err := describe(ctx, whole(t.given))
	content := blob
	if err == nil && t.plain != t.given {
		content, err = describe(ctx, whole(t.plain))
	}
	return ofOneLayer(blob, content.Digest, func(string) (io.ReadCloser, error) { return io.NopCloser(whole(t.given)), nil }), err
}
