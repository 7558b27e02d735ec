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

// A Server is the API of a fleet, on one port, and on another for the other replicas.
type Server struct {
	// The first of each is for clients.
	http      []*http.Server
	listeners []net.Listener
}

// NewServer returns a server that will speak TLS if secure is set. peers is nil for one that is alone.
func NewServer(f *fleet.Fleet, listener, peers net.Listener, secure *tls.Config) *Server {
	s, h := new(Server), newHandler(f, !peerOf(listener.Addr().String()).IsLoopback())
	add := func(listener net.Listener, handler http.Handler, headers int) {
		s.listeners, s.http = append(s.listeners, listener), append(s.http, &http.Server{
			Handler: handler, MaxHeaderBytes: headers, DisableGeneralOptionsHandler: true,
			ReadHeaderTimeout: headerPatience, IdleTimeout: idlePatience, ErrorLog: log.New(faults{f.Logger}, "", 0),
		})
	}
	if listener = (&countingListener{Listener: listener, open: map[netip.Addr]int{}}); secure != nil {
		// With HTTP/1.1 alone, the bound on connections is one on streams too.
		listener = tls.NewListener(listener, secure)
	}
	if add(listener, h, maxHeaderBytes); peers != nil {
		peers = &countingListener{Listener: peers, open: map[netip.Addr]int{}}
		add(f.Replica.Link.Secure(peers), f.Replica.Link.Handler(h), 2*maxHeaderBytes)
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
	ended := make(chan error, len(s.http))
	for i, server := range s.http {
		go func() { ended <- server.Serve(s.listeners[i]) }()
	}
	if err := <-ended; !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// Close gives the replies that are on their way until ctx ends.
func (s *Server) Close(ctx context.Context) {
	var closing sync.WaitGroup
	for _, server := range s.http {
		closing.Go(func() {
			if server.Shutdown(ctx) != nil {
				_ = server.Close() // it reports only on the listener, which is closed
			}
		})
	}
	closing.Wait()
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
