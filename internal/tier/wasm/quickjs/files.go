package quickjs

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"

	"github.com/hotcell-sandbox/hotcell/internal/tier/wasm/vfs"
)

const (
	maxPath = 4096
	// maxListing bounds the names in one folder, together.
	maxListing = 16 << 20
)

var codes = map[vfs.Errno]string{
	vfs.EACCES: "EACCES", vfs.EBUSY: "EBUSY", vfs.EEXIST: "EEXIST", vfs.EFBIG: "EFBIG", vfs.EINVAL: "EINVAL", vfs.EISDIR: "EISDIR",
	vfs.ELOOP: "ELOOP", vfs.EMFILE: "EMFILE", vfs.ENAMETOOLONG: "ENAMETOOLONG", vfs.ENOENT: "ENOENT", vfs.ENOMEM: "ENOMEM",
	vfs.ENOSPC: "ENOSPC", vfs.ENOTDIR: "ENOTDIR", vfs.ENOTEMPTY: "ENOTEMPTY", vfs.EPERM: "EPERM", vfs.EROFS: "EROFS", vfs.EXDEV: "EXDEV",
}

// codeOf names an error as Node does. Nothing else of it reaches a cell.
func codeOf(err error) string {
	errno, _ := errors.AsType[vfs.Errno](err)
	return cmp.Or(codes[errno], "EIO")
}

// writeFlags are those of Node's fs.writeFile.
var writeFlags = map[string]vfs.Flags{"w": vfs.Truncate, "a": vfs.Append, "wx": vfs.Exclusive, "ax": vfs.Exclusive}

// readFile fills some bytes from a file's start, and returns how many it had.
func (c *call) readFile() (value, error) {
	name, into := c.name(), c.bytes()
	file, err := c.process.Files.Open(name, vfs.Read)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	if file.Stat().Mode.IsDir() {
		return 0, vfs.EISDIR
	}
	n, err := c.inChunks(into, file.Read)
	if err != nil && !errors.Is(err, io.EOF) {
		return 0, err
	}
	return c.newNumber(float64(n)), nil
}

func (c *call) writeFile() (value, error) {
	name, flag, data := c.name(), c.name(), c.bytes()
	flags, known := writeFlags[strings.TrimSuffix(flag, "+")]
	if !known {
		return 0, vfs.EINVAL
	}
	file, err := c.process.Files.Open(name, vfs.Write|vfs.Create|flags)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	_, err = c.inChunks(data, file.Write)
	return 0, err
}

// inChunks moves bytes to or from a file, and gives up once the process is killed.
func (c *call) inChunks(s span, move func([]byte) (int, error)) (moved int, _ error) {
	for data := c.view(s); moved < len(data); {
		n, err := move(data[moved:min(len(data), moved+chunk)])
		if moved, err = moved+n, cmp.Or(err, c.ctx.Err()); err != nil {
			return moved, err
		}
	}
	return moved, nil
}

func (c *call) stat() (value, error) {
	info, err := c.process.Files.Stat(c.name(), c.count() != 0)
	if err != nil {
		return 0, err
	}
	kind := map[fs.FileMode]fs.FileMode{0: 0o100000, fs.ModeDir: 0o040000, fs.ModeSymlink: 0o120000}[info.Mode.Type()]
	return c.newString(fmt.Sprintf(`{"mode":%d,"size":%d,"mtimeMs":%d}`, kind|info.Mode.Perm(), info.Size, info.Modified.UnixMilli())), nil
}

func (c *call) readdir() (value, error) {
	dir, err := c.process.Files.Open(c.name(), vfs.Read|vfs.Folder)
	if err != nil {
		return 0, err
	}
	defer dir.Close()
	defer c.giveBack()
	var names strings.Builder
	for entry, err := range dir.Entries() {
		if err != nil {
			return 0, err
		} else if !c.hold(2 * (len(entry.Name) + 1)) { // a builder may have as much again to spare
			return 0, vfs.ENOMEM
		} else if names.WriteString(entry.Name + "/"); names.Len() > maxListing {
			return 0, vfs.EFBIG
		}
	}
	return c.newString(names.String()), nil
}

func (c *call) mkdir() (value, error)  { return 0, c.process.Files.Mkdir(c.name()) }
func (c *call) rmdir() (value, error)  { return 0, c.process.Files.Rmdir(c.name()) }
func (c *call) unlink() (value, error) { return 0, c.process.Files.Unlink(c.name()) }

func (c *call) rename() (value, error) {
	return 0, c.process.Files.Rename(c.name(), c.process.Files.At, c.name())
}

func (r *runner) checkFolder(name string) error {
	info, err := r.process.Files.Stat(name, true)
	if err == nil && !info.Mode.IsDir() {
		return vfs.ENOTDIR
	}
	return err
}

func (r *runner) readSource(name string) ([]byte, error) {
	file, err := r.process.Files.Open(name, vfs.Read)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return r.readAll(file)
}
