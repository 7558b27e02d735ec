//go:build linux

package agent

import (
	"errors"
	"io"
	"os"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
)

// This file is for an agent in a virtual machine, which may be cloned before it has a channel,
// and whose cgroups the host cannot see.

// machine is the agent's line to the first process, which is its stdin, and its channel.
type machine struct {
	asking sync.Mutex
	// frozen is set while the workload is, and so while a snapshot may break the connection.
	frozen atomic.Bool
	conn   atomic.Pointer[os.File]
}

// awaitChannel says that the agent has started. It is then sent the channel, and the
// workspace's upper layer if there is one.
func (a *agent) awaitChannel() (io.ReadWriter, error) {
	if _, err := unix.Write(0, []byte{0}); err != nil {
		return nil, err
	}
	more, err := a.receiveChannel()
	if len(more) > 0 {
		a.Changes = more[0]
	}
	return &a.machine, err
}

func (m *machine) receiveChannel() (more []int, _ error) {
	control := make([]byte, unix.CmsgSpace(2*4))
	size, err := 0, error(unix.EINTR)
	for errors.Is(err, unix.EINTR) {
		_, size, _, _, err = unix.Recvmsg(0, make([]byte, 1), control, unix.MSG_CMSG_CLOEXEC)
	}
	messages, _ := unix.ParseSocketControlMessage(control[:size]) // the kernel wrote it
	if len(messages) != 1 {
		return nil, errors.Join(errors.New("no channel came"), err)
	}
	fds, err := unix.ParseUnixRights(&messages[0])
	if err != nil {
		return nil, err
	}
	_ = m.conn.Swap(os.NewFile(uintptr(fds[0]), "channel")).Close() // the first has none before it
	return fds[1:], nil
}

// Read goes on with the host's next connection, if a snapshot has broken this one.
func (m *machine) Read(p []byte) (int, error) {
	for {
		n, err := m.conn.Load().Read(p)
		if err == nil || !m.frozen.Load() || m.askInit(wire.InitRequest{Channel: true}) != nil {
			return n, err
		}
	}
}

func (m *machine) Write(p []byte) (int, error) { return m.conn.Load().Write(p) }

func (m *machine) askInit(request wire.InitRequest) (err error) {
	m.asking.Lock()
	defer m.asking.Unlock()
	var reply wire.Reply
	if err := wire.Write(os.Stdin, request); err != nil {
		return err
	} else if err := wire.Read(os.Stdin, &reply, wire.MaxReply); err != nil {
		return err
	} else if reply.Error != "" {
		return errors.New(reply.Error)
	}
	if request.Channel {
		_, err = m.receiveChannel()
	} else {
		m.frozen.Store(*request.Freeze)
	}
	return err
}
