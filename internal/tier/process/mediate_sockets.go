//go:build linux

package process

import (
	"encoding/binary"
	"net/netip"
	"os"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/internal/broker/endpoint"
	"github.com/hotcell-sandbox/hotcell/internal/linux/seccomp"
)

// mostSockets bounds the descriptors that a sandbox can make hotcell hold.
const mostSockets = 64

// socket gives the caller, for a TCP socket, one end of a pair whose other end is the broker's.
// So a plain HTTP client works, and the workload still has no socket that could lead elsewhere.
func (m *mediator) socket(call *seccomp.Call) {
	if m.sockets.Load() >= mostSockets {
		m.listener.Answer(call, unix.EMFILE)
		return
	}
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		m.listener.Answer(call, err)
		return
	}
	defer unix.Close(pair[0])
	flags := int(uint32(call.Args[1]))
	_ = unix.SetNonblock(pair[0], flags&unix.SOCK_NONBLOCK != 0) // it has just been made
	m.listener.Give(call, pair[0], flags&unix.SOCK_CLOEXEC)
	m.sockets.Add(1)
	go func() {
		defer m.sockets.Add(-1)
		m.broker.Serve(os.NewFile(uintptr(pair[1]), "broker"))
	}()
}

// connect does nothing, so nothing rests on the address. It only keeps a client that wants another
// from talking to the broker.
func (m *mediator) connect(call *seccomp.Call) {
	raw, _ := m.read(call, call.Args[1], unix.SizeofSockaddrInet4) // that of a non-dumpable process cannot be
	if len(raw) >= 8 && (binary.NativeEndian.Uint16(raw) != unix.AF_INET ||
		netip.AddrPortFrom(netip.AddrFrom4([4]byte(raw[4:8])), binary.BigEndian.Uint16(raw[2:])) != endpoint.Address()) {
		m.listener.Answer(call, unix.EPERM)
		return
	}
	m.listener.Answer(call, nil)
}
