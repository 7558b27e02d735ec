//go:build linux

package link

import (
	"bufio"
	"encoding/binary"
	"io"
	"math"
)

// A frame is a kind, a connection's id, a 16-bit length, the payload and the seal.
//
// A snapshot can cut the stream in mid-frame. Zeros between frames are skipped, so a run of them as long as the
// longest frame ends whatever was cut, and the missing seal has the reader drop it.
const (
	headerSize = 1 + 4 + 2
	seal       = "\xfe\x5e\xa1\xed"
	longest    = headerSize + math.MaxUint16 + len(seal)
	chunk      = 32<<10 - headerSize - len(seal) // a virtio port takes 32 KiB in one write
)

type kind byte

const (
	padding kind = iota
	dial         // to the guest: the payload is the port
	accept
	data
	credit // the sender has room for half a window more
	hangUp
	reset // to the guest: every connection is gone
)

type frame struct {
	kind    kind
	id      uint32
	payload []byte
}

func (f frame) encode() []byte {
	b := append(make([]byte, 0, headerSize+len(f.payload)+len(seal)), byte(f.kind))
	b = binary.LittleEndian.AppendUint32(b, f.id)
	b = binary.LittleEndian.AppendUint16(b, uint16(len(f.payload)))
	return append(append(b, f.payload...), seal...)
}

// readFrame returns the next whole frame.
func readFrame(r *bufio.Reader) (frame, error) {
	var header [headerSize - 1]byte
	for {
		first, err := r.ReadByte()
		if err != nil {
			return frame{}, err
		}
		if kind(first) == padding {
			continue
		}
		if _, err := io.ReadFull(r, header[:]); err != nil {
			return frame{}, err
		}
		size := int(binary.LittleEndian.Uint16(header[4:]))
		body := make([]byte, size+len(seal))
		if _, err := io.ReadFull(r, body); err != nil {
			return frame{}, err
		}
		if string(body[size:]) == seal {
			return frame{kind(first), binary.LittleEndian.Uint32(header[:]), body[:size]}, nil
		}
	}
}
