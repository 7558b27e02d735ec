package egress

import (
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// A budget holds a sandbox to net-bytes and net-requests. A negative bound is none.
type budget struct {
	maxBytes, maxRequests int64

	mu                            sync.Mutex
	bytes, requests               int64
	bytesReached, requestsReached bool
}

var (
	errNoBytes    = &denial{reason: "the net-bytes limit has been reached"}
	errNoRequests = &denial{reason: "the net-requests limit has been reached"}
	errTooFast    = &denial{reason: "more than 2,000 lookups, connections and requests a second"}
	errTooMany    = &denial{reason: "more than 256 connections or requests at once"}
)

// request counts one that is about to be passed on.
func (b *budget) request() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case b.maxBytes >= 0 && b.bytes >= b.maxBytes:
		b.bytesReached = true
		return errNoBytes
	case b.maxRequests >= 0 && b.requests >= b.maxRequests:
		b.requestsReached = true
		return errNoRequests
	default:
		b.requests++
		return nil
	}
}

// spend returns how many of n bytes may pass, and an error if that is not all.
func (b *budget) spend(n int) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if room := b.maxBytes - b.bytes; b.maxBytes >= 0 && int64(n) > room {
		b.bytes, b.bytesReached = b.maxBytes, true
		return int(room), errNoBytes
	}
	b.bytes += int64(n)
	return n, nil
}

// An upstream is a connection from the gateway to the network, and is metered.
type upstream struct {
	net.Conn
	budget *budget
	// release stops its owner's end from closing it.
	release    func() bool
	halfClosed atomic.Bool
}

// lingering is how long a server may stay silent once the guest has finished. A
// guest that has left for good looks the same as one that still listens.
const lingering = 5 * time.Minute

func (u *upstream) Read(p []byte) (int, error) {
	if u.halfClosed.Load() {
		_ = u.SetReadDeadline(time.Now().Add(lingering)) // if it is closed, the read says so
	}
	n, err := u.Conn.Read(p)
	if n, over := u.budget.spend(n); over != nil {
		return n, over
	}
	return n, err
}

func (u *upstream) Write(p []byte) (int, error) {
	n, over := u.budget.spend(len(p))
	if n, err := u.Conn.Write(p[:n]); err != nil {
		return n, err
	}
	return n, over
}

func (u *upstream) CloseWrite() error {
	u.halfClosed.Store(true)
	_ = u.SetReadDeadline(time.Now().Add(lingering)) // as above
	if conn, ok := u.Conn.(interface{ CloseWrite() error }); ok {
		return conn.CloseWrite()
	}
	return nil
}

func (u *upstream) Close() error {
	u.release()
	return u.Conn.Close()
}

// refund takes back a request under which nothing was sent.
func (b *budget) refund() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.requests--
}

// Spent returns what has counted toward the limits so far.
func (g *Gateway) Spent() (bytes, requests int64) {
	g.budget.mu.Lock()
	defer g.budget.mu.Unlock()
	return g.budget.bytes, g.budget.requests
}
