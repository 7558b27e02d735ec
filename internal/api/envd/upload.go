//go:build linux

package envd

import (
	"cmp"
	"compress/gzip"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"path"
	"strings"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/api/rest"
	"github.com/hotcell-sandbox/hotcell/internal/guest/files/helper"
)

// The bounds on one upload's parts, and on what its reply says of them. Their size is
// bounded by the sandbox's disk.
const mostParts, maxDescribed = 10_000, 2 << 20

type written struct {
	Name     string            `json:"name"`
	Type     string            `json:"type"`
	Path     string            `json:"path"`
	Metadata map[string]string `json:"metadata,omitempty"`
}

func upload(w http.ResponseWriter, r *http.Request, c *call, user contract.User) error {
	metadata, metadataSize, err := metadataOf(r.Header)
	if err != nil {
		return err
	}
	writer, err := c.Files(user).Begin(r.Context())
	if err != nil {
		return err
	}
	defer writer.Close()
	var all []written
	var described int
	err = eachFile(r, func(name string, content io.Reader) error {
		if name = c.Path(user, name); len(name) > maxPath {
			return invalid("a path may have %d bytes", maxPath)
		}
		if described += len(name) + metadataSize; described > maxDescribed {
			return invalid("the names and metadata of an upload may have %d MiB: split it", maxDescribed>>20)
		}
		all = append(all, written{path.Base(name), "file", name, metadata})
		_, err := writer.Write(name, metadata, content)
		return err
	})
	if err != nil {
		return err
	} else if len(all) == 0 {
		return invalid("the upload has no part named file")
	}
	return rest.Reply(w, http.StatusOK, all)
}

func metadataOf(header http.Header) (map[string]string, int, error) {
	metadata, size := map[string]string{}, 0
	for name, values := range header {
		if key, ok := strings.CutPrefix(strings.ToLower(name), "x-metadata-"); ok && key != "" {
			metadata[key], size = values[0], size+len(key)+len(values[0])
		}
	}
	if size > helper.MaxMetadata {
		return nil, 0, invalid("a file's metadata may have %d bytes", helper.MaxMetadata)
	}
	return metadata, size, nil
}

// eachFile gives each file of an upload to write. A path in the query wins over a part's
// own, so that a signed URL writes nothing else.
func eachFile(r *http.Request, write func(name string, content io.Reader) error) (err error) {
	body, given := io.Reader(r.Body), r.URL.Query().Get("path")
	switch encoding := strings.ToLower(r.Header.Get("Content-Encoding")); encoding {
	case "", "identity":
	case "gzip":
		if body, err = gzip.NewReader(body); err != nil {
			return invalid("the body is not gzip: %v", err)
		}
	default:
		return invalid("an upload is plain or gzip, and not %.40q", encoding)
	}
	kind, parameters, _ := mime.ParseMediaType(r.Header.Get("Content-Type")) // any other is raw
	if kind != "multipart/form-data" {
		if given == "" {
			return invalid("the upload has no path: add one to the query")
		}
		return write(given, body)
	}
	parts := multipart.NewReader(body, parameters["boundary"])
	for count, files := 0, 0; count < mostParts; count++ {
		part, err := parts.NextRawPart()
		switch {
		case err == io.EOF: // a wrapped one is a body that was cut short
			return nil
		case err != nil:
			return invalid("the upload is not well-formed multipart: %.200v", err)
		case part.FormName() != "file":
			continue
		}
		name := cmp.Or(given, rest.FileName(part))
		if files++; name == "" || given != "" && files > 1 {
			return invalid("an upload has a path in its query and one file, or a filename for each")
		} else if err := write(name, part); err != nil {
			return err
		}
	}
	return invalid("an upload may have fewer than %d parts: split it, or send an archive", mostParts)
}
