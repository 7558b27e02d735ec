package egress

import (
	"encoding/binary"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/hotcell-sandbox/hotcell/internal/egress/secret"
)

// maskReply masks a reply's headers now, and its body and trailers as they are read.
func maskReply(m *secret.Masker, reply *http.Response, upgraded bool) error {
	empty := reply.ContentLength == 0 || reply.Request.Method == http.MethodHead ||
		reply.StatusCode == http.StatusNoContent || reply.StatusCode == http.StatusNotModified
	for _, encoding := range reply.Header.Values("Content-Encoding") {
		if !strings.EqualFold(encoding, "identity") && !empty {
			return errors.New("its reply is in an encoding that the gateway cannot search for the secret")
		}
	}
	reply.Status = m.Text(reply.Status)
	m.Header(reply.Header)
	body := &maskedBody{ReadCloser: reply.Body, masker: m, reply: reply}
	if reply.Body = body; upgraded {
		body.frames = new(frames)
	}
	return nil
}

// frames follows the frames of a WebSocket from a server (RFC 6455, section 5.2).
type frames struct {
	header []byte
	left   uint64
}

// advance takes the next bytes, and reports whether they end with a frame.
func (f *frames) advance(p []byte) bool {
	for len(p) > 0 {
		if skip := min(f.left, uint64(len(p))); skip > 0 {
			f.left, p = f.left-skip, p[skip:]
			continue
		}
		f.header, p = append(f.header, p[0]), p[1:]
		switch size := len(f.header); {
		case size == 2 && f.header[1]&0x7f < 126:
			f.left, f.header = uint64(f.header[1]&0x7f), nil
		case size == 4 && f.header[1]&0x7f == 126:
			f.left, f.header = uint64(binary.BigEndian.Uint16(f.header[2:])), nil
		case size == 10:
			f.left, f.header = binary.BigEndian.Uint64(f.header[2:]), nil
		}
	}
	return f.left == 0 && f.header == nil
}

// A maskedBody holds back only what might begin a secret, so a stream stays prompt.
type maskedBody struct {
	io.ReadCloser
	masker *secret.Masker
	reply  *http.Response
	// frames is set for a WebSocket, where a frame may be the last for a long time.
	frames *frames

	// raw and masked hold what has been read and not yet returned. The first ready
	// bytes may be.
	raw, masked []byte
	ready       int
	err         error
}

func (b *maskedBody) Read(p []byte) (int, error) {
	for b.ready == 0 && b.err == nil && len(p) > 0 {
		var n int
		n, b.err = b.ReadCloser.Read(p)
		b.raw, b.masked = append(b.raw, p[:n]...), append(b.masked, p[:n]...)
		b.masker.Mask(b.masked, b.raw)
		if b.ready = len(b.raw); !errors.Is(b.err, io.EOF) && (b.frames == nil || !b.frames.advance(p[:n])) {
			b.ready -= b.masker.Unfinished(b.raw)
		}
		if b.err != nil {
			b.masker.Header(b.reply.Trailer)
		}
	}
	n := copy(p, b.masked[:b.ready])
	if b.raw, b.masked, b.ready = slices.Delete(b.raw, 0, n), slices.Delete(b.masked, 0, n), b.ready-n; b.ready > 0 {
		return n, nil
	}
	return n, b.err
}

// A maskedWriter masks the headers of interim replies, which bypass [maskReply].
type maskedWriter struct {
	http.ResponseWriter
	masker *secret.Masker
}

func (w *maskedWriter) WriteHeader(status int) {
	w.masker.Header(w.Header())
	w.ResponseWriter.WriteHeader(status)
}

// Unwrap lets the proxy flush and hijack.
func (w *maskedWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
