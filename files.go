package hotcell

import (
	"context"
	"io"
	"io/fs"
	"net/http"
	"net/url"

	"connectrpc.com/connect"

	"github.com/hotcell-sandbox/hotcell/internal/api/envd/proto/filesystem"
)

// Upload replaces a file, and makes its parents. Like the other calls on files, it acts
// as the sandbox's user, and takes a relative path from their home.
func (s *Sandbox) Upload(ctx context.Context, path string, content io.Reader) error {
	header := s.header()
	header.Set("Content-Type", "application/octet-stream")
	body, done := piped(ctx, func(w io.Writer) error {
		_, err := io.Copy(w, content)
		return err
	})
	defer done()
	reply, err := s.client.send(ctx, http.MethodPost, "/files?path="+url.QueryEscape(path), header, body)
	if err != nil {
		return err
	}
	return decode(reply, nil)
}

// Download returns a file's content, which must be closed.
func (s *Sandbox) Download(ctx context.Context, path string) (io.ReadCloser, error) {
	reply, err := s.client.send(ctx, http.MethodGet, "/files?path="+url.QueryEscape(path), s.header(), nil)
	if err != nil {
		return nil, err
	}
	return reply.Body, nil
}

// A File describes one in a sandbox, which has chosen all that it says.
type File struct {
	// Path is absolute.
	Path string
	Size int64
	// Mode has the permissions, and whether it is a folder, a link or irregular.
	Mode fs.FileMode
}

func fileOf(e *filesystem.Entry) File {
	f := File{e.GetPath(), e.GetSize(), fs.FileMode(e.GetMode()).Perm()}
	switch {
	case e.GetSymlinkTarget() != "":
		f.Mode |= fs.ModeSymlink
	case e.GetType() == filesystem.FileType_FILE_TYPE_DIRECTORY:
		f.Mode |= fs.ModeDir
	case e.GetType() != filesystem.FileType_FILE_TYPE_FILE:
		f.Mode |= fs.ModeIrregular
	}
	return f
}

func (s *Sandbox) files() filesystem.FilesystemClient {
	return filesystem.NewFilesystemClient(inside{Sandbox: s}, s.client.url, connect.WithReadMaxBytes(maxReply))
}

// Stat describes a file, and does not follow a link at its end.
func (s *Sandbox) Stat(ctx context.Context, path string) (File, error) {
	reply, err := s.files().Stat(ctx, &filesystem.PathRequest{Path: path})
	if err != nil {
		return File{}, plain(err)
	}
	return fileOf(reply.GetEntry()), nil
}

// ListDir returns what is in a folder down to a depth, each folder before its content.
func (s *Sandbox) ListDir(ctx context.Context, path string, depth int) (all []File, _ error) {
	reply, err := s.files().ListDir(ctx, &filesystem.ListRequest{Path: path, Depth: uint32(max(depth, 1))})
	for _, e := range reply.GetEntries() {
		all = append(all, fileOf(e))
	}
	return all, plain(err)
}

// MakeDir makes a folder and its parents, unless it is there.
func (s *Sandbox) MakeDir(ctx context.Context, path string) error {
	_, err := s.files().MakeDir(ctx, &filesystem.PathRequest{Path: path})
	if statusOf(err) == http.StatusConflict {
		return nil
	}
	return plain(err)
}
