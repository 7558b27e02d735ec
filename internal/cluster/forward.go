package cluster

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/stream"
)

// These headers mean something only on a [Link]. Whatever a client sends in them is replaced.
const viaHeader, clientHeader, tlsHeader = "Hotcell-Via", "Hotcell-Client", "Hotcell-Tls"

const (
	// mostHops ends a loop. A resume that is passed on twice takes three.
	mostHops = 5
	// SmallBody is the most that is read before it is sent, to go in one piece.
	SmallBody = 64 << 10
)

// An Elsewhere is the error of a request that another replica must take.
type Elsewhere struct {
	To *Peer
	// Full is set if this one has declined it, for want of room.
	Full bool
}

func (e *Elsewhere) Error() string { return "this is for another replica: try again" }

type viaKey struct{}

// routed stands in a request's path for a replica that only sent it to its owner.
const routed = "-"

// via returns a word for each replica that has had a request, or that it has failed to reach.
func via(ctx context.Context) []string {
	path, _ := ctx.Value(viaKey{}).([]string)
	return path
}

// Declined returns the ids of those that were full, or out of reach.
func Declined(ctx context.Context) []string {
	return slices.DeleteFunc(slices.Clone(via(ctx)), func(id string) bool { return id == routed })
}

// Past returns the context of a request that is not to go to a replica.
func Past(ctx context.Context, p *Peer) context.Context {
	return context.WithValue(ctx, viaKey{}, append(slices.Clip(via(ctx)), p.ID))
}

// arrive undoes what [Link.Forward] has added.
func arrive(r *http.Request) *http.Request {
	r = r.WithContext(context.WithValue(r.Context(), viaKey{}, strings.Fields(r.Header.Get(viaHeader))))
	if r.RemoteAddr, r.TLS = r.Header.Get(clientHeader), nil; r.Header.Get(tlsHeader) != "" {
		r.TLS = new(tls.ConnectionState)
	}
	for _, name := range [...]string{viaHeader, clientHeader, tlsHeader} {
		r.Header.Del(name)
	}
	return r
}

// Forward has another replica answer a request, with its streams and upgrades. That one checks the
// request's key or token itself. After an error nothing has been answered.
func (l *Link) Forward(w http.ResponseWriter, r *http.Request, next *Elsewhere) (failure error) {
	to, path := next.To, append(slices.Clip(via(r.Context())), map[bool]string{false: routed, true: l.self}[next.Full])
	if len(path) > mostHops {
		return errors.New("the request has been passed on too often")
	}
	ctx, cancel := to.while(r.Context())
	defer cancel()
	out, streamed := r.WithContext(ctx), r.ContentLength < 0 || r.ContentLength > SmallBody
	body := &lentBody{Reader: r.Body}
	if out.Body = body; streamed {
		_ = http.NewResponseController(w).EnableFullDuplex() // a server of HTTP/1 has it
		defer body.recall(w)
	} else if r.ContentLength > 0 {
		whole := make([]byte, r.ContentLength)
		if _, err := io.ReadFull(r.Body, whole); err != nil {
			return err
		}
		out.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(whole)), nil }
		out.Body, _ = out.GetBody()
	}
	(&httputil.ReverseProxy{
		Transport: l.transport, FlushInterval: -1, BufferPool: &buffers, ErrorLog: quiet,
		Rewrite:      func(p *httputil.ProxyRequest) { rewrite(p, to, path) },
		ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, err error) { failure = err },
		ModifyResponse: func(reply *http.Response) error {
			// With part of a body unread, the client's connection is in no state for another request.
			if clear(w.Header()); reply.Close || streamed && !body.ended() {
				reply.Header.Set("Connection", "close")
			}
			return nil
		},
	}).ServeHTTP(w, out)
	return failure
}

func rewrite(p *httputil.ProxyRequest, to *Peer, path []string) {
	in, out := p.In, p.Out
	out.URL.Scheme, out.URL.Host, out.URL.RawQuery = "https", to.Address, in.URL.RawQuery
	// The library drops these, and the owner is to see what the client sent.
	for _, name := range [...]string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"} {
		if values := in.Header[name]; values != nil {
			out.Header[name] = values
		}
	}
	out.Header.Set(viaHeader, strings.Join(path, " "))
	out.Header.Set(clientHeader, in.RemoteAddr)
	if out.Header.Del(tlsHeader); in.TLS != nil {
		out.Header.Set(tlsHeader, "true")
	}
	out.Header.Del("Expect") // this server has answered it, or will at the first read
}

// A lentBody is read by the transport, which may go on with that after the reply.
type lentBody struct {
	io.Reader

	mu                   sync.Mutex
	reading, done, taken bool
}

func (b *lentBody) Read(p []byte) (int, error) {
	b.mu.Lock()
	if b.taken {
		b.mu.Unlock()
		return 0, http.ErrBodyReadAfterClose
	}
	b.reading = true
	b.mu.Unlock()
	n, err := b.Reader.Read(p)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.reading, b.done = false, errors.Is(err, io.EOF)
	return n, err
}

func (*lentBody) Close() error { return nil }

func (b *lentBody) ended() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.done
}

// recall returns once nothing reads it, which nothing may after its handler.
func (b *lentBody) recall(w http.ResponseWriter) {
	for {
		b.mu.Lock()
		reading := b.reading
		b.taken = true
		if b.mu.Unlock(); !reading {
			return
		}
		// More than once, since a read that is just beginning sets a deadline of its own.
		_ = http.NewResponseController(w).SetReadDeadline(time.Now())
		time.Sleep(time.Millisecond)
	}
}

var quiet = log.New(io.Discard, "", 0)

var buffers = stream.Buffers{Size: 32 << 10}
