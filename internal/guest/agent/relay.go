//go:build linux

package agent

import (
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/internal/guest/mux"
	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
)

// maxConnections only bounds the agent. It is the host that refuses, at fewer.
const maxConnections = 384

// relayOutbound passes the workload's lookups and connections to the host, which
// makes every decision about them.
func (a *agent) relayOutbound() {
	if a.Resolver != 0 {
		go (&resolver{agent: a, socket: os.NewFile(uintptr(a.Resolver), "resolver")}).serve()
	}
	slots := make(chan struct{}, maxConnections)
	for _, listener := range a.Captured {
		go a.relayConnections(os.NewFile(uintptr(listener), "listener"), slots)
	}
}

// when calls try each time that a socket may be read, until it no longer says EAGAIN.
func when(socket *os.File, try func(fd int) error) error {
	conn, err := socket.SyscallConn()
	if err != nil {
		return err
	}
	closed := conn.Read(func(fd uintptr) bool {
		err = try(int(fd))
		return !errors.Is(err, unix.EAGAIN)
	})
	return errors.Join(closed, err)
}

func (a *agent) open(request wire.Outbound) (*mux.Stream, error) {
	encoded, err := wire.Encode(request)
	if err != nil {
		return nil, err
	}
	// The workload exists only by a request, so there has been a session.
	return a.session.Load().OpenWith(encoded)
}

func (a *agent) relayConnections(listener *os.File, slots chan struct{}) {
	for {
		var conn int
		var from unix.Sockaddr
		accept := func(fd int) (err error) {
			a.sending.Add(1) // first, so that a connection is never between the two counts
			if conn, from, err = unix.Accept4(fd, unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC); err != nil {
				a.sending.Add(-1)
			}
			return err
		}
		if when(listener, accept) != nil {
			time.Sleep(10 * time.Millisecond) // out of descriptors or memory, for now
			continue
		}
		slots <- struct{}{}
		go func() {
			defer func() { <-slots }()
			_, ipv6 := from.(*unix.SockaddrInet6)
			a.relay(conn, ipv6)
		}()
	}
}

// flush waits until no connection has more to send, or the host gives up.
func (a *agent) flush(request *mux.Stream) {
	var listeners []unix.PollFd
	for _, fd := range a.Captured {
		listeners = append(listeners, unix.PollFd{Fd: int32(fd), Events: unix.POLLIN})
	}
	for request.Err() == nil {
		if waiting, _ := unix.Poll(listeners, 0); waiting == 0 && a.sending.Load() == 0 {
			return
		}
		time.Sleep(time.Millisecond)
	}
}

var relayBuffers = sync.Pool{New: func() any { return new([32 << 10]byte) }}

// relay joins a connection to a stream. A failure either way ends both.
func (a *agent) relay(fd int, ipv6 bool) {
	allSent := sync.OnceFunc(func() { a.sending.Add(-1) })
	defer allSent()
	to, err := a.destination(fd, ipv6)
	conn := os.NewFile(uintptr(fd), "connection")
	defer conn.Close()
	if err != nil {
		return
	}
	stream, err := a.open(wire.Outbound{To: to})
	if err != nil {
		return
	}
	defer stream.Close()
	join(conn, stream, allSent)
}

// join copies both ways, and calls allSent once the connection has no more to send.
func join(conn *os.File, stream *mux.Stream, allSent func()) {
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		defer allSent()
		buffer := relayBuffers.Get().(*[32 << 10]byte)
		defer relayBuffers.Put(buffer)
		if _, err := io.CopyBuffer(stream, struct{ io.Reader }{conn}, buffer[:]); err == nil {
			_ = stream.CloseWrite()
		} else if stream.Err() == nil {
			_ = stream.Close()
		}
	}()
	if _, err := stream.WriteTo(conn); err != nil || !stream.Whole() {
		// A reset, so that the workload does not take a part for the whole.
		_ = control(conn, func(fd int) error {
			return unix.SetsockoptLinger(fd, unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1})
		})
		return
	}
	_ = control(conn, func(fd int) error { return unix.Shutdown(fd, unix.SHUT_WR) })
	select {
	case <-sent:
	case <-stream.Closed():
	}
}

func (a *agent) destination(fd int, ipv6 bool) (string, error) {
	if a.remote != nil {
		return fromLoopback(fd)
	}
	return originalDestination(fd, ipv6)
}

// originalDestination returns where a connection was going before its redirect. It
// does without net/netip, which is among the last packages to be initialized.
func originalDestination(fd int, ipv6 bool) (string, error) {
	level := unix.SOL_IP
	if ipv6 {
		level = unix.SOL_IPV6
	}
	raw, size := new([unix.SizeofSockaddrInet6]byte), uint32(unix.SizeofSockaddrInet6)
	if _, _, errno := unix.RawSyscall6(unix.SYS_GETSOCKOPT, uintptr(fd), uintptr(level), unix.SO_ORIGINAL_DST, uintptr(unsafe.Pointer(raw)), uintptr(unsafe.Pointer(&size)), 0); errno != 0 {
		return "", errno
	}
	port := int(raw[2])<<8 | int(raw[3])
	if !ipv6 {
		return fmt.Sprintf("%d.%d.%d.%d:%d", raw[4], raw[5], raw[6], raw[7], port), nil
	}
	return fmt.Sprintf("[%x:%x:%x:%x:%x:%x:%x:%x]:%d", raw[8:10], raw[10:12], raw[12:14], raw[14:16], raw[16:18], raw[18:20], raw[20:22], raw[22:24], port), nil
}
