package mux

// Hush returns once no byte is on its way in either direction, and keeps that so until goOn is
// called. Meanwhile the guest can be saved, and the bytes can be given another route. It is the host's.
func (s *Session) Hush() (goOn func(), err error) {
	l := s.link
	l.writing.Lock()
	if _, err = l.writer.Write(appendFrame(nil, kindHush, 0, nil)); err == nil {
		select {
		case <-s.quiet:
		case <-s.done:
			err = s.Err()
		}
	}
	if err != nil {
		l.writing.Unlock()
		return nil, err
	}
	return func() {
		defer l.writing.Unlock()
		// Any frame would do. If the link has failed, the session learns so by reading.
		_, _ = l.writer.Write(appendFrame(nil, kindEnd, 0, nil))
	}, nil
}

// Probe returns bytes that a guest answers, and that leave it waiting for a hello.
func Probe() []byte { return appendFrame(nil, kindHush, 0, nil) }

func (s *Session) hushed() error {
	if s.quiet != nil {
		select {
		case s.quiet <- struct{}{}:
			return nil
		default:
			return violation("an echo of no hush")
		}
	}
	l := s.link
	l.writing.Lock()
	defer l.writing.Unlock()
	_, err := l.writer.Write(appendFrame(nil, kindHush, 0, nil))
	if err == nil {
		_, err = l.reader.Peek(1)
	}
	return err
}
