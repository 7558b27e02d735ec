//go:build linux

package console

import (
	"cmp"
	"fmt"
	"io"
	"mime"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/hotcell-sandbox/hotcell/internal/artifact"
	"github.com/hotcell-sandbox/hotcell/internal/audit"
	"github.com/hotcell-sandbox/hotcell/internal/printable"
)

// A page shows no larger plot, and lists no more files.
const maxPlot, mostFiles = 16 << 20, 500

// imageType is empty for all else, which no browser is told how to show.
func imageType(item *artifact.Item) string {
	switch extension := strings.ToLower(path.Ext(item.Path)); extension {
	case ".png", ".jpeg", ".gif", ".webp":
		return "image/" + extension[1:]
	case ".jpg":
		return "image/jpeg"
	case ".svg":
		return "image/svg+xml" // its scripts do not run in an img
	default:
		return ""
	}
}

// pathTo has the name too, since two files may have one content.
func (s *story) pathTo(item *artifact.Item) string {
	return pathToRun(&s.Run, "artifacts", item.SHA256) + "?path=" + url.QueryEscape(item.Path)
}

// item is nil unless the run has left that content under that name.
func (s *story) item(sha256, path string) *artifact.Item {
	if i := slices.IndexFunc(s.left.Items, func(item artifact.Item) bool { return item.SHA256 == sha256 && item.Path == path }); i >= 0 {
		return &s.left.Items[i]
	}
	return nil
}

func (s *story) open(item *artifact.Item) (io.ReadCloser, error) {
	return s.fleet.Download(s.r.Context(), &s.Run, s.left, func(other artifact.Item) bool { return item != nil && other == *item })
}

// plotOf shows the image that an event has kept, if that is still there.
func (s *story) plotOf(e *audit.Event) node {
	if e.Kind != audit.KindArtifact {
		return nil
	} else if item := s.item(e.SHA256, e.Subject); item != nil && imageType(item) != "" && item.Size <= maxPlot {
		return el("img.plot", attrs{"src", s.pathTo(item), "alt", item.Path, "loading", "lazy"})
	}
	return nil
}

func (s *story) files() (node, error) {
	rows, items := table("File", "Kind", "Size", "SHA-256"), s.left.Items
	for _, item := range items[:min(len(items), mostFiles)] {
		rows.add(link(s.pathTo(&item), el("code", nameOf(&item))), string(item.Kind), size(item.Size), el("code", attrs{"title", item.SHA256}, clip(item.SHA256, 12)))
	}
	return section("Files", rows.or(""),
		when(len(items) > mostFiles, el("p.quiet", fmt.Sprint("The receipt lists ", len(items)-mostFiles, " more."))),
		el("p.quiet", "They are kept until ", moment(s.left.Expires, dayAndTime), ".")), s.unread
}

func nameOf(item *artifact.Item) string { return cmp.Or(item.Path, "changes.patch") }

// sendArtifact gives what a sandbox wrote, from the console's own origin. So it is a download, and even
// if a browser were to show it, it would have no origin and no script.
func (v *visit) sendArtifact() error {
	s, err := v.story()
	if err != nil {
		return err
	}
	item := s.item(v.r.PathValue("sha256"), v.r.URL.Query().Get("path"))
	content, err := s.open(item)
	if err != nil {
		return cmp.Or(s.unread, err)
	}
	defer content.Close()
	v.attach(path.Base(nameOf(item)), cmp.Or(imageType(item), "application/octet-stream"))
	if _, err := io.Copy(v.w, content); err != nil {
		panic(http.ErrAbortHandler) // so that damaged content is not taken for whole
	}
	return nil
}

func (v *visit) attach(name, kind string) {
	header := v.w.Header()
	header.Set("Content-Type", kind)
	header.Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": printable.Text(name)}))
	header.Set("Content-Security-Policy", "sandbox; default-src 'none'; style-src 'unsafe-inline'; img-src data:")
}
