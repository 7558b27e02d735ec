//go:build linux

package helper

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
)

// Like the agent, it does not wait for the rest of the program to be initialized.
func init() {
	if len(os.Args) == 1 && os.Args[0] == Name {
		Serve(os.Stdin, os.Stdout)
		os.Exit(0)
	}
}

type helper struct {
	in  *bufio.Reader
	out *bufio.Writer
	accounts
}

// Serve answers requests until one fails, or there are no more.
func Serve(in io.Reader, out io.Writer) {
	h := &helper{in: bufio.NewReader(in), out: bufio.NewWriter(out)}
	for {
		var request Request
		if wire.Read(h.in, &request, wire.MaxRequest) != nil {
			return
		}
		err := h.do(&request, string(request.Path))
		if err != nil {
			_ = h.reply(Reply{Failure: &Failure{kindOf(err), fmt.Sprintf("%.1000v", err)}}) // the flush fails too
		}
		if h.out.Flush() != nil || err != nil || request.Op != Write {
			return
		}
	}
}

func (h *helper) reply(r Reply) error { return wire.Write(h.out, r) }

func kindOf(err error) Kind {
	switch errno, _ := errors.AsType[unix.Errno](err); errno {
	case unix.ENOENT:
		return NotFound
	case unix.EEXIST, unix.ENOTEMPTY:
		return Exists
	case unix.EACCES, unix.EPERM, unix.EROFS:
		return Forbidden
	case unix.ENOSPC, unix.EDQUOT, unix.EFBIG:
		return NoSpace
	case unix.EISDIR, unix.ENOTDIR, unix.EINVAL, unix.ELOOP, unix.ENAMETOOLONG, unix.ENXIO, unix.EXDEV, unix.EOPNOTSUPP:
		return Invalid
	default:
		return ""
	}
}

func (h *helper) do(request *Request, name string) (err error) {
	switch request.Op {
	case Stat:
	case MakeDir:
		if info, _ := os.Stat(name); info != nil && info.IsDir() {
			return &fs.PathError{Op: "mkdir", Path: name, Err: unix.EEXIST}
		}
		err = os.MkdirAll(name, 0o755)
	case Move:
		err = move(name, string(request.To))
		name = string(request.To)
	case Remove:
		if err := os.RemoveAll(name); err != nil {
			return err
		}
		return h.reply(Reply{})
	case List:
		if err := isFolder(name); err != nil {
			return err
		} else if err := h.list(name, request.Depth, true); err != nil {
			return err
		}
		return h.reply(Reply{})
	case Read:
		return h.read(name, request.Offset)
	case Write:
		err = h.write(name, request.Metadata)
	case Watch:
		return h.watch(name, request)
	default:
		err = fmt.Errorf("the helper cannot do %q", request.Op)
	}
	if err != nil {
		return err
	}
	entry, err := h.describe(name)
	if err != nil {
		return err
	}
	return h.reply(Reply{Entry: entry})
}

func isFolder(name string) error {
	info, err := os.Stat(name)
	if err == nil && !info.IsDir() {
		err = &fs.PathError{Op: "open", Path: name, Err: unix.ENOTDIR}
	}
	return err
}

func move(from, to string) error {
	if _, err := os.Lstat(from); err != nil {
		return err
	} else if err := os.MkdirAll(path.Dir(to), 0o755); err != nil {
		return err
	}
	err := os.Rename(from, to)
	// The writable places are mounts of their own, and an overlay renames no lower folder.
	if errors.Is(err, unix.EXDEV) {
		return moveByCopy(from, to)
	}
	return err
}

// moveByCopy leaves the work to mv, which keeps links, modes and times.
func moveByCopy(from, to string) error {
	mv, err := os.StartProcess("/bin/mv", []string{"mv", "-fT", "--", from, to}, &os.ProcAttr{})
	if err != nil {
		return fmt.Errorf("%s is on another filesystem, and the image has no /bin/mv: %w", to, unix.EXDEV)
	}
	if state, err := mv.Wait(); err != nil || !state.Success() {
		return fmt.Errorf("mv could not move %s to %s, on another filesystem: %w", from, to, unix.EXDEV)
	}
	return nil
}

// list follows no link, and passes over what it cannot look into beneath the top.
func (h *helper) list(dir string, depth int, top bool) error {
	entries, err := os.ReadDir(dir)
	if err != nil && top {
		return err
	}
	for _, found := range entries {
		name := path.Join(dir, found.Name())
		if entry, gone := h.describe(name); gone == nil {
			if err := h.reply(Reply{Entry: entry}); err != nil {
				return err
			}
		}
		if found.IsDir() && depth > 1 {
			if err := h.list(name, depth-1, false); err != nil {
				return err
			}
		}
	}
	return nil
}

// openRegular does not wait for the other end of a FIFO, and refuses that and a device.
func openRegular(name string, flags int) (*os.File, fs.FileInfo, error) {
	file, err := os.OpenFile(name, flags|unix.O_NONBLOCK|unix.O_NOCTTY, 0o666)
	if err != nil {
		return nil, nil, err
	}
	info, err := file.Stat()
	if err == nil && info.IsDir() {
		err = &fs.PathError{Op: "open", Path: name, Err: unix.EISDIR}
	} else if err == nil && !info.Mode().IsRegular() {
		err = fmt.Errorf("%s is not a regular file: %w", name, unix.EINVAL)
	}
	if err != nil {
		return nil, nil, errors.Join(err, file.Close())
	}
	return file, info, nil
}

func (h *helper) read(name string, offset int64) error {
	file, info, err := openRegular(name, os.O_RDONLY)
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err := file.Seek(offset, io.SeekStart); err != nil && offset > 0 {
		return err
	} else if err := h.reply(Reply{Entry: &Entry{Path: name, Size: info.Size(), Modified: info.ModTime().UnixMicro()}}); err != nil {
		return err
	}
	// After a failure here the content lacks its end, which tells.
	_, _ = Send(h.out, file)
	return nil
}

func (h *helper) write(name string, metadata map[string]string) error {
	if err := os.MkdirAll(path.Dir(name), 0o755); err != nil {
		return err
	}
	file, _, err := openRegular(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC)
	if err != nil {
		return err
	}
	_, err = io.Copy(struct{ io.Writer }{file}, Receive(h.in))
	if err = cmp.Or(err, file.Close()); err != nil {
		return err
	}
	return setMetadata(name, metadata)
}
