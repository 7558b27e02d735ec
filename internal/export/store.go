package export

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"runtime"
	"strings"
	"syscall"

	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
	"github.com/hotcell-sandbox/hotcell/internal/hostfs"
)

// store writes a file under another name and then renames it. So no reader sees
// half of one, and a link that is already there is replaced, not written through.
func (f *Folder) store(entry *wire.Entry, content io.Reader) (sum string, err error) {
	if err := f.openRoot(); err != nil {
		return "", err
	}
	name := string(entry.Path)
	if err := f.checkPlace(name); err != nil {
		return "", err
	}
	if earlier := f.stored[strings.ToLower(name)]; earlier != "" && f.isSame(earlier, name) {
		return "", fmt.Errorf("the folder ignores letter case, and already has %.200q", earlier)
	}
	// Only this one bit of the mode is the sandbox's to choose.
	mode := fs.FileMode(0o644)
	if entry.Executable {
		mode = 0o755
	}
	file, err := f.root.OpenFile(f.partial, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return "", err
	}
	hash := sha256.New()
	_, err = io.CopyN(io.MultiWriter(file, hash), content, entry.Size)
	if err = errors.Join(err, file.Close()); err == nil {
		err = f.root.MkdirAll(path.Dir(name), 0o777)
	}
	if err == nil {
		err = f.root.Rename(f.partial, name)
	}
	if err != nil {
		return "", errors.Join(err, f.root.Remove(f.partial))
	}
	f.stored[strings.ToLower(name)] = name
	return hex.EncodeToString(hash.Sum(nil)), nil
}

func (f *Folder) isSame(a, b string) bool {
	first, _ := f.root.Lstat(a) // what is not there is the same as nothing
	second, _ := f.root.Lstat(b)
	return os.SameFile(first, second)
}

func (f *Folder) openRoot() (err error) {
	if f.root == nil {
		if err = os.MkdirAll(f.dir, 0o777); err == nil {
			f.root, err = os.OpenRoot(f.dir)
		}
	}
	return err
}

func (f *Folder) closeRoot() {
	if f.root != nil {
		_ = f.root.Close()
		f.root = nil
	}
}

// checkPlace refuses a name that would stand for another. The root stops a link
// that leaves the folder, but follows one that leads elsewhere in it, as to .git.
func (f *Folder) checkPlace(name string) error {
	if strings.EqualFold(name, f.partial) {
		return errors.New("the name is hotcell's own")
	} else if runtime.GOOS == "windows" && !fitsWindows(name) {
		return errors.New("the name is a device's on Windows, or has a character that it forbids or drops")
	}
	for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
		if info, err := f.root.Lstat(dir); err == nil && hostfs.IsLink(info.Mode()) {
			return fmt.Errorf("%q is a symbolic link there: remove it, or choose another folder with --out", dir)
		}
	}
	return nil
}

// Open opens an export that has been stored.
func (f *Folder) Open(name string) (io.ReadCloser, error) {
	root, err := os.OpenRoot(f.dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	// Non-blocking, in case it has become a FIFO.
	return root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
}
