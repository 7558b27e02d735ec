//go:build linux

package dockerfile

import (
	"archive/tar"
	"bufio"
	"bytes"
	"cmp"
	"compress/bzip2"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"syscall"

	"github.com/hotcell-sandbox/hotcell/internal/image/oci"
)

// pack writes a tar of files by their base names, and of what is in folders.
func (c *Context) pack(w io.Writer, sources []source) error {
	buffered := bufio.NewWriterSize(w, 256<<10)
	archive := tar.NewWriter(buffered)
	for _, s := range sources {
		add, as := c.add, s.name
		if s.folder {
			add, as = c.addContent, "."
		}
		if err := add(archive, s.path, as); err != nil {
			return err
		}
	}
	return cmp.Or(archive.Close(), buffered.Flush())
}

// open does not wait, should a FIFO have taken a file's place.
func (c *Context) open(name string) (*os.File, error) {
	return c.root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
}

// mustSearch reports whether something that is ignored is a folder to look into all the same.
// One that cannot be read is not, since that is often why it is ignored.
func (c *Context) mustSearch(name string) bool {
	if info, err := c.root.Lstat(name); err != nil || !c.mayHoldWanted(info) || os.SameFile(info, c.private) {
		return false
	}
	file, err := c.open(name)
	return err == nil && file.Close() == nil
}

func (c *Context) addContent(archive *tar.Writer, dir, as string) error {
	folder, err := c.open(dir)
	if err != nil {
		return unreadable(err)
	}
	names, err := folder.Readdirnames(-1)
	if err = errors.Join(err, folder.Close()); err != nil {
		return unreadable(err)
	}
	slices.Sort(names)
	for _, name := range names {
		if err := c.add(archive, path.Join(dir, name), path.Join(as, name)); err != nil {
			return err
		}
	}
	return nil
}

// add leaves out sockets, FIFOs and devices.
func (c *Context) add(archive *tar.Writer, name, as string) error {
	ignored, err := c.ignore.MatchesOrParentMatches(name)
	if err != nil {
		return fmt.Errorf(".dockerignore: %w", err)
	}
	if ignored {
		if c.mustSearch(name) {
			return c.addContent(archive, name, as)
		}
		return nil
	}
	info, err := c.root.Lstat(name)
	if err != nil {
		return unreadable(err)
	} else if os.SameFile(info, c.private) {
		return nil
	}
	h := &tar.Header{Name: as, Mode: int64(info.Sys().(*syscall.Stat_t).Mode & 0o7777), ModTime: info.ModTime()}
	switch info.Mode().Type() {
	case fs.ModeDir:
		h.Typeflag = tar.TypeDir
		if err := archive.WriteHeader(h); err != nil {
			return err
		}
		return c.addContent(archive, name, as)
	case fs.ModeSymlink:
		if h.Linkname, err = c.root.Readlink(name); err != nil {
			return unreadable(err)
		}
		h.Typeflag = tar.TypeSymlink
		return archive.WriteHeader(h)
	case 0:
		h.Size = info.Size()
		return c.addFile(archive, name, h)
	}
	return nil
}

func (c *Context) addFile(archive *tar.Writer, name string, h *tar.Header) error {
	file, err := c.open(name)
	if err != nil {
		return unreadable(err)
	}
	defer file.Close()
	if err := archive.WriteHeader(h); err != nil {
		return err
	}
	if _, err = io.CopyN(archive, file, h.Size); errors.Is(err, io.EOF) {
		return fmt.Errorf("%.200q shrank while it was read: build again when nothing writes there", name)
	}
	return err
}

func unreadable(err error) error {
	return fmt.Errorf("cannot read the context: %w: mend that, or list it in .dockerignore", err)
}

// isArchive goes by the content, as Docker's ADD does. Whatever is compressed with xz is taken for one.
func (c *Context) isArchive(name string) bool {
	file, err := c.open(name)
	if err != nil {
		return false // the copy says why
	}
	defer file.Close()
	content, compressed, err := oci.Decompress(file)
	if err != nil {
		return compressed
	}
	defer content.Close()
	buffered := bufio.NewReader(content)
	plain := io.Reader(buffered)
	if magic, _ := buffered.Peek(3); bytes.Equal(magic, []byte("BZh")) {
		plain = bzip2.NewReader(buffered)
	}
	_, err = tar.NewReader(plain).Next()
	return err == nil
}
