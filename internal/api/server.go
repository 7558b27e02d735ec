//go:build linux

package api

import (
	"context"
	"crypto/tls"
	"errors"
	"log"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/fleet"
)

// The bounds on connections. One that is idle outlasts those that E2B's clients keep.
const (
	maxConnections = 6000
	maxHeaderBytes = 64 << 10
	headerPatience = 10 * time.Second
	idlePatience   = 640 * time.Second
)

// A Server is the API of a fleet, on one port.
type Server struct {
	http     http.Server
	listener net.Listener
}

// NewServer returns a server that will speak TLS if secure is set.
func NewServer(f *fleet.Fleet, listener net.Listener, secure *tls.Config) *Server {
	s := &Server{listener: &countingListener{Listener: listener, open: map[netip.Addr]int{}}}
	if secure != nil {
		// With HTTP/1.1 alone, the bound on connections is one on streams too.
		s.listener = tls.NewListener(s.listener, secure)
	}
	s.http = http.Server{
		Handler: newHandler(f, !peerOf(listener.Addr().String()).IsLoopback()), MaxHeaderBytes: maxHeaderBytes, DisableGeneralOptionsHandler: true,
		ReadHeaderTimeout: headerPatience, IdleTimeout: idlePatience, ErrorLog: log.New(faults{f.Logger}, "", 0),
	}
	return s
}

// faults passes on the server's own, and not what any stranger can cause.
type faults struct{ *slog.Logger }

func (f faults) Write(line []byte) (int, error) {
	if !strings.HasPrefix(string(line), "http: TLS handshake error") {
		f.Error(strings.TrimSpace(string(line)))
	}
	return len(line), nil
}

// Serve returns once the server has been closed, or cannot go on.
func (s *Server) Serve() error {
	if err := s.http.Serve(s.listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// Close gives the replies that are on their way until ctx ends.
func (s *Server) Close(ctx context.Context) {
	if s.http.Shutdown(ctx) != nil {
		_ = s.http.Close() // it reports only on the listener, which is closed
	}
}

// peerOf returns who is at an address. In IPv6, one party has a whole /64.
func peerOf(hostPort string) netip.Addr {
	parsed, _ := netip.ParseAddrPort(hostPort) // it is the kernel's
	address := parsed.Addr().Unmap()
	if prefix, err := address.Prefix(64); err == nil && !address.IsLoopback() {
		return prefix.Addr()
	}
	return address
}

// A countingListener hangs up on a connection past the bound, at once, and gives no
// other host more than half of it.
type countingListener struct {
	net.Listener

	mu    sync.Mutex
	open  map[netip.Addr]int
	total int
}

func (l *countingListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		peer := peerOf(conn.RemoteAddr().String())
		counted := &countedConn{conn.(*net.TCPConn), sync.OnceFunc(func() { l.count(peer, -1) })}
		if l.count(peer, 1) {
			return counted, nil
		}
		_ = counted.Close()
	}
}

// count reports whether a peer's connections are still within the bounds.
func (l *countingListener) count(peer netip.Addr, more int) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.total += more
	if l.open[peer] += more; l.open[peer] == 0 {
		delete(l.open, peer)
	}
	return l.total <= maxConnections && (peer.IsLoopback() || l.open[peer] <= maxConnections/2)
}

type countedConn struct {
	*net.TCPConn
	forget func()
}

func (c *countedConn) Close() error {
	defer c.forget()
	return c.TCPConn.Close()
}
