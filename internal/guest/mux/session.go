package mux

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"sync"
)

// A link is the byte stream, which outlives the sessions on it.
type link struct {
	reader *bufio.Reader

	writing sync.Mutex
	writer  io.Writer
	frame   []byte
}

// A Session is a set of streams.
type Session struct {
	// Version is the protocol that the two sides agreed on.
	Version int

	link *link
	done chan struct{}
	// quiet is the host's, and gets the echo of a hush.
	quiet chan struct{}

	mu      sync.Mutex
	streams map[uint32]*Stream
	nextID  uint32
	err     error
	// handle takes the streams that the peer opens. If nil, it may open none.
	handle   func(*Stream)
	handling int
}

// The host's stream ids are odd, and the guest's even.
const firstOfHost, firstOfGuest = 1, 2

func newSession(l *link, firstID uint32, handle func(*Stream)) *Session {
	return &Session{link: l, done: make(chan struct{}), handle: handle, streams: map[uint32]*Stream{}, nextID: firstID}
}

// Accept lets the peer open streams, and calls handle for each in a new goroutine.
func (s *Session) Accept(handle func(*Stream)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.handle = handle
}

// Handling returns how many of the peer's streams are being handled.
func (s *Session) Handling() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.handling
}

// Open opens a stream to the peer.
func (s *Session) Open() (*Stream, error) { return s.OpenWith(nil) }

// OpenWith is Open and then a write, which wakes the peer once and not twice.
func (s *Session) OpenWith(first []byte) (*Stream, error) {
	s.mu.Lock()
	st := newStream(s, s.nextID)
	s.nextID += 2
	s.streams[st.id] = st
	together := min(len(first), MaxFrame)
	st.credit -= int64(together)
	s.mu.Unlock()
	err := s.write(func(frames []byte) []byte {
		if frames = appendFrame(frames, kindOpen, st.id, nil); together > 0 {
			frames = appendFrame(frames, kindData, st.id, first[:together])
		}
		return frames
	})
	if err == nil {
		_, err = st.Write(first[together:])
	}
	if err != nil {
		s.forget(st.id)
		return nil, err
	}
	return st, nil
}

// accept takes a stream that the peer has opened. It counts until its handler has
// returned, so closing streams gains the peer nothing.
func (s *Session) accept(id uint32) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.handle == nil || s.streams[id] != nil || id%2 == s.nextID%2 || max(s.handling, len(s.streams)) >= maxStreams {
		return violation("stream %d may not be opened", id)
	}
	st, handle := newStream(s, id), s.handle
	s.streams[id] = st
	s.handling++
	go func() {
		handle(st)
		s.mu.Lock()
		defer s.mu.Unlock()
		s.handling--
	}()
	return nil
}

// Done is closed once the session has ended.
func (s *Session) Done() <-chan struct{} { return s.done }

// Err returns why the session ended, or nil while it lasts.
func (s *Session) Err() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.err
}

func (s *Session) send(k kind, stream uint32, payload []byte) error {
	return s.write(func(frames []byte) []byte { return appendFrame(frames, k, stream, payload) })
}

func (s *Session) write(appendFrames func([]byte) []byte) error {
	l := s.link
	l.writing.Lock()
	defer l.writing.Unlock()
	// Checked under the lock, so that no old frame follows a new session's hello.
	if err := s.Err(); err != nil {
		return err
	}
	l.frame = appendFrames(l.frame[:0])
	_, err := l.writer.Write(l.frame)
	return err
}

// fail ends the session and every stream.
func (s *Session) fail(err error) {
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF // a stream's reader must not take it for a clean end
	}
	s.mu.Lock()
	if s.err == nil {
		close(s.done)
	}
	streams := s.streams
	s.streams, s.err = map[uint32]*Stream{}, err
	s.mu.Unlock()
	for _, st := range streams {
		st.finish(err, err)
	}
}

func (s *Session) forget(id uint32) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.streams, id)
}

// receive reads frames until the link fails or a hello comes, whose payload it
// leaves unread. It never waits for a stream's reader, and on the host it never writes.
func (s *Session) receive() error {
	var raw [headerSize]byte
	for {
		if _, err := io.ReadFull(s.link.reader, raw[:]); err != nil {
			return err
		}
		h, err := parseHeader(raw[:])
		if err == nil {
			err = s.dispatch(h)
		}
		if err != nil {
			return err
		}
	}
}

func (s *Session) dispatch(h header) error {
	switch h.kind {
	case kindHello:
		return ErrReset
	case kindHush:
		return s.hushed()
	default:
	}
	s.mu.Lock()
	st := s.streams[h.stream]
	s.mu.Unlock()

	switch {
	case h.kind == kindOpen:
		return s.accept(h.stream)
	case st == nil:
		// It crossed our close on the way.
		_, err := s.link.reader.Discard(h.length)
		return err
	case h.kind == kindData:
		return st.receive(s.link.reader, h.length)
	case h.kind == kindCredit:
		var credit [4]byte
		if _, err := io.ReadFull(s.link.reader, credit[:]); err != nil {
			return err
		}
		st.addCredit(binary.BigEndian.Uint32(credit[:]))
	case h.kind == kindEnd:
		st.whole.Store(true)
		st.finish(io.EOF, nil)
	case h.kind == kindClose:
		s.forget(st.id)
		st.finish(io.EOF, ErrClosed)
	}
	return nil
}
