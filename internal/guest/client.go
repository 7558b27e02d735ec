// Package guest is the host's side of the channel to a sandbox's agent. It
// takes the agent to be hostile: every reply is bounded in size and in time.
package guest

import (
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/guest/mux"
	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
)

// Patience is how long an agent may take over a request that needs no waiting.
const Patience = 10 * time.Second

// ErrLost means that the agent died, fell silent or broke the protocol.
var ErrLost = errors.New("lost the sandbox's agent")

// A Client talks to one agent.
type Client struct {
	channel  io.Closer
	session  *mux.Session
	patience time.Duration
	silent   atomic.Bool
	lastID   atomic.Int32
	excuse   excuse
	// Inform, if set before the first request, is given the meters that come with a reply.
	Inform func(wire.Meters)
}

// Connect greets the agent at the other end of channel, which the client then
// owns. An agent that keeps it waiting for longer than patience is lost.
func Connect(channel io.ReadWriteCloser, patience time.Duration) (*Client, error) {
	c := &Client{channel: channel, patience: patience}
	defer c.watchdog(patience).Stop()
	var err error
	if c.session, err = mux.Dial(channel); err != nil {
		c.Close()
		return nil, c.lost(err)
	}
	return c, nil
}

// Close ends the channel, and with it every call and stream.
func (c *Client) Close() { _ = c.channel.Close() }

// Done is closed once the channel has ended, or the agent has broken the protocol.
func (c *Client) Done() <-chan struct{} { return c.session.Done() }

// Err returns, once the client is done, [ErrLost] with the cause if that is known.
func (c *Client) Err() error {
	if c.silent.Load() {
		return fmt.Errorf("%w: it did not answer in time", ErrLost)
	}
	return ErrLost
}

func (c *Client) lost(cause error) error {
	if c.silent.Load() {
		return c.Err()
	}
	return fmt.Errorf("%w: %w", ErrLost, cause)
}

// open sends a request on a new stream.
func (c *Client) open(request wire.Request) (*mux.Stream, error) {
	encoded, err := wire.Encode(request)
	if err != nil {
		return nil, err
	}
	stream, err := c.session.OpenWith(encoded)
	if err != nil {
		return nil, c.lost(err)
	}
	return stream, nil
}

// call sends a request whose reply is due at once.
func (c *Client) call(request wire.Request) (wire.Reply, error) {
	defer c.watchdog(c.patience).Stop()
	return c.exchange(request)
}

func (c *Client) exchange(request wire.Request) (reply wire.Reply, err error) {
	stream, err := c.open(request)
	if err != nil {
		return reply, err
	}
	defer stream.Close()
	if err := wire.Read(stream, &reply, wire.MaxReply); err != nil {
		return wire.Reply{}, c.lost(err)
	}
	if reply.Meters != nil && c.Inform != nil {
		c.Inform(*reply.Meters)
	}
	if reply.Error != "" {
		return reply, fmt.Errorf("%.500s", reply.Error)
	}
	return reply, nil
}

// SignalAll signals every process of the workload.
func (c *Client) SignalAll(signal int) error {
	_, err := c.call(wire.Request{Op: wire.Signal, Signal: signal})
	return err
}

// Measure returns what the workload is using. That is slow on a busy host, and
// nothing waits for it, so the agent has six times its patience.
func (c *Client) Measure() (wire.Usage, error) {
	defer c.watchdog(6 * c.patience).Stop()
	reply, err := c.exchange(wire.Request{Op: wire.Measure})
	return reply.Usage, err
}

// Terminate kills the workload, and returns what it left once it is gone.
func (c *Client) Terminate() (wire.Usage, error) {
	c.Excuse(false)
	reply, err := c.call(wire.Request{Op: wire.Terminate})
	return reply.Usage, err
}

// Abort is [Client.Terminate] that does not wait.
func (c *Client) Abort() (wire.Usage, error) {
	c.Excuse(false)
	reply, err := c.call(wire.Request{Op: wire.Abort})
	return reply.Usage, err
}

// Export gives receive the stream of entries that answers a selection.
func (c *Client) Export(selection *wire.Selection, receive func(io.Reader) error) error {
	return c.download(wire.Request{Op: wire.Export, Export: selection}, receive)
}

// download gives receive the stream that answers a request. The agent has six times
// its patience, and a second more for each MiB that it sends.
func (c *Client) download(request wire.Request, receive func(io.Reader) error) error {
	paced := &pacedReader{deadline: time.Now().Add(6 * c.patience), timer: c.watchdog(6 * c.patience)}
	defer paced.timer.Stop()
	stream, err := c.open(request)
	if err != nil {
		return err
	}
	defer stream.Close()
	paced.Reader = stream
	if err = receive(paced); err != nil && c.session.Err() != nil {
		return c.lost(err)
	}
	return err
}

// A pacedReader puts off a timer in return for progress.
type pacedReader struct {
	io.Reader
	deadline time.Time
	timer    *watchdog
}

func (r *pacedReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	r.deadline = r.deadline.Add(time.Duration(n) * time.Second >> 20)
	r.timer.Reset(time.Until(r.deadline))
	return n, err
}
