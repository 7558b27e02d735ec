//go:build linux

// Package link carries vsock connections over the one byte stream between the stand-in and the bridge in its guest.
package link

import (
	"bufio"
	"context"
	"encoding/binary"
	"io"
	"math/rand/v2"
	"sync"
)

// window is how many data frames of a connection may be unacknowledged. The receiver has room for them all,
// so a connection that nobody reads holds up neither its other direction nor the link.
const window = 16

// A Link is one end of the stream.
type Link struct {
	port    io.Reader
	out     chan []byte // lets a sender go on while the guest is paused
	streams sync.Map    // id to *stream
}

type stream struct {
	id      uint32
	in      chan frame
	credits chan struct{}
	ctx     context.Context
	end     func()
}

// New returns a link over port. Nothing is received until Serve runs.
func New(port io.ReadWriter) *Link {
	l := &Link{port: port, out: make(chan []byte, 4096)}
	go func() {
		for b := range l.out {
			_, _ = port.Write(b) // Serve reports a broken port.
		}
	}()
	return l
}

// Serve receives until the port fails. The guest's end passes connect, which reaches its listeners.
func (l *Link) Serve(connect func(port uint32) (io.ReadWriteCloser, error)) error {
	r := bufio.NewReader(l.port)
	for {
		f, err := readFrame(r)
		if err != nil {
			return err
		}
		known, _ := l.streams.Load(f.id)
		switch s, _ := known.(*stream); {
		case f.kind == reset && connect != nil:
			l.drop()
		case f.kind == dial && connect != nil:
			go l.answer(l.add(f.id), binary.LittleEndian.Uint32(f.payload), connect)
		case s == nil: // It has ended here.
		case f.kind == credit:
			s.credits <- struct{}{}
		default:
			s.in <- f
		}
	}
}

// Forward joins conn to a port of the guest, calling accepted first if something listens there.
// It closes conn and returns when the connection ends.
func (l *Link) Forward(conn io.ReadWriteCloser, port uint32, accepted func(hostPort uint32)) {
	defer conn.Close()
	// Random, since frames of the process that made a snapshot can still come out of the guest.
	s := l.add(1<<30 + rand.Uint32N(1<<30))
	defer s.end()
	l.send(dial, s.id, binary.LittleEndian.AppendUint32(nil, port))
	select {
	case f := <-s.in:
		if f.kind == accept {
			accepted(s.id)
			l.carry(s, conn)
		}
	case <-s.ctx.Done():
	}
}

// Reset ends every connection: here at once, and in the guest when it next runs.
func (l *Link) Reset() {
	l.drop()
	l.send(reset, 0, nil)
}

func (l *Link) drop() {
	for _, s := range l.streams.Range {
		s.(*stream).end()
	}
	l.out <- make([]byte, longest)
}

func (l *Link) send(k kind, id uint32, payload []byte) { l.out <- frame{k, id, payload}.encode() }

func (l *Link) add(id uint32) *stream {
	ctx, cancel := context.WithCancel(context.Background())
	s := &stream{id: id, in: make(chan frame, window+2), credits: make(chan struct{}, 2), ctx: ctx}
	s.end = func() { l.streams.Delete(id); cancel() }
	l.streams.Store(id, s)
	return s
}

func (l *Link) answer(s *stream, port uint32, connect func(uint32) (io.ReadWriteCloser, error)) {
	defer s.end()
	conn, err := connect(port)
	if err != nil {
		l.send(hangUp, s.id, nil)
		return
	}
	l.send(accept, s.id, nil)
	l.carry(s, conn)
}

// carry copies both ways. The end of either direction ends both, as Firecracker passes on no half-close.
func (l *Link) carry(s *stream, conn io.ReadWriteCloser) {
	context.AfterFunc(s.ctx, func() { _ = conn.Close() })
	go l.transmit(s, conn)
	for n := 1; ; n++ {
		select {
		case f := <-s.in:
			if f.kind == hangUp {
				return
			}
			_, _ = conn.Write(f.payload) // What a closed peer wrote last must still be read and sent.
			if n%(window/2) == 0 {
				l.send(credit, s.id, nil)
			}
		case <-s.ctx.Done():
			return
		}
	}
}

func (l *Link) transmit(s *stream, conn io.Reader) {
	defer s.end()
	buf := make([]byte, chunk)
	for room := window; ; room-- {
		if room == 0 {
			select {
			case <-s.credits:
				room = window / 2
			case <-s.ctx.Done():
				return
			}
		}
		n, err := conn.Read(buf)
		if err != nil {
			l.send(hangUp, s.id, nil)
			return
		}
		l.send(data, s.id, buf[:n])
	}
}
