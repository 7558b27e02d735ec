package snapshot

import (
	"archive/tar"
	"bufio"
	"bytes"
	"cmp"
	"fmt"
	"io"
	"path"
	"strings"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/guest/bundle"
	"github.com/hotcell-sandbox/hotcell/internal/image"
)

// A layerWriter turns the bundle of an image's changes into a layer.
type layerWriter struct {
	in   io.Reader
	out  *tar.Writer
	made map[string]image.Entry
	// room is how much more content there may be, holes included.
	room int64
	// above holds the folders over the latest item. Those from written on are hotcell's own, and are
	// held back until they turn out to have anything else in them.
	above   []*tar.Header
	written int
}

// WriteLayer leaves out the files and links of made that are still as they were, and its folders.
// The files may come to most bytes.
func WriteLayer(w io.Writer, packed io.Reader, made map[string]image.Entry, most int64) error {
	l := &layerWriter{in: bufio.NewReaderSize(packed, 128<<10), out: tar.NewWriter(w), made: made, room: most}
	return cmp.Or(bundle.Walk(l.in, l.visit), l.out.Close())
}

func (l *layerWriter) visit(_, name string, item *bundle.Item) error {
	if item.Depth == 0 {
		l.above, l.written = nil, 0
		return nil
	} else if strings.HasPrefix(path.Base(name), ".wh.") {
		return fmt.Errorf("an image cannot hold %.200q, since its name begins with .wh.: rename it", "/"+name)
	}
	l.above = l.above[:item.Depth-1]
	l.written = min(l.written, len(l.above))
	h := &tar.Header{
		Name: name, Mode: int64(item.Mode), Uid: item.UID, Gid: item.GID, ModTime: time.Unix(0, item.Modified),
		Linkname: string(item.Target), Format: tar.FormatPAX, PAXRecords: map[string]string{},
	}
	for attribute, value := range item.Attributes {
		h.PAXRecords["SCHILY.xattr."+attribute] = string(value)
	}
	own, isOwn := l.made[name]
	switch item.Kind {
	case bundle.Folder:
		h.Typeflag, l.above = tar.TypeDir, append(l.above, h)
		if isOwn && own.Kind == image.Dir {
			return nil
		} else if item.Whole {
			return l.write(&tar.Header{Name: name + "/.wh..wh..opq", Typeflag: tar.TypeReg})
		}
		return l.flush()
	case bundle.File:
		h.Typeflag, h.Size = tar.TypeReg, item.Size
		return l.file(h, isOwn && own.Kind == image.File && int64(len(own.From)) == item.Size, &own)
	case bundle.Link:
		if h.Typeflag = tar.TypeSymlink; isOwn && own.Kind == image.Link && own.From == h.Linkname {
			return nil
		}
	case bundle.Same:
		h.Typeflag = tar.TypeLink
	case bundle.FIFO:
		h.Typeflag = tar.TypeFifo
	default:
		h = &tar.Header{Name: path.Join(path.Dir(name), ".wh."+path.Base(name)), Typeflag: tar.TypeReg}
	}
	return l.write(h)
}

func (l *layerWriter) flush() (err error) {
	for ; l.written < len(l.above) && err == nil; l.written++ {
		err = l.out.WriteHeader(l.above[l.written])
	}
	return err
}

func (l *layerWriter) write(h *tar.Header) error { return cmp.Or(l.flush(), l.out.WriteHeader(h)) }

// file compares the content of one that may be hotcell's own.
func (l *layerWriter) file(h *tar.Header, compare bool, own *image.Entry) error {
	if l.room -= h.Size; l.room < 0 {
		return fmt.Errorf("with %.200q and its holes, the files come to more than the disk limit", "/"+h.Name)
	} else if !compare {
		if err := l.writeChanged(h, own); err != nil {
			return err
		}
		return expand(l.out, l.in, h.Size)
	}
	var content bytes.Buffer
	if err := expand(&content, l.in, h.Size); err != nil || content.String() == own.From {
		return err
	} else if err := l.writeChanged(h, own); err != nil {
		return err
	}
	_, err := content.WriteTo(l.out)
	return err
}

func (l *layerWriter) writeChanged(h *tar.Header, own *image.Entry) error {
	if own.Unique {
		return fmt.Errorf("it wrote to %s, which is each sandbox's own, and to which the image's bundle of authorities leads during a build: add a certificate with update-ca-certificates", own.Path)
	}
	return l.write(h)
}

// expand writes a file's content with its holes filled in.
func expand(w io.Writer, in io.Reader, size int64) error {
	var reached int64
	fill := func(to int64) error {
		_, err := io.CopyN(w, zeros{}, to-reached)
		return err
	}
	err := bundle.ReadSparse(in, size, func(offset int64, content []byte) error {
		err := fill(offset)
		if reached = offset + int64(len(content)); err == nil {
			_, err = w.Write(content)
		}
		return err
	})
	if err != nil {
		return err
	}
	return fill(size)
}

type zeros struct{}

func (zeros) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}
