package quickjs

import (
	"io"

	"github.com/hotcell-sandbox/hotcell/internal/tier/wasm/engine"
)

// hold counts bytes of the host's own memory as the sandbox's until giveBack, if they fit.
func (r *runner) hold(n int) bool {
	fits := r.process.Memory.Take(int64(n))
	if fits {
		r.held += int64(n)
	}
	return fits
}

func (r *runner) giveBack() {
	r.process.Memory.Give(r.held)
	r.held = 0
}

// sourceCost is what a byte of source is taken to cost the host, which reads, decodes and rewrites it.
const sourceCost = 16

// charged is a reader of source, which is held.
type charged struct {
	r    *runner
	from io.Reader
}

func (c charged) Read(p []byte) (int, error) {
	n, err := c.from.Read(p)
	if !c.r.hold(sourceCost * n) {
		return 0, engine.ErrOutOfMemory
	}
	return n, err
}
