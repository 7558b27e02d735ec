package bucket

import (
	"context"
	"encoding/xml"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/artifact"
)

// partSize is how much of an object is held in memory. It doubles every thousand parts, since
// there may be only ten thousand.
const partSize = 8 << 20

// Write stores what fill writes, or nothing if it fails.
func (b *S3) Write(ctx context.Context, key string, fill func(io.Writer) error) error {
	u := &upload{bucket: b, ctx: ctx, key: b.at.Prefix + key}
	err := fill(u)
	if err == nil {
		err = u.finish()
	}
	if err != nil && u.id != "" {
		_ = b.abort(context.WithoutCancel(ctx), u.key, u.id) // a prune tries again
	}
	return err
}

// An upload is one request if it is small, and otherwise has an id and parts.
type upload struct {
	bucket  *S3
	ctx     context.Context
	key, id string
	held    []byte
	parts   []part
	// failed lasts, so that a writer who goes on cannot store an object with a gap.
	failed error
}

type part struct {
	PartNumber int
	ETag       string
}

func (u *upload) Write(p []byte) (written int, _ error) {
	for written < len(p) && u.failed == nil {
		room := partSize<<(len(u.parts)/1000) - len(u.held)
		if room == 0 {
			u.failed = u.sendPart()
			continue
		}
		n := min(room, len(p)-written)
		u.held, written = append(u.held, p[written:written+n]...), written+n
	}
	return written, u.failed
}

func (u *upload) sendPart() error {
	if u.id == "" {
		var begun struct {
			ID string `xml:"UploadId"`
		}
		if err := u.bucket.askFor(u.ctx, request{method: http.MethodPost, key: u.key, query: url.Values{"uploads": {""}}}, &begun); err != nil {
			return err
		} else if u.id = begun.ID; u.id == "" {
			return u.bucket.failure(errAnswer)
		}
	}
	number := len(u.parts) + 1
	_, header, err := u.bucket.ask(u.ctx, request{http.MethodPut, u.key, url.Values{"uploadId": {u.id}, "partNumber": {strconv.Itoa(number)}}, u.held})
	// A new buffer, since the transport may still be reading that of an attempt that failed.
	u.parts, u.held = append(u.parts, part{number, header.Get("ETag")}), make([]byte, 0, len(u.held))
	return err
}

func (u *upload) finish() error {
	if u.failed != nil {
		return u.failed
	} else if u.id == "" {
		_, _, err := u.bucket.ask(u.ctx, request{method: http.MethodPut, key: u.key, body: u.held})
		return err
	} else if err := u.sendPart(); err != nil {
		return err
	}
	body, err := xml.Marshal(struct {
		XMLName xml.Name `xml:"CompleteMultipartUpload"`
		Part    []part
	}{Part: u.parts})
	if err != nil {
		return err
	}
	// This one can fail after its status of 200, which only the name of the answer's root shows.
	for attempt := 1; ; attempt++ {
		var answer struct {
			XMLName xml.Name
			Code    string
		}
		switch err := u.bucket.askFor(u.ctx, request{http.MethodPost, u.key, url.Values{"uploadId": {u.id}}, body}, &answer); {
		case err != nil || answer.XMLName.Local == "CompleteMultipartUploadResult":
			return err
		case answer.XMLName.Local != "Error":
			return u.bucket.failure(errAnswer)
		case attempt == attempts:
			return u.bucket.failure(refusal{http.StatusOK, safeCode(answer.Code)})
		}
	}
}

// An unfinished upload is in no listing, but is stored and billed until it is aborted.
type unfinished struct {
	Key       string
	ID        string `xml:"UploadId"`
	Initiated time.Time
}

// Abort gives up the chosen of the large writes beneath a prefix that have not ended.
func (b *S3) Abort(ctx context.Context, prefix string, chosen func(artifact.Object) bool) error {
	all, err := b.uploads(ctx, prefix)
	for i := 0; i < len(all) && err == nil; i++ {
		if chosen(artifact.Object{Key: all[i].Key[len(b.at.Prefix):], ModTime: all[i].Initiated.UTC(), Version: all[i].ID}) {
			err = b.abort(ctx, all[i].Key, all[i].ID)
		}
	}
	return err
}

func (b *S3) abort(ctx context.Context, key, id string) error {
	return b.delete(ctx, request{key: key, query: url.Values{"uploadId": {id}}})
}

func (b *S3) uploads(ctx context.Context, prefix string) (all []unfinished, _ error) {
	query := url.Values{"uploads": {""}, "prefix": {b.at.Prefix + prefix}}
	for {
		var page struct {
			Upload        []unfinished
			IsTruncated   bool
			NextKeyMarker string
			NextID        string `xml:"NextUploadIdMarker"`
		}
		if err := b.askFor(ctx, request{method: http.MethodGet, query: query}, &page); err != nil {
			return nil, err
		}
		for _, found := range page.Upload {
			// Without an id, its abort would be the removal of the object.
			if strings.HasPrefix(found.Key, b.at.Prefix+prefix) && found.ID != "" {
				all = append(all, found)
			}
		}
		if !page.IsTruncated || page.NextID == query.Get("upload-id-marker") {
			return all, nil
		}
		query.Set("key-marker", page.NextKeyMarker)
		query.Set("upload-id-marker", page.NextID)
	}
}
