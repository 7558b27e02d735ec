//go:build linux

// Package rest holds what the routes behind an API key share: JSON bodies, paging,
// and errors in the shape that E2B's clients read.
package rest

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"strconv"
	"strings"
)

// MaxBody bounds a JSON body.
const MaxBody = 2 << 20

// MaxPage is the most entries of a listing in one reply, and the default.
const MaxPage = 100

// A Route is a pattern of [http.ServeMux], and what answers it once the key has been
// checked. An error that Handle returns becomes the reply.
type Route struct {
	Pattern string
	Handle  func(w http.ResponseWriter, r *http.Request, tenant string) error
}

// Decode reads a JSON body. An empty one has no fields.
func Decode(r *http.Request, into any) error {
	body, err := io.ReadAll(io.LimitReader(r.Body, MaxBody+1))
	if over, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return Errorf(http.StatusRequestEntityTooLarge, "this route takes a body of %d KiB", over.Limit>>10)
	} else if err != nil {
		return Errorf(http.StatusBadRequest, "cannot read the body: %v", err)
	} else if len(body) > MaxBody {
		return Errorf(http.StatusRequestEntityTooLarge, "the body is over %d MiB: upload large data as a file", MaxBody>>20)
	}
	if body = bytes.TrimSpace(bytes.TrimPrefix(body, []byte("\uFEFF"))); len(body) == 0 {
		return nil
	}
	err = json.Unmarshal(body, into)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		if wrong.Field == "" {
			return Errorf(http.StatusBadRequest, "the body must be a JSON object")
		}
		return Errorf(http.StatusBadRequest, "%.100s cannot be this JSON %.40s: check its type and range", wrong.Field, wrong.Value)
	} else if err != nil {
		return Errorf(http.StatusBadRequest, "the body is not the JSON that this route takes: %.200v", err)
	}
	return nil
}

// FileName is [multipart.Part.FileName], but keeps the folders, and undoes the three escapes
// of the HTML standard.
func FileName(part *multipart.Part) string {
	_, parameters, _ := mime.ParseMediaType(part.Header.Get("Content-Disposition")) // a malformed one names no file
	return strings.NewReplacer("%22", `"`, "%0D", "\r", "%0A", "\n").Replace(parameters["filename"])
}

// IsSecure reports whether the client used TLS, to this server or to a proxy in front.
func IsSecure(r *http.Request) bool {
	return r.TLS != nil || r.Header.Get("X-Forwarded-Proto") == "https"
}

// Reply sends a status, with body as JSON unless it is nil.
func Reply(w http.ResponseWriter, status int, body any) error {
	if body == nil {
		w.WriteHeader(status)
		return nil
	}
	encoded, err := json.Marshal(body)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Length", strconv.Itoa(len(encoded)+1))
	w.WriteHeader(status)
	_, _ = w.Write(append(encoded, '\n')) // a client that has gone cannot be told
	return nil
}

// ReplyPage sends a page of a listing, and the token of the next unless it is the last.
func ReplyPage(w http.ResponseWriter, page any, next string) error {
	if next != "" {
		w.Header().Set("X-Next-Token", next)
	}
	return Reply(w, http.StatusOK, page)
}

// Paging reads the query's limit and nextToken.
func Paging(r *http.Request) (limit int, token string, err error) {
	query := r.URL.Query()
	if limit = MaxPage; query.Has("limit") {
		if limit, err = strconv.Atoi(query.Get("limit")); err != nil || limit < 1 || limit > MaxPage {
			return 0, "", Errorf(http.StatusBadRequest, "limit must be a number from 1 to %d", MaxPage)
		}
	}
	return limit, query.Get("nextToken"), nil
}
