package guest

import (
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
)

// ErrRefused means that nothing in the sandbox took a connection.
var ErrRefused = errors.New("nothing is listening on the port")

// Dial connects to a port of the sandbox's loopback.
func (c *Client) Dial(port uint16) (*Conn, error) {
	timer := c.watchdog(c.patience)
	stream, err := c.open(wire.Request{Op: wire.Dial, Port: port})
	if timer.Stop(); err != nil {
		return nil, err
	}
	// A server that is slow to accept is no fault of the agent's.
	_ = stream.SetReadDeadline(time.Now().Add(c.patience)) // it never fails
	var reply wire.Reply
	switch err = wire.Read(stream, &reply, wire.MaxReply); {
	case errors.Is(err, os.ErrDeadlineExceeded):
		err = fmt.Errorf("%w: it did not accept in time", ErrRefused)
	case err != nil:
		err = c.lost(err)
	case reply.Error != "":
		err = ErrRefused
	default:
		return &Conn{stream}, stream.SetReadDeadline(time.Time{})
	}
	_ = stream.Close() // the first error is the one that matters
	return nil, err
}
