package files

import (
	"bytes"
	"context"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/hotcell-sandbox/hotcell/internal/guest/files/helper"
	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
)

// saying returns a client whose helper says the same whatever it is asked.
func saying(replies func() io.Reader) *Client {
	return &Client{Listing: make(chan struct{}, 1), Open: func(context.Context) (io.ReadWriteCloser, error) {
		return struct {
			io.ReadCloser
			io.Writer
		}{io.NopCloser(replies()), io.Discard}, nil
	}}
}

func encoded(replies ...helper.Reply) []byte {
	var all bytes.Buffer
	for _, reply := range replies {
		_ = wire.Write(&all, reply)
	}
	return all.Bytes()
}

// endless repeats its bytes.
type endless struct {
	text []byte
	at   int
}

func (e *endless) Read(p []byte) (int, error) {
	n := copy(p, e.text[e.at:])
	e.at = (e.at + n) % len(e.text)
	return n, nil
}

func TestAListingIsBounded(t *testing.T) {
	entry := encoded(helper.Reply{Entry: &helper.Entry{Path: strings.Repeat("a", 4000)}})
	if _, err := saying(func() io.Reader { return &endless{text: entry} }).List(t.Context(), "/", 1); err == nil || !strings.Contains(err.Error(), "too long") {
		t.Errorf("got %v", err)
	}
}

func TestContentThatIsCutShortIsNotWhole(t *testing.T) {
	whole := bytes.NewBuffer(encoded(helper.Reply{Entry: &helper.Entry{}}))
	if err := errors.Join(helper.Send(whole, strings.NewReader("content"))); err != nil {
		t.Fatal(err)
	}
	for end := range whole.Len() + 1 {
		var text []byte
		_, content, err := saying(func() io.Reader { return bytes.NewReader(whole.Bytes()[:end]) }).Read(t.Context(), "/f", 0)
		if err == nil {
			text, err = io.ReadAll(content)
		}
		if (err == nil) != (end == whole.Len()) || err == nil && string(text) != "content" {
			t.Errorf("%d of %d bytes gave %q, %v", end, whole.Len(), text, err)
		}
	}
}

func FuzzReplies(f *testing.F) {
	f.Add(encoded(helper.Reply{Entry: &helper.Entry{}}, helper.Reply{}))
	f.Add(encoded(helper.Reply{Failure: &helper.Failure{}}))
	f.Fuzz(func(t *testing.T, replies []byte) {
		client := saying(func() io.Reader { return bytes.NewReader(replies) })
		if entry, err := client.Stat(t.Context(), "/"); entry == nil && err == nil {
			t.Error("a stat gave neither an entry nor an error")
		}
		_, _ = client.List(t.Context(), "/", 1)
		if _, content, err := client.Read(t.Context(), "/", 0); err == nil {
			if n, _ := io.Copy(io.Discard, content); n > int64(len(replies)) {
				t.Errorf("%d bytes came of %d", n, len(replies))
			}
		}
	})
}
