package broker

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
)

// test/broker has the tests that need a ledger.

func TestWhatComesBackOfAReply(t *testing.T) {
	const secret = "s3cret/value"
	var elsewhere int
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/text":
			_, _ = io.WriteString(w, "is "+secret)
		case "/gzip":
			w.Header().Set("Content-Encoding", "gzip")
			packed := gzip.NewWriter(w)
			_, _ = io.WriteString(packed, `{ "a": "`+strings.ReplaceAll(secret, "/", `\/`)+`" }`)
			_ = packed.Close()
		case "/br":
			w.Header().Set("Content-Encoding", "br")
			_, _ = io.WriteString(w, secret)
		case "/large":
			_, _ = w.Write(make([]byte, MaxResult+1))
		case "/short":
			w.Header().Set("Content-Length", "100")
			_, _ = io.WriteString(w, secret[:8])
		case "/deep":
			_, _ = io.WriteString(w, strings.Repeat("[", 10_000)+strings.Repeat("]", 10_000))
		case "/redirect":
			http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
		case "/malformed":
			conn, _, _ := http.NewResponseController(w).Hijack()
			_, _ = io.WriteString(conn, secret+"\r\n\r\n")
			_ = conn.Close()
		default:
			elsewhere++
		}
	}))
	defer server.Close()
	for path, want := range map[string]string{
		"/text": `confirmed "is ************"`, "/gzip": `confirmed {"a":"*************"}`, "/br": "cannot be searched", "/large": "over 1 MiB",
		"/short": "broke off", "/deep": `confirmed "[[[`, "/redirect": "unknown the provider answered 307", "/malformed": `unknown the reply was lost: malformed HTTP response "************"`,
	} {
		a := send(t.Context(), time.Minute, []string{secret}, func(ctx context.Context) (*http.Request, error) {
			return http.NewRequestWithContext(ctx, http.MethodPost, server.URL+path, nil)
		})
		state, reason := a.verdict()
		if got := string(state) + " " + string(a.result) + reason; !strings.Contains(got, want) || strings.Contains(got, secret[:8]) || elsewhere > 0 {
			t.Errorf("%s gave %.200q, want %q", path, got, want)
		}
	}
}

type conversation struct {
	io.Reader
	io.Writer
}

func (conversation) Close() error { return nil }

func FuzzServe(f *testing.F) {
	f.Add("GET / HTTP/1.1\r\nHost: a\r\n\r\n")
	f.Add("POST /a HTTP/1.1\r\nHost: a\r\nIdempotency-Key: k\r\nTransfer-Encoding: chunked\r\nExpect: 100-continue\r\n\r\n2\r\n{}\r\n0\r\n\r\n")
	f.Add("POST /a HTTP/1.1\r\nX: " + strings.Repeat("a", maxHeaders))
	f.Fuzz(func(t *testing.T, request string) {
		var out bytes.Buffer
		h := NewHolder(nil, nil, "a run")
		defer h.Close(0)
		h.Serve(conversation{strings.NewReader(request), &out})
		response, err := http.ReadResponse(bufio.NewReader(strings.NewReader(strings.TrimPrefix(out.String(), "HTTP/1.1 100 Continue\r\n\r\n"))), nil)
		if err != nil {
			t.Fatalf("%v in %q", err, &out)
		}
		defer response.Body.Close()
		var r reply
		if err := json.NewDecoder(response.Body).Decode(&r); err != nil || r.OK != (string(r.Result) == "[]") || r.OK == (r.Error != "") {
			t.Fatalf("with no grant, it answered %q: %v", &out, err)
		}
	})
}
