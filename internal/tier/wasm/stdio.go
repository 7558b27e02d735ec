package wasm

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/guest/mux"
)

// An end is a process's descriptor 0, 1 or 2. It is the host's stream itself, with no
// pipe between, so that stream's window is all that is buffered.
type end struct {
	process *process
	// stream is set, under the process's lock, before attached is closed.
	stream   *mux.Stream
	attached chan struct{}
}

// attach reports whether the process has taken the stream, and will close it.
func (p *process) attach(stream *mux.Stream, fd int) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if fd < 0 || fd >= len(p.ends) || fd == 2 && p.command.Merge || p.ends[fd].stream != nil || p.ctx.Err() != nil {
		return false
	}
	p.ends[fd].stream = stream
	close(p.ends[fd].attached)
	return true
}

// await returns once the host has attached, which it does when it has had the reply to its start.
func (e *end) await() error {
	e.process.announce()
	select {
	case <-e.attached:
	case <-e.process.ctx.Done():
	}
	return context.Cause(e.process.ctx)
}

func (e *end) Read(p []byte) (int, error) {
	if err := e.await(); err != nil {
		return 0, err
	}
	return e.stream.Read(p)
}

// Ready implements [wasi.Poller].
func (e *end) Ready(timeout time.Duration) bool {
	if e.await() != nil {
		return true
	}
	_ = e.stream.SetReadDeadline(time.Now().Add(timeout)) // it never fails
	_, err := e.stream.Read(nil)
	_ = e.stream.SetReadDeadline(time.Time{})
	return !errors.Is(err, os.ErrDeadlineExceeded)
}

// Write kills a process whose reader has gone, as a pipe would.
func (e *end) Write(p []byte) (int, error) {
	if err := e.await(); err != nil {
		return 0, err
	}
	n, err := e.stream.Write(p)
	if err != nil {
		e.process.kill(sigPipe)
	}
	return n, err
}

// close leaves the host all that was written.
func (e *end) close() {
	e.process.mu.Lock()
	stream := e.stream
	e.process.mu.Unlock()
	if stream != nil {
		_ = stream.Close() // the host may have gone
	}
}
