package guest

import (
	"io"

	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
)

// Pack gives receive a bundle of what a workload that is stopped has written.
func (c *Client) Pack(areas *wire.Areas, receive func(io.Reader) error) error {
	return c.download(wire.Request{Op: wire.Pack, Areas: areas}, receive)
}

// Freeze stops or restarts the workload of a virtual machine. Its processes may first have to wait for a disk.
func (c *Client) Freeze(frozen bool) error {
	defer c.watchdog(6 * c.patience).Stop()
	_, err := c.exchange(wire.Request{Op: map[bool]wire.Op{true: wire.Freeze, false: wire.Thaw}[frozen]})
	return err
}

// Hush empties the channel, and holds every request back until goOn is called.
func (c *Client) Hush() (goOn func(), err error) {
	timer := c.watchdog(c.patience)
	speak, err := c.session.Hush()
	if timer.Stop(); err != nil {
		return nil, c.lost(err)
	}
	c.Excuse(true)
	return func() {
		c.Excuse(false)
		defer c.watchdog(c.patience).Stop()
		speak()
	}, nil
}

// LastID returns the highest that a process has had.
func (c *Client) LastID() int { return int(c.lastID.Load()) }

// Renew takes over an agent that was saved when lastID was [Client.LastID].
func (c *Client) Renew(lastID int, wake []byte) error {
	c.lastID.Store(int32(lastID))
	_, err := c.call(wire.Request{Op: wire.Renew, Wake: wake})
	return err
}

// Keep has a renewed agent end every process of the last host's but these.
func (c *Client) Keep(ids []int) error {
	_, err := c.call(wire.Request{Op: wire.Keep, Processes: ids})
	return err
}
