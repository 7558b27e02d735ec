//go:build linux

package microvm

import (
	"net"
	"sync"
	"sync/atomic"
)

// A channel outlasts the vsock connection that a snapshot breaks. Nothing is on its way at that time.
type channel struct {
	conn atomic.Pointer[net.Conn]
	// mending is locked from before the break until there is another.
	mending sync.RWMutex
	closed  atomic.Bool
}

func newChannel(conn net.Conn) *channel {
	c := new(channel)
	c.conn.Store(&conn)
	return c
}

func (c *channel) Read(p []byte) (int, error) {
	for {
		conn := c.conn.Load()
		n, err := (*conn).Read(p)
		if err == nil {
			return n, nil
		}
		c.mending.RLock()
		same := conn == c.conn.Load()
		if c.mending.RUnlock(); same {
			return n, err
		}
	}
}

func (c *channel) Write(p []byte) (int, error) { return (*c.conn.Load()).Write(p) }

func (c *channel) Close() error {
	c.closed.Store(true)
	return (*c.conn.Load()).Close()
}

// expectBreak holds back the news of one until mend is called. That takes the next connection, or nil.
func (c *channel) expectBreak() (mend func(net.Conn)) {
	c.mending.Lock()
	var once sync.Once
	return func(next net.Conn) {
		once.Do(func() {
			defer c.mending.Unlock()
			if next == nil {
				return
			} else if _ = (*c.conn.Swap(&next)).Close(); c.closed.Load() { // it may be broken already
				_ = next.Close() // nothing was sent on it
			}
		})
	}
}
