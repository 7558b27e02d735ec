//go:build linux

package volumes

import (
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/hotcell-sandbox/hotcell/internal/api/rest"
	"github.com/hotcell-sandbox/hotcell/internal/fleet"
	"github.com/hotcell-sandbox/hotcell/internal/volume"
)

// ContentPrefix begins the path of every route for content.
const ContentPrefix = "/volumecontent/"

// maxMetadata bounds the only body that is kept in memory.
const maxMetadata = 4 << 10

// Named returns the id in a request for content.
func Named(r *http.Request) string {
	id, _, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, ContentPrefix), "/")
	return id
}

type call struct {
	w http.ResponseWriter
	r *http.Request
	query
	files *fleet.VolumeFiles
}

// ServeContent answers a caller who has shown the volume's token, unless it returns an error.
func ServeContent(w http.ResponseWriter, r *http.Request, f *fleet.Fleet, v *volume.Volume) (err error) {
	c := &call{w: w, r: r}
	route := r.Method + " " + strings.TrimPrefix(r.URL.Path, ContentPrefix+v.ID)
	serve := map[string]func() error{
		"GET /file": c.download, "PUT /file": c.upload, "GET /dir": c.list, "POST /dir": c.makeDir,
		"GET /path": c.stat, "PATCH /path": c.update, "DELETE /path": c.remove,
	}[route]
	if serve == nil {
		return rest.Errorf(http.StatusNotFound, "a volume has no route %.200q", route)
	} else if c.query, err = parseQuery(r.URL.RawQuery); err != nil {
		return withStatus(err)
	}
	return withStatus(f.UseVolume(r.Context(), v, route == "GET /dir", func(files *fleet.VolumeFiles) error {
		c.files = files
		return serve()
	}))
}

func (c *call) reply(status int, body any, err error) error {
	if err != nil {
		return err
	}
	return rest.Reply(c.w, status, body)
}

func (c *call) stat() error {
	entry, err := c.files.Stat(c.path)
	return c.reply(http.StatusOK, entry, err)
}

func (c *call) list() error {
	entries, err := c.files.List(c.path, c.depth)
	if entries == nil {
		entries = []volume.Entry{}
	}
	return c.reply(http.StatusOK, entries, err)
}

func (c *call) makeDir() error {
	entry, err := c.files.MakeDir(c.path, c.Metadata, c.force != nil && *c.force)
	return c.reply(http.StatusCreated, entry, err)
}

func (c *call) update() error {
	var m volume.Metadata
	c.r.Body = http.MaxBytesReader(c.w, c.r.Body, maxMetadata)
	if err := rest.Decode(c.r, &m); err != nil {
		return err
	}
	entry, err := c.files.Update(c.path, m)
	return c.reply(http.StatusOK, entry, err)
}

func (c *call) remove() error { return c.reply(http.StatusNoContent, nil, c.files.Remove(c.path)) }

// upload replaces a file unless force is false. E2B's SDKs say both that a write
// overwrites, and that force makes it.
func (c *call) upload() error {
	entry, err := c.files.Write(c.path, c.Metadata, c.force == nil || *c.force, body{c.r.Body})
	return c.reply(http.StatusCreated, entry, err)
}

// A body's failures are its sender's.
type body struct{ io.Reader }

func (b body) Read(p []byte) (int, error) {
	n, err := b.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = rest.Malformed("cannot read the body: %v", err)
	}
	return n, err
}

func (c *call) download() error {
	// Whatever it holds, a browser must not run it as a page of this server.
	c.w.Header().Set("Content-Type", "application/octet-stream")
	sent := &begun{Writer: c.w}
	err := c.files.Read(c.path, sent)
	if err != nil && sent.begun {
		panic(http.ErrAbortHandler) // so that a part does not pass for the whole
	}
	return err
}

type begun struct {
	io.Writer
	begun bool
}

func (b *begun) Write(p []byte) (int, error) {
	b.begun = true
	return b.Writer.Write(p)
}
