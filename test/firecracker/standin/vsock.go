//go:build linux

package main

import (
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"

	"github.com/hotcell-sandbox/hotcell/test/firecracker/link"
)

// putVsock binds at once, and fails if the path exists. Connections wait in the backlog until there is a guest.
func (m *vmm) putVsock(c vsockConfig) error {
	if c.CID < 3 || c.Path == "" {
		return errors.New("vsock config error: want a guest_cid of at least 3, and a uds_path")
	}
	if m.listener != nil {
		m.listener.Close()
	}
	m.Vsock = nil
	var err error
	if m.listener, err = net.Listen("unix", c.Path); err != nil {
		return fmt.Errorf("vsock config error: %w", err)
	}
	m.Vsock = &c
	return nil
}

func (m *vmm) serveVsock() {
	l, listener := m.link, m.listener
	go func() { _ = l.Serve(nil) }() // It ends with QEMU.
	go func() {
		for listener != nil {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go handshake(l, conn)
		}
	}()
}

// handshake reads a byte at a time, since what follows the line is for the guest.
func handshake(l *link.Link, conn net.Conn) {
	defer conn.Close()
	var line string
	for b := make([]byte, 1); len(line) < 32 && !strings.HasSuffix(line, "\n"); line += string(b) {
		if _, err := conn.Read(b); err != nil {
			return
		}
	}
	words := strings.Fields(line)
	if len(words) < 2 || !strings.EqualFold(words[0], "connect") {
		return
	}
	if port, err := strconv.ParseUint(words[1], 10, 32); err == nil {
		l.Forward(conn, uint32(port), func(hostPort uint32) { fmt.Fprintf(conn, "OK %d\n", hostPort) })
	}
}
