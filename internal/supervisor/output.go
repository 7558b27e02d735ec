package supervisor

import (
	"errors"
	"io"
	"sync"

	"github.com/hotcell-sandbox/hotcell/internal/guest"
	"github.com/hotcell-sandbox/hotcell/internal/guest/mux"
	"github.com/hotcell-sandbox/hotcell/internal/hostfs"
	"github.com/hotcell-sandbox/hotcell/internal/stream"
)

// An output passes on a command's stdout and stderr, up to a limit on the two.
type output struct {
	// limit is negative for none.
	limit int64
	// overflowed is closed at the first byte past the limit, and done once both
	// streams have been passed on.
	overflowed, done chan struct{}

	mu sync.Mutex
	passed
}

// passed is what has gone through an output.
type passed struct {
	bytes int64
	over  bool
	// tail is the end of stderr, or of the one stream that includes it.
	tail []byte
	// err is the first failure to write, other than a reader that has left.
	err error
}

const tailSize = 2 << 10

func (b *Sandbox) passed(bytes int) {
	if b.results.Passed != nil {
		b.results.Passed(bytes)
	}
}

func (b *Sandbox) forward(process *guest.Process, stdio *Stdio, limit int64) *output {
	o := &output{limit: limit, overflowed: make(chan struct{}), done: make(chan struct{})}
	tallied := func(fd int, to io.Writer) io.Writer {
		return stream.WriterFunc(func(p []byte) (int, error) {
			defer b.passed(len(p))
			_, _ = b.sums[fd].Write(p) // it never fails
			return to.Write(p)
		})
	}
	var copies sync.WaitGroup
	copies.Go(func() { o.copy(tallied(1, stdio.Out), process.Stdout, stdio.Err == nil) })
	if stdio.Err != nil {
		copies.Go(func() { o.copy(tallied(2, stdio.Err), process.Stderr, true) })
	}
	go func() {
		copies.Wait()
		close(o.done)
	}()
	return o
}

func (o *output) copy(to io.Writer, from *mux.Stream, isStderr bool) {
	// Closing gives the command a broken pipe, as a reader that leaves would.
	defer from.Close()
	// A failure to read means that the agent is lost, which is reported elsewhere.
	_, _ = from.WriteTo(stream.WriterFunc(func(p []byte) (n int, err error) {
		if kept := o.admit(p, isStderr); len(kept) > 0 {
			_, err = to.Write(kept)
		}
		if err != nil && !hostfs.IsBrokenPipe(err) {
			o.mu.Lock()
			defer o.mu.Unlock()
			o.err = errors.Join(o.err, err)
		}
		return len(p), err
	}))
}

// admit returns the part of p that is within the limit.
func (o *output) admit(p []byte, isStderr bool) []byte {
	o.mu.Lock()
	defer o.mu.Unlock()
	if room := o.limit - o.bytes; o.limit >= 0 && int64(len(p)) > room {
		if p = p[:room]; !o.over {
			o.over = true
			close(o.overflowed)
		}
	}
	if o.bytes += int64(len(p)); isStderr {
		o.tail = append(o.tail, p[max(0, len(p)-tailSize):]...)
		o.tail = o.tail[max(0, len(o.tail)-tailSize):]
	}
	return p
}

// tally returns what has been passed on so far. A nil output has passed nothing.
func (o *output) tally() passed {
	if o == nil {
		return passed{}
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.passed
}
