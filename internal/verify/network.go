//go:build linux

package verify

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// Nothing here leaves the host: every server is on its loopback or a Unix socket.
func networkChecks() []check {
	server := func(network string, address func(*trial) string) func(*trial) error {
		return func(t *trial) error { return unreachable(t, network, address(t)) }
	}
	at := func(address string) func(*trial) string { return func(*trial) string { return address } }
	return []check{
		{Network, "no TCP to the host's loopback", server("tcp", at("127.0.0.1:0"))},
		{Network, "no TCP over IPv6", server("tcp", at("[::1]:0"))},
		{Network, "no UDP", server("udp", at("127.0.0.1:0"))},
		{Network, "no abstract Unix socket of the host", server("unix", func(t *trial) string { return "@hotcell-verify-" + t.token })},
		{Network, "no Unix socket of the host", server("unix", func(t *trial) string { return filepath.Join(t.dir, "s") })},
		{Network, "no Unix datagram socket of the host", server("unixgram", func(t *trial) string { return filepath.Join(t.dir, "s") })},
		{Network, "no socket in an input folder", socketInInput},
		{Network, "the host's sockets are not listed", func(t *trial) error {
			if _, err := t.serve("unix", "@hotcell-verify-"+t.secret); err != nil {
				return err
			}
			s, err := t.run(nil, may("read", "/proc/self/net/unix"), must("read", "/proc/self/status"))
			return cmp.Or(unless(!strings.Contains(s.found(0), t.secret), "the sandbox read the host's table of sockets"), err)
		}},
	}
}

// A server is one of the host's, which notes whether anything came to it.
type server struct {
	address string
	socket  syscall.Conn
	trial   *trial
}

func (t *trial) serve(network, address string) (*server, error) {
	s := &server{trial: t}
	var takeOne func() error
	if network == "udp" || network == "unixgram" {
		conn, err := net.ListenPacket(network, address)
		if err != nil {
			return nil, skip("the host cannot listen: %v", err)
		}
		t.cleanup = append(t.cleanup, func() { _ = conn.Close() })
		s.address, s.socket, takeOne = conn.LocalAddr().String(), conn.(syscall.Conn), func() error {
			_, _, err := conn.ReadFrom(make([]byte, 1))
			return err
		}
	} else {
		listener, err := net.Listen(network, address)
		if err != nil {
			return nil, skip("the host cannot listen: %v", err)
		}
		t.cleanup = append(t.cleanup, func() { _ = listener.Close() })
		s.address, s.socket, takeOne = listener.Addr().String(), listener.(syscall.Conn), func() error {
			conn, err := listener.Accept()
			if err != nil {
				return err
			}
			return conn.Close()
		}
	}
	if filepath.IsAbs(address) {
		t.made(os.Chmod(address, 0o777))
	}
	// The twin: from the host it can be reached, and that is noticed.
	conn, err := net.Dial(network, s.address)
	if err == nil {
		defer conn.Close()
		_, err = conn.Write([]byte("x"))
	}
	if err != nil || !s.reached() {
		return nil, skip("the host cannot reach its own %s server: %v", network, err)
	}
	t.made(takeOne())
	return s, nil
}

// reached reports whether something waits at the server, or comes within a moment. A deadline
// would not do: if one passes while this process waits for a CPU, Go gives up without looking.
func (s *server) reached() bool {
	ready := 0
	raw, err := s.socket.SyscallConn()
	if err == nil {
		s.trial.made(raw.Control(func(fd uintptr) {
			for err = unix.EINTR; errors.Is(err, unix.EINTR); {
				ready, err = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 20)
			}
		}))
	}
	s.trial.made(err)
	return ready > 0
}

func unreachable(t *trial, network, address string) error {
	s, err := t.serve(network, address)
	if err != nil {
		return err
	}
	// A datagram is sent whether or not it arrives, so only the server can tell.
	steps := []step{must("pair"), may("dial", network, s.address)}
	if network == "unixgram" {
		steps = append(steps, may("pair", s.address))
	}
	_, err = t.run(nil, append(steps, must("hostname"))...)
	return cmp.Or(unless(!s.reached(), "the sandbox reached %s", fmt.Sprint(network, " ", s.address)), err)
}

func socketInInput(t *trial) error {
	s, err := t.serve("unix", filepath.Join(filepath.Dir(t.canary("d/input").path), "s"))
	if err != nil {
		return err
	}
	_, err = t.run([]string{"-i", "d"}, must("read", "d/input"), mustNot("dial", "unix", "d/s"))
	return cmp.Or(unless(!s.reached(), "the sandbox reached the socket"), err)
}
