package patch

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"io"
	"os"

	"github.com/hotcell-sandbox/hotcell/internal/hostfs"
	"github.com/hotcell-sandbox/hotcell/internal/patch/nofollow"
)

// maxInMemory bounds a file that is held in memory. A larger one is streamed as binary.
const maxInMemory = 8 << 20

// Git's modes.
const (
	modeFile       = 0o100644
	modeExecutable = 0o100755
	modeLink       = 0o120000
)

// A blob is one side of an edit. The zero value is the side on which there is nothing.
type blob struct {
	mode int
	hash string
	size int64
	// The content is in data or, if it is large, in file.
	data []byte
	file *os.File
}

func (b *blob) close() {
	if b.file != nil {
		_ = b.file.Close()
	}
}

func (b *blob) reader() io.Reader {
	if b.file != nil {
		return io.NewSectionReader(b.file, 0, b.size)
	}
	return bytes.NewReader(b.data)
}

func fileMode(executable bool) int {
	if executable {
		return modeExecutable
	}
	return modeFile
}

// sum sets the name that git has for b's content.
func (j *job) sum(b *blob, path string) error {
	h := j.repo.newHash()
	_, _ = fmt.Fprintf(h, "blob %d\x00", b.size)
	var err error
	if b.file == nil {
		h.Write(b.data)
	} else {
		_, err = io.Copy(h, &sizedReader{j.ctx, b.reader(), path, b.size})
	}
	b.hash = hex.EncodeToString(h.Sum(nil))
	return err
}

// loadOld fills b with the base's side of e.
func (j *job) loadOld(b *blob, e edit) error {
	switch e.old.Type {
	case nofollow.Link:
		target, err := j.base.Target(e.path)
		if err != nil {
			return err
		}
		*b = blob{mode: modeLink, size: int64(len(target)), data: []byte(target)}
	case nofollow.File:
		file, size, err := j.base.File(e.path)
		if err != nil {
			return err
		}
		*b = blob{mode: fileMode(e.old.Executable), size: size}
		if size > maxInMemory {
			b.file = file
			break
		}
		defer file.Close()
		b.data = make([]byte, size)
		if _, err := io.ReadFull(file, b.data); err != nil {
			return err
		}
	default:
		return nil
	}
	return j.sum(b, e.path)
}

// loadNew fills b with the sandbox's side of e. content is nil unless e needs it.
func (j *job) loadNew(b *blob, e edit, content io.Reader) (err error) {
	if e.now == nil {
		return nil
	}
	*b = blob{mode: fileMode(e.now.Executable), size: e.now.Size, data: e.now.content}
	switch {
	case e.now.Kind == Link:
		*b = blob{mode: modeLink, size: int64(len(e.now.Target)), data: []byte(e.now.Target)}
	case content == nil:
	case b.size <= maxInMemory:
		b.data, err = io.ReadAll(content)
	default:
		// A patch gives the hash before the content, so the content has to wait.
		if b.file, err = hostfs.Nameless(j.TempDir, "hotcell-patch-"); err != nil {
			return fmt.Errorf("cannot set %.200q aside for the patch: %w", e.path, err)
		}
		_, err = io.Copy(b.file, content)
	}
	if err != nil {
		return err
	}
	return j.sum(b, e.path)
}
