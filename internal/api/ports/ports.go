//go:build linux

// Package ports passes HTTP requests, and WebSockets, to a server inside a sandbox.
package ports

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"slices"
	"strings"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/api/rest"
	"github.com/hotcell-sandbox/hotcell/internal/guest"
	"github.com/hotcell-sandbox/hotcell/internal/supervisor"
)

const maxReplyHeaders = 256 << 10

// A Target is a port of a sandbox.
type Target struct {
	Sandbox string
	Port    uint16
	// Tokens are the sandbox's, which its workload must not learn.
	Tokens []string
	TLS    bool
	// Host, if set, replaces the request's.
	Host string
	// Inert is set if the reply goes out from the server's own origin, where it must not act as a page.
	Inert bool
}

type failure struct {
	Sandbox string `json:"sandboxId"`
	Message string `json:"message"`
	Code    int    `json:"code"`
	Port    uint16 `json:"port,omitempty"`
}

// Fail answers in a sandbox's place.
func Fail(w http.ResponseWriter, status int, sandbox, message string) {
	_ = rest.Reply(w, status, failure{Sandbox: sandbox, Message: message, Code: status}) // it always encodes
}

// Serve passes on one request, over a connection of its own.
func Serve(w http.ResponseWriter, r *http.Request, s *supervisor.Session, t Target) {
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	defer context.AfterFunc(s.Live(), cancel)()
	// The sandbox may answer before it has read a body, or never read it. The client's
	// connection is then in no state for another request.
	hangUp := func(http.Header) {}
	if control := http.NewResponseController(w); r.ContentLength != 0 {
		_, hangUp = control.EnableFullDuplex(), func(header http.Header) { header.Set("Connection", "close") }
		defer func() {
			_ = control.Flush()
			_, _ = control.SetReadDeadline(time.Now()), r.Body.Close() // to end a read that is waiting
		}()
	}
	(&httputil.ReverseProxy{
		Rewrite: t.rewrite, FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0),
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			hangUp(w.Header())
			t.fail(w, s, err)
		},
		ModifyResponse: func(reply *http.Response) error {
			if reply.StatusCode == http.StatusSwitchingProtocols && r.ContentLength != 0 {
				return errors.New("it switched protocols on a request with a body")
			}
			if hangUp(reply.Header); t.Inert {
				// The sandbox's own policies can only add to this one.
				reply.Header.Add("Content-Security-Policy", "sandbox")
				reply.Header.Add("Vary", "E2b-Sandbox-Id, E2b-Sandbox-Port")
			}
			return nil
		},
		Transport: &http.Transport{
			DialContext: func(context.Context, string, string) (net.Conn, error) {
				conn, err := s.Dial(t.Port)
				if err == nil {
					context.AfterFunc(ctx, func() { _ = conn.Close() })
				}
				return conn, err
			},
			TLSClientConfig:   &tls.Config{InsecureSkipVerify: true}, //nolint:gosec // The channel leads to this sandbox and no other.
			DisableKeepAlives: true, DisableCompression: true, MaxResponseHeaderBytes: maxReplyHeaders, TLSHandshakeTimeout: 30 * time.Second,
		},
	}).ServeHTTP(bound{w, ctx}, r.WithContext(ctx))
}

// bound closes a connection that has been taken over when ctx ends, whether or not the
// client is reading.
type bound struct {
	http.ResponseWriter
	ctx context.Context
}

func (b bound) Unwrap() http.ResponseWriter { return b.ResponseWriter }

func (b bound) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffered, err := http.NewResponseController(b.ResponseWriter).Hijack()
	if err == nil {
		context.AfterFunc(b.ctx, func() { _ = conn.Close() })
	}
	return conn, buffered, err
}

func (t *Target) rewrite(p *httputil.ProxyRequest) {
	out := p.Out
	out.URL.Scheme, out.URL.Host, out.URL.RawQuery, out.Host = "http", "localhost", p.In.URL.RawQuery, cmp.Or(t.Host, p.In.Host)
	if p.SetXForwarded(); t.TLS {
		out.URL.Scheme = "https"
	}
	for _, name := range [...]string{"E2b-Sandbox-Id", "E2b-Sandbox-Port", "E2b-Traffic-Access-Token"} {
		out.Header.Del(name)
	}
	// A server inside may use these two names for credentials of its own.
	for _, name := range [...]string{"X-Api-Key", "X-Access-Token"} {
		if slices.ContainsFunc(out.Header[name], func(value string) bool { return strings.HasPrefix(value, "e2b_") || slices.Contains(t.Tokens, value) }) {
			out.Header.Del(name)
		}
	}
}

func (t *Target) fail(w http.ResponseWriter, s *supervisor.Session, err error) {
	f := failure{t.Sandbox, fmt.Sprintf("The server in the sandbox gave no valid reply: %.200v", err), http.StatusBadGateway, t.Port}
	switch {
	case s.State() != nil:
		f.Message, f.Port = rest.SandboxGone, 0
	case errors.Is(err, guest.ErrRefused):
		f.Message = "The sandbox is running, but the port is not open"
	case errors.Is(err, supervisor.ErrBusy):
		f.Message, f.Code = err.Error(), http.StatusTooManyRequests
	}
	_ = rest.Reply(w, f.Code, f) // it always encodes
}
