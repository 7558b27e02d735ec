package wasm

import (
	"io"
	"sync"
)

// pipeRoom is how much may wait in a pipe before its writer does. A writer that need
// not wait for the reader saves a switch of goroutines for each frame.
const pipeRoom = 256 << 10

// A channelEnd is one side of a connection in memory. Closing it ends both directions.
type channelEnd struct{ in, out *pipe }

func newChannel() (a, b channelEnd) {
	forth, back := new(pipe), new(pipe)
	forth.changed.L, back.changed.L = &forth.mu, &back.mu
	return channelEnd{back, forth}, channelEnd{forth, back}
}

func (c channelEnd) Read(p []byte) (int, error)  { return c.in.read(p) }
func (c channelEnd) Write(p []byte) (int, error) { return c.out.write(p) }

func (c channelEnd) Close() error {
	c.in.close()
	c.out.close()
	return nil
}

// A pipe holds no buffer while it is empty, as it is in thousands of idle sandboxes.
type pipe struct {
	mu      sync.Mutex
	changed sync.Cond
	// buffer is set while there is something after its first taken bytes.
	buffer *[]byte
	taken  int
	closed bool
}

var pipeBuffers = sync.Pool{New: func() any { return new([]byte) }}

func (p *pipe) write(data []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.buffer != nil && len(*p.buffer) >= pipeRoom && !p.closed {
		p.changed.Wait()
	}
	if p.closed {
		return 0, io.ErrClosedPipe
	} else if len(data) == 0 {
		return 0, nil
	}
	if p.buffer == nil {
		p.buffer = pipeBuffers.Get().(*[]byte)
	}
	*p.buffer = append(*p.buffer, data...)
	p.changed.Broadcast()
	return len(data), nil
}

// read gives what was written before a close, and then the end.
func (p *pipe) read(data []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.buffer == nil && !p.closed {
		p.changed.Wait()
	}
	if p.buffer == nil {
		return 0, io.EOF
	}
	n := copy(data, (*p.buffer)[p.taken:])
	if p.taken += n; p.taken == len(*p.buffer) {
		*p.buffer = (*p.buffer)[:0]
		pipeBuffers.Put(p.buffer)
		p.buffer, p.taken = nil, 0
		p.changed.Broadcast()
	}
	return n, nil
}

func (p *pipe) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	p.changed.Broadcast()
}
