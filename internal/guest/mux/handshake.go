package mux

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math/rand/v2"
)

// Dial begins a session as the host, and returns once the guest has answered.
// Closing conn is the way to give up, and to end the session.
func Dial(conn io.ReadWriter) (*Session, error) {
	// The nonce only tells this session's echo from stale bytes. It is no secret.
	nonce := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, rand.Uint64()), rand.Uint64()) //nolint:gosec // See above.
	hello := appendFrame(nil, kindHello, 0, binary.BigEndian.AppendUint16(nonce, Version))
	if _, err := conn.Write(hello); err != nil {
		return nil, err
	}
	l := &link{reader: bufio.NewReader(conn), writer: conn}
	version, err := l.awaitEcho(hello[:headerSize+nonceSize])
	if err != nil {
		return nil, err
	}
	s := newSession(l, firstOfHost, nil)
	s.Version, s.quiet = version, make(chan struct{}, 1)
	go func() { s.fail(s.receive()) }()
	return s, nil
}

// awaitEcho skips to the echo of a hello and returns the version in it.
func (l *link) awaitEcho(start []byte) (int, error) {
	for range maxStale {
		next, err := l.reader.Peek(headerSize + helloSize)
		if err != nil {
			return 0, err
		}
		if !bytes.HasPrefix(next, start) {
			_, _ = l.reader.Discard(1) // it is in the buffer
			continue
		}
		version := int(binary.BigEndian.Uint16(next[len(start):]))
		if version < 1 || version > Version {
			return 0, violation("the guest chose protocol version %d", version)
		}
		_, err = l.reader.Discard(len(next))
		return version, err
	}
	return 0, violation("no answer to the hello")
}

// Serve answers as the guest, session after session, until conn fails. It calls
// handle, in a new goroutine, for each stream that the host opens.
func Serve(conn io.ReadWriter, handle func(*Stream)) error {
	l := &link{reader: bufio.NewReader(conn), writer: conn}
	// Until the first hello there is a session that accepts no stream.
	for s := newSession(l, firstOfGuest, nil); ; {
		err := s.receive()
		if s.fail(err); !errors.Is(err, ErrReset) {
			return err
		}
		hello := make([]byte, helloSize)
		if _, err := io.ReadFull(l.reader, hello); err != nil {
			return err
		}
		s = newSession(l, firstOfGuest, handle)
		s.Version = min(Version, int(binary.BigEndian.Uint16(hello[nonceSize:])))
		binary.BigEndian.PutUint16(hello[nonceSize:], uint16(s.Version))
		if err := s.send(kindHello, 0, hello); err != nil {
			return err
		}
	}
}
