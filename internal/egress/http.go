package egress

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	stdlog "log"
	"net"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
	"time"
)

// An httpProxy reads the requests on the connections that it is handed.
type httpProxy struct {
	accepted chan net.Conn
	ctx      context.Context
	// slots bounds the requests in flight, of which HTTP/2 has many on a connection.
	slots chan struct{}
}

var silent = sync.OnceValue(func() *stdlog.Logger { return stdlog.New(io.Discard, "", 0) })

func newHTTPProxy(g *Gateway) *httpProxy {
	p := &httpProxy{accepted: make(chan net.Conn), ctx: g.ctx, slots: make(chan struct{}, MaxConnections)}
	server := &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if g.begin() {
				defer g.busy.Done()
				r.Context().Value(sessionKey{}).(*session).serve(w, r)
			}
		}),
		BaseContext: func(net.Listener) context.Context { return g.ctx },
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			if secure, ok := conn.(*tls.Conn); ok {
				conn = secure.NetConn()
			}
			return context.WithValue(ctx, sessionKey{}, conn)
		},
		ReadHeaderTimeout: patience, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
		DisableGeneralOptionsHandler: true, ErrorLog: silent(), Protocols: new(http.Protocols),
		HTTP2: &http.HTTP2Config{MaxConcurrentStreams: 100, MaxReadFrameSize: 64 << 10, MaxReceiveBufferPerConnection: 256 << 10},
	}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetHTTP2(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	go server.Serve(p) //nolint:errcheck // It ends with the gateway.
	return p
}

// Accept, Close and Addr make the proxy its own server's listener.
func (p *httpProxy) Accept() (net.Conn, error) {
	select {
	case conn := <-p.accepted:
		return conn, nil
	case <-p.ctx.Done():
		return nil, net.ErrClosed
	}
}
func (*httpProxy) Close() error   { return nil }
func (*httpProxy) Addr() net.Addr { return &net.TCPAddr{} }

type sessionKey struct{}

// A session is a connection whose requests are read.
type session struct {
	net.Conn
	c      *connection
	secure bool
	// refusal, if set, is the answer to every request.
	refusal error
	// ctx ends with the session, and closes its connections to the server.
	ctx    context.Context
	end    context.CancelFunc
	served atomic.Bool

	// Its connections to the server are its own, so no rule's can serve another's.
	mu         sync.Mutex
	transports map[bool]*http.Transport
}

func (s *session) Close() error {
	defer s.end()
	return s.Conn.Close()
}

func (s *session) Read(p []byte) (int, error) {
	n, err := s.Conn.Read(p)
	if err == io.EOF { //nolint:errorlint // Never wrapped.
		s.c.delivered()
	}
	return n, err
}

// serveHTTP serves requests until the connection ends. It fails if there was none
// to serve, and so none on record.
func (c *connection) serveHTTP(secure bool, refusal error) error {
	if c.server != nil { // dialed while the guest was silent
		_ = c.server.Close()
		c.budget.refund()
	}
	s := &session{Conn: c.opening, c: c, secure: secure, refusal: refusal, transports: map[bool]*http.Transport{}}
	s.ctx, s.end = context.WithCancel(c.ctx)
	defer s.end()
	var conn net.Conn = s
	if secure {
		leaf, err := c.authority.leaf(cmp.Or(c.serverName, c.to.host()))
		if err != nil {
			return err
		}
		ended := tls.Server(s, &tls.Config{
			Certificates: []tls.Certificate{*leaf}, NextProtos: []string{"h2", "http/1.1"}, MinVersion: tls.VersionTLS12, SessionTicketsDisabled: true,
		})
		ctx, cancel := context.WithTimeout(c.ctx, patience)
		defer cancel()
		if err := ended.HandshakeContext(ctx); err != nil {
			return fmt.Errorf("the sandbox broke off TLS with the gateway: %w", err)
		}
		conn = ended
	}
	select {
	case c.proxy().accepted <- conn:
		<-s.ctx.Done()
	case <-c.ctx.Done():
	}
	// A client may well set up TLS and then find no use for it.
	if !s.served.Load() && !secure {
		return &denial{reason: "its HTTP request is malformed"}
	}
	return nil
}

// transport returns the session's way to its server, for HTTP/2 without TLS or for
// all else. The route is found once.
func (s *session) transport(ctx context.Context, cleartextHTTP2 bool) (*http.Transport, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if t := s.transports[cleartextHTTP2]; t != nil {
		return t, nil
	}
	r, err := s.c.policy.route(ctx, s.c.to, s.scheme())
	if err != nil {
		return nil, err
	}
	t := &http.Transport{
		// Whatever the request says, it goes to the address that was checked.
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			conn, err := s.c.dial(ctx, s.ctx, r)
			if err != nil {
				return nil, err
			}
			return conn, nil
		},
		// The server's certificate is always verified, against the host's authorities.
		TLSClientConfig:     &tls.Config{ServerName: cmp.Or(s.c.serverName, s.c.to.host()), MinVersion: tls.VersionTLS12},
		TLSHandshakeTimeout: patience, ExpectContinueTimeout: time.Second, IdleConnTimeout: time.Minute,
		MaxIdleConnsPerHost: 8, MaxResponseHeaderBytes: 256 << 10, DisableCompression: !s.c.policy.masks(s.c.to),
		Protocols: new(http.Protocols), HTTP2: &http.HTTP2Config{MaxReceiveBufferPerStream: 512 << 10},
	}
	t.Protocols.SetUnencryptedHTTP2(cleartextHTTP2)
	t.Protocols.SetHTTP1(!cleartextHTTP2)
	t.Protocols.SetHTTP2(s.secure)
	// Proxies that allow no tunnel to port 80 take plain requests as they are.
	if r.proxy != nil && !s.secure && !cleartextHTTP2 {
		t.Proxy = func(*http.Request) (*url.URL, error) { return r.proxy, nil }
		t.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := (&net.Dialer{Timeout: patience}).DialContext(ctx, network, address)
			if err != nil {
				return nil, err
			}
			return s.c.meter(s.ctx, conn), nil
		}
	}
	s.transports[cleartextHTTP2] = t
	return t, nil
}

func (s *session) scheme() string {
	if s.secure {
		return "https"
	}
	return "http"
}
