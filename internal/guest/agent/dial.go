//go:build linux

package agent

import (
	"cmp"
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/internal/guest/mux"
	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
)

// dialPatience bounds the wait for a server whose backlog is full.
const dialPatience = 4 * time.Second

// dial joins a stream to a port of the sandbox's loopback.
func dial(stream *mux.Stream, port uint16) {
	conn, err := connect(unix.AF_INET, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: int(port)})
	if err != nil {
		conn, err = connect(unix.AF_INET6, &unix.SockaddrInet6{Addr: [16]byte{15: 1}, Port: int(port)})
	}
	if err != nil {
		_ = wire.Write(stream, wire.Reply{Error: err.Error()}) // the host may have gone
		return
	}
	defer conn.Close()
	if wire.Write(stream, wire.Reply{}) != nil {
		return
	}
	// A server that does not read must not keep the connection after the host has left.
	done := make(chan struct{})
	defer close(done)
	go func() {
		select {
		case <-stream.Closed():
			_ = conn.SetWriteDeadline(time.Now().Add(dialPatience)) // fails only on a closed file
		case <-done:
		}
	}()
	join(conn, stream, func() {})
}

func connect(family int, to unix.Sockaddr) (*os.File, error) {
	fd, err := unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	conn := os.NewFile(uintptr(fd), "connection")
	raw, err := conn.SyscallConn()
	if err = cmp.Or(err, conn.SetWriteDeadline(time.Now().Add(dialPatience)), unix.SetsockoptInt(fd, unix.SOL_TCP, unix.TCP_NODELAY, 1)); err == nil {
		// Each call after the first reports how the first is getting on.
		late := raw.Write(func(uintptr) bool {
			err = unix.Connect(fd, to)
			return !errors.Is(err, unix.EINPROGRESS) && !errors.Is(err, unix.EALREADY) && !errors.Is(err, unix.EINTR)
		})
		err = cmp.Or(late, err, conn.SetWriteDeadline(time.Time{}))
	}
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return conn, nil
}
