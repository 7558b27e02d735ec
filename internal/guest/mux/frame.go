// Package mux carries many streams over the one byte stream that a tier yields.
//
// A frame is a kind (1 byte), a length (3 bytes) and a stream id (4 bytes), in
// network order, then that many bytes. Each stream has its own window, so a
// slow reader stalls nobody else, and a peer that overruns one ends the session.
//
// A session begins with a hello from the host, which the guest echoes. A later
// hello drops every stream and begins a new session on the same bytes: that is
// how a host takes over a guest that saw no end of stream, as after a restore.
// The earlier host must have stopped between two frames, as it does with [Session.Hush].
package mux

import (
	"encoding/binary"
	"errors"
	"fmt"
)

// Version is the newest protocol that this package speaks. A session uses the
// lower of the two sides' versions.
const Version = 1

// MaxFrame is the most data that one frame carries, and the best size to write.
const MaxFrame = 128 << 10

const (
	// window is how much a stream may be sent beyond what has been read of it.
	window = 1 << 20
	// guestWindow is that of a stream which the guest opens, as there are many.
	guestWindow = 256 << 10
	// maxStreams bounds the streams of a peer that are being handled.
	maxStreams = 2048
	// maxStale bounds what a host skips, of an earlier session, before the echo.
	maxStale = 16 << 20

	headerSize = 8
	nonceSize  = 16
	// A hello is a nonce and then a version of two bytes.
	helloSize = nonceSize + 2
)

type kind byte

const (
	kindHello  kind = iota + 1
	kindOpen        // a new stream
	kindData        // bytes of a stream
	kindCredit      // four bytes: how many more may be sent
	kindEnd         // the sender will write no more
	kindClose       // the sender will neither write nor read any more
	kindHush        // the guest echoes it, and writes nothing until the next frame comes
)

var (
	// ErrClosed means that a stream was closed, by either side.
	ErrClosed = errors.New("the stream is closed")
	// ErrReset means that the host began a new session.
	ErrReset = errors.New("the session was reset")
	// ErrProtocol means that the peer broke the protocol.
	ErrProtocol = errors.New("protocol violation")
)

func violation(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrProtocol, fmt.Sprintf(format, args...))
}

type header struct {
	kind   kind
	length int
	stream uint32
}

func appendFrame(b []byte, k kind, stream uint32, payload []byte) []byte {
	b = binary.BigEndian.AppendUint32(b, uint32(k)<<24|uint32(len(payload)))
	b = binary.BigEndian.AppendUint32(b, stream)
	return append(b, payload...)
}

func parseHeader(b []byte) (header, error) {
	h := header{kind(b[0]), int(binary.BigEndian.Uint32(b) & 0xffffff), binary.BigEndian.Uint32(b[4:])}
	var valid bool
	switch h.kind {
	case kindHello:
		valid = h.length == helloSize
	case kindData:
		valid = h.length > 0 && h.length <= MaxFrame
	case kindCredit:
		valid = h.length == 4
	case kindOpen, kindEnd, kindClose, kindHush:
		valid = h.length == 0
	}
	if !valid {
		return h, violation("a frame of kind %d and length %d", h.kind, h.length)
	}
	return h, nil
}
