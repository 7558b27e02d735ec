//go:build linux

package envd

import (
	"context"
	"errors"
	"io"
	"mime"
	"net/http"
	"path"
	"strconv"
	"strings"
	"time"

	"connectrpc.com/connect"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/api/rest"
	"github.com/hotcell-sandbox/hotcell/internal/supervisor"
)

// transfer serves /files as the user that the query names.
func transfer(serve func(http.ResponseWriter, *http.Request, *call, contract.User) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		c := callOf(r.Context())
		user, err := c.account(r.URL.Query().Get("username"))
		if err == nil {
			err = serve(w, r, c, user)
		}
		coded, failed := errors.AsType[*connect.Error](c.fail(err))
		if !failed {
			return
		}
		status := statusOf(coded.Code())
		c.witness(coded)
		rest.Fail(w, rest.Errorf(status, "%s", coded.Message()))
	}
}

func download(w http.ResponseWriter, r *http.Request, c *call, user contract.User) error {
	file := &remoteFile{ctx: r.Context(), reply: w.Header(), client: c.Files(user), path: c.Path(user, r.URL.Query().Get("path"))}
	entry, content, err := file.client.Read(file.ctx, file.path, 0)
	if err != nil {
		return err
	}
	file.content, file.size = content, entry.Size
	defer func() { _ = file.content.Close() }()
	// Whatever it holds, a browser must not run it as a page of this server.
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": path.Base(file.path)}))
	w.Header().Set("Cache-Control", "no-store")
	// A file of /proc has content, and no size.
	if r.Header.Get("Range") == "" || strings.Contains(r.Header.Get("Range"), ",") || entry.Size <= 0 {
		if _, err := io.Copy(w, content); err != nil {
			panic(http.ErrAbortHandler)
		}
		return nil
	}
	http.ServeContent(w, r, "", time.UnixMicro(entry.Modified), file)
	return nil
}

// A remoteFile can be sought in, at the price of a new helper.
type remoteFile struct {
	ctx    context.Context
	reply  http.Header
	client *supervisor.Files
	path   string
	size   int64
	// content is at read, and the next read is to be from sought.
	content      *supervisor.Download
	read, sought int64
}

func (f *remoteFile) Seek(offset int64, whence int) (int64, error) {
	f.sought = offset + [...]int64{io.SeekStart: 0, io.SeekCurrent: f.sought, io.SeekEnd: f.size}[whence]
	return f.sought, nil
}

func (f *remoteFile) Read(p []byte) (int, error) {
	if f.read != f.sought {
		_, content, err := f.client.Read(f.ctx, f.path, f.sought)
		if err != nil {
			return 0, err
		}
		_ = f.content.Close() // it only ends a helper
		f.content, f.read = content, f.sought
	}
	// Only ServeContent knows the range, and it has said by now how long that is.
	f.content.Length, _ = strconv.ParseInt(f.reply.Get("Content-Length"), 10, 64)
	n, err := f.content.Read(p)
	f.read, f.sought = f.read+int64(n), f.sought+int64(n)
	return n, err
}
