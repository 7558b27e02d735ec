package stream

import (
	"io"
	"sync"
)

// Buffers is a pool of them, all of one size. It is also what an httputil.ReverseProxy asks for.
type Buffers struct {
	Size int
	free sync.Pool
}

// Get returns a buffer, which may hold what its last user left.
func (b *Buffers) Get() []byte {
	if buffer, ok := b.free.Get().(*[]byte); ok {
		return *buffer
	}
	return make([]byte, b.Size)
}

// Put gives back what Get returned.
func (b *Buffers) Put(buffer []byte) { b.free.Put(&buffer) }

// Copy is [io.Copy] through one of the buffers, even if either side has a way of its own.
func (b *Buffers) Copy(to io.Writer, from io.Reader) (int64, error) {
	buffer := b.Get()
	defer b.Put(buffer)
	return io.CopyBuffer(struct{ io.Writer }{to}, struct{ io.Reader }{from}, buffer)
}
