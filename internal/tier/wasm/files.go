package wasm

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"

	"github.com/hotcell-sandbox/hotcell/internal/guest/files/helper"
	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
	"github.com/hotcell-sandbox/hotcell/internal/tier/wasm/vfs"
)

// A fileServer does for a session's file operations what the [helper] does in a guest.
type fileServer struct {
	files *vfs.FS
	owner string
	in    *bufio.Reader
	out   *bufio.Writer
}

// serveFiles answers requests until one fails, or there are no more.
func serveFiles(p *Process) error {
	s := &fileServer{p.Files, p.wall.plan.Image.Account.Name, bufio.NewReader(p.Stdin), bufio.NewWriter(p.Stdout)}
	for s.serve() {
	}
	return nil
}

// serve answers one request, and reports whether another may follow.
func (s *fileServer) serve() bool {
	var request helper.Request
	if wire.Read(s.in, &request, wire.MaxRequest) != nil {
		return false
	}
	err := s.do(&request, string(request.Path))
	if err != nil {
		failure := &helper.Failure{Kind: kindOf(err), Text: fmt.Sprintf("%s %.500s: %v", request.Op, request.Path, err)}
		_ = s.reply(helper.Reply{Failure: failure}) // the flush fails too
	}
	return s.out.Flush() == nil && err == nil && request.Op == helper.Write
}

func (s *fileServer) reply(r helper.Reply) error { return wire.Write(s.out, r) }

func kindOf(err error) helper.Kind {
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return helper.NotFound
	case errors.Is(err, fs.ErrExist):
		return helper.Exists
	case errors.Is(err, fs.ErrPermission), errors.Is(err, vfs.EBUSY):
		return helper.Forbidden
	case errors.Is(err, vfs.ENOSPC), errors.Is(err, vfs.ENOMEM), errors.Is(err, vfs.EFBIG):
		return helper.NoSpace
	case errors.Is(err, vfs.EIO):
		return ""
	default:
		return helper.Invalid
	}
}

func (s *fileServer) do(request *helper.Request, name string) (err error) {
	switch request.Op {
	case helper.Stat:
	case helper.MakeDir:
		if info, _ := s.files.Stat(name, true); info.Mode.IsDir() {
			return vfs.EEXIST
		}
		err = s.files.MkdirAll(name)
	case helper.Move:
		err = s.move(name, string(request.To))
		name = string(request.To)
	case helper.Remove:
		if err := s.files.RemoveAll(name); err != nil {
			return err
		}
		return s.reply(helper.Reply{})
	case helper.List:
		if err := s.list(name, request.Depth); err != nil {
			return err
		}
		return s.reply(helper.Reply{})
	case helper.Read:
		return s.read(name, request.Offset)
	case helper.Write:
		err = s.write(name, request.Metadata)
	case helper.Watch:
		err = lacks("watches", "list the folder")
	default:
		err = vfs.ENOTSUP
	}
	if err != nil {
		return err
	}
	return s.describe(name)
}

func (s *fileServer) describe(name string) error {
	info, err := s.files.Stat(name, false)
	if err != nil {
		return err
	}
	e := &helper.Entry{
		Path: name, Mode: info.Mode, Size: info.Size, Modified: info.Modified.UnixMicro(),
		Owner: s.owner, Group: s.owner, Metadata: info.Metadata,
	}
	if e.Mode&fs.ModeSymlink != 0 {
		e.Target, _ = s.files.Readlink(name) // it may have gone
		if target, err := s.files.Stat(name, true); err == nil {
			e.Mode = target.Mode
		}
	}
	return s.reply(helper.Reply{Entry: e})
}

func (s *fileServer) move(from, to string) error {
	if _, err := s.files.Stat(from, false); err != nil {
		return err
	} else if err := s.files.MkdirAll(path.Dir(to)); err != nil {
		return err
	}
	return s.files.Rename(from, s.files.At, to)
}

// list follows no link, and passes over what it cannot look into beneath the top. Its depth
// is bounded by that of a path.
func (s *fileServer) list(dir string, depth int) error {
	folder, err := s.files.Open(dir, vfs.Read|vfs.Folder)
	if err != nil {
		return err
	}
	defer folder.Close()
	for entry, err := range folder.Entries() {
		if err != nil {
			return err
		}
		name := path.Join(dir, entry.Name)
		if err = s.describe(name); err == nil && entry.Type.IsDir() && depth > 1 {
			err = s.list(name, depth-1)
		}
		if _, ours := errors.AsType[vfs.Errno](err); err != nil && !ours {
			return err // the host has gone
		}
	}
	return nil
}

func (s *fileServer) openRegular(name string, flags vfs.Flags) (*vfs.File, error) {
	file, err := s.files.Open(name, flags)
	if err != nil {
		return nil, err
	}
	switch mode := file.Stat().Mode; {
	case mode.IsRegular():
		return file, nil
	case mode.IsDir():
		err = vfs.EISDIR
	default:
		err = errors.New("not a regular file")
	}
	file.Close()
	return nil, err
}

func (s *fileServer) read(name string, offset int64) error {
	file, err := s.openRegular(name, vfs.Read)
	if err != nil {
		return err
	}
	defer file.Close()
	info := file.Stat()
	if _, err := file.Seek(max(offset, 0), io.SeekStart); err != nil {
		return err
	} else if err := s.reply(helper.Reply{Entry: &helper.Entry{Path: name, Size: info.Size, Modified: info.Modified.UnixMicro()}}); err != nil {
		return err
	}
	// After a failure here the content lacks its end, which tells.
	_, _ = helper.Send(s.out, file)
	return nil
}

func (s *fileServer) write(name string, metadata map[string]string) error {
	if err := s.files.MkdirAll(path.Dir(name)); err != nil {
		return err
	}
	file, err := s.openRegular(name, vfs.Write|vfs.Create|vfs.Truncate)
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err := io.Copy(file, helper.Receive(s.in)); err != nil {
		return err
	}
	return file.SetMetadata(metadata)
}
