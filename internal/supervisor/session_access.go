package supervisor

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"sync"
	"syscall"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/guest"
	"github.com/hotcell-sandbox/hotcell/internal/guest/files"
	"github.com/hotcell-sandbox/hotcell/internal/guest/files/helper"
	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
)

// MaxConnections bounds those to a session's ports.
const MaxConnections = 256

// fileClient returns one for the sandbox's files. Each operation is a process of
// the user's, with their rights and under the workload's limits.
func (s *Session) fileClient(user contract.User) *files.Client {
	return &files.Client{Listing: s.listing, Open: func(ctx context.Context) (io.ReadWriteCloser, error) {
		live := s.Live()
		if err := s.b.trail.Ready(ctx); err != nil {
			return nil, err
		}
		inside, err := s.launch(&wire.Command{Self: true, Argv: [][]byte{[]byte(helper.Name)}, Env: [][]byte{[]byte("GOMAXPROCS=1")}, Dir: "/"}, user)
		if err != nil {
			return nil, err
		}
		ctx, cancel := context.WithCancel(ctx)
		stop := context.AfterFunc(live, cancel)
		context.AfterFunc(ctx, func() {
			stop()
			_ = inside.Signal(int(syscall.SIGKILL)) // a lost agent ends the sandbox
			s.release(inside)
		})
		return &helperConn{inside, cancel}, nil
	}}
}

type helperConn struct {
	inside *guest.Process
	end    context.CancelFunc
}

func (h *helperConn) Read(p []byte) (int, error)  { return h.inside.Stdout.Read(p) }
func (h *helperConn) Write(p []byte) (int, error) { return h.inside.Stdin.Write(p) }
func (h *helperConn) Close() error                { h.end(); return nil }

// Dial connects to a port of the sandbox's own loopback.
func (s *Session) Dial(port uint16) (net.Conn, error) {
	if !s.b.wall.Facts().Ports {
		return nil, fmt.Errorf("%w: the %s tier has no network of its own", guest.ErrRefused, s.b.contract.Tier)
	}
	// Inside, such a port leads to the host's.
	if slices.ContainsFunc(s.b.plan.Loopback, func(at netip.AddrPort) bool { return at.Port() == port }) {
		return nil, guest.ErrRefused
	}
	if err := s.take(&s.connections, MaxConnections, "connections to its ports"); err != nil {
		return nil, err
	}
	release := sync.OnceFunc(func() { s.give(&s.connections) })
	conn, err := s.b.agent.Dial(port)
	if err != nil {
		release()
		return nil, gone(err)
	}
	return &countedConn{conn, release}, nil
}

type countedConn struct {
	*guest.Conn
	release func()
}

func (c *countedConn) Close() error {
	defer c.release()
	return c.Conn.Close()
}

// StreamingInput counts a caller who feeds a process one message after another, and so
// holds one in memory, until done is called.
func (s *Session) StreamingInput() (done func(), err error) {
	const most = 4
	return func() { s.give(&s.feeders) }, s.take(&s.feeders, most, "streams of input")
}
