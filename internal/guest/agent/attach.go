//go:build linux

package agent

import (
	"errors"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/internal/guest/mux"
	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
	"github.com/hotcell-sandbox/hotcell/internal/linux/pipe"
)

// attach joins a stream to one of the process's descriptors until either ends.
// If the session is reset, the descriptor stays open for the next one.
func (p *process) attach(stream *mux.Stream, fd int) {
	if fd < 0 || fd >= len(p.ends) || p.ends[fd].file == nil {
		return
	}
	end := &p.ends[fd]
	end.attached.Lock()
	defer end.attached.Unlock()

	if fd == 0 {
		stop := p.interrupt(stream, end.file.SetWriteDeadline)
		p.feed(stream, end.file)
		stop()
	} else {
		stop := p.interrupt(stream, end.file.SetReadDeadline)
		open := p.forward(stream, end.file)
		if stop(); open && p.linger(end) {
			return
		}
	}
	// The process now finds the end of its input, or a broken pipe. A terminal is
	// not hung up while it lives, since that would kill it.
	if !errors.Is(stream.Err(), mux.ErrReset) && (!p.terminal || fd == 1 && (p.hasExited() || stream.Err() != nil)) {
		_ = end.file.Close()
	}
}

// mostLingering bounds the pipes that are kept open for children in the background.
const mostLingering = 1024

// linger drops what comes through a pipe until its last writer has gone. It reports
// whether it has taken the pipe over.
func (p *process) linger(end *end) bool {
	if p.lingering == nil || p.terminal || p.lingering.Load() >= mostLingering {
		return false
	}
	p.lingering.Add(1)
	end.lingers = true
	go func() {
		defer p.lingering.Add(-1)
		defer end.file.Close()
		_, _ = io.Copy(io.Discard, end.file) // an error is the end too
	}()
	return true
}

// interrupt makes a blocked copy return once the process or the stream has
// ended, until stop is called.
func (p *process) interrupt(stream *mux.Stream, setDeadline func(time.Time) error) (stop func()) {
	stopped := make(chan struct{})
	go func() {
		select {
		case <-p.exited:
		case <-stream.Closed():
		case stopped <- struct{}{}:
			return
		}
		_ = setDeadline(time.Unix(1, 0)) // fails only on a closed file
		stopped <- struct{}{}
	}()
	return func() {
		<-stopped
		_ = setDeadline(time.Time{})
	}
}

func (p *process) hasExited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// feed copies the stream to the process's stdin.
func (p *process) feed(stream *mux.Stream, stdin *os.File) {
	w := &tail{Writer: &pipe.Widening{File: stdin}, last: '\n'}
	if _, err := stream.WriteTo(w); err != nil || !p.terminal {
		return
	}
	// A terminal has no end of input, only a key for it. In mid-line, the first
	// press just hands over the line.
	keys := "\x04"
	if w.last != '\n' {
		keys += keys
	}
	_, _ = stdin.WriteString(keys)
}

// A tail remembers the last byte written through it.
type tail struct {
	io.Writer
	last byte
}

func (t *tail) Write(p []byte) (int, error) {
	t.last = p[len(p)-1] // a stream never writes nothing
	return t.Writer.Write(p)
}

// forward copies the process's output to the stream. Once the process has
// exited, it sends what is waiting and no more, so that a child left in the
// background holds up nobody. It reports whether such a child may write more.
func (p *process) forward(stream *mux.Stream, output *os.File) (open bool) {
	pooled := outputBuffers.Get().(*[mux.MaxFrame]byte)
	defer outputBuffers.Put(pooled)
	buffer, from := pooled[:], &pipe.Widening{File: output}
	n, err := from.Read(buffer)
	for ; err == nil; n, err = from.Read(buffer) {
		if _, err := stream.Write(buffer[:n]); err != nil {
			return false
		}
	}
	if !errors.Is(err, os.ErrDeadlineExceeded) || stream.Err() != nil {
		return false
	}
	_ = control(output, func(fd int) error {
		for left := wire.MaxDrain; left > 0; left -= n {
			if n, err = unix.Read(fd, buffer[:min(left, len(buffer))]); n <= 0 {
				return err
			}
			if _, err := stream.Write(buffer[:n]); err != nil {
				return err
			}
		}
		return nil
	})
	return n != 0
}

var outputBuffers = sync.Pool{New: func() any { return new([mux.MaxFrame]byte) }}
