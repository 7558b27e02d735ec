package mux

import (
	"errors"
	"os"
	"testing"
	"time"
)

func TestAHushHoldsBothSidesBack(t *testing.T) {
	s, open := connect(t)
	near, far := open()
	goOn, err := s.Hush()
	check(t, err)
	said := make(chan error)
	for _, st := range []*Stream{near, far} {
		go func() {
			_, err := st.Write([]byte("held"))
			said <- errors.Join(err, st.CloseWrite())
		}()
	}
	for _, st := range []*Stream{near, far} {
		check(t, st.SetReadDeadline(time.Now().Add(20*time.Millisecond)))
		if n, err := st.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("read %d, %v", n, err)
		}
		check(t, st.SetReadDeadline(time.Time{}))
	}
	goOn()
	check(t, errors.Join(<-said, <-said))
	wantAll(t, near, "held", nil)
	wantAll(t, far, "held", nil)
}
