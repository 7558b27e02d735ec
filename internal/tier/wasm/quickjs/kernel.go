package quickjs

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/hotcell-sandbox/hotcell/internal/interpreter/kernels"
	"github.com/hotcell-sandbox/hotcell/internal/tier/wasm/quickjs/rewrite"
)

// maxRequest leaves room for the largest cell, with each of its bytes escaped.
const maxRequest = 16 << 20

// serve answers the requests on stdin, until their end.
func (r *runner) serve() error {
	interrupts := r.process.Interrupts()
	requests := bufio.NewReaderSize(charged{r, r.process.Stdin}, 512)
	for {
		request, err := readRequest(requests)
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
		case r.frames == nil:
			err = r.greet(request)
		default:
			err = r.runCell(request, interrupts)
		}
		if err != nil {
			return err
		}
	}
}

func (r *runner) runCell(cell kernels.Request, interrupts <-chan struct{}) error {
	select {
	case <-interrupts: // it came between cells
	default:
	}
	r.interrupts, r.interrupted = nil, false
	script := r.rewritten(cell.Code, rewrite.Cell)
	r.interrupts = interrupts
	r.run(script, fmt.Sprint("cell-", cell.Count), cell.Env)
	done := []byte(`{"type":"done"}`)
	return errors.Join(r.frames.send(r.process.Stderr, done), r.frames.send(r.process.Stdout, done))
}

func readRequest(from *bufio.Reader) (request kernels.Request, _ error) {
	var line []byte
	for more := true; more; {
		part, err := from.ReadSlice('\n')
		if more = errors.Is(err, bufio.ErrBufferFull); err != nil && !more {
			return request, err
		} else if line = append(line, part...); len(line) > maxRequest {
			return request, fmt.Errorf("a request may have %d MiB", maxRequest>>20)
		}
	}
	if err := json.Unmarshal(line, &request); err != nil {
		return request, fmt.Errorf("a request is malformed: %.200v", err) //nolint:errorlint // It quotes the input.
	}
	return request, nil
}

func (r *runner) greet(greeting kernels.Request) error {
	if len(greeting.Mark) != markSize {
		return errors.New("the first request is not a greeting")
	}
	r.frames = &framer{mark: greeting.Mark}
	dir := cmp.Or(greeting.Dir, r.process.Dir)
	if err := r.checkFolder(dir); err != nil {
		return fmt.Errorf("cannot enter %.200s: %w", dir, err)
	} else if err := r.boot(options{Environ: greeting.Environ, Dir: dir, Argv: []string{Command}}); err != nil {
		return err
	}
	r.giveBack()
	return r.frames.send(r.process.Stdout, []byte(`{"type":"ready"}`))
}

// A framer writes messages as package kernels describes.
type framer struct{ mark string }

const markSize, maxFrame = 32, 4096

func (f *framer) send(to io.Writer, message []byte) error {
	const room = maxFrame - len("\x1e+\n") - markSize
	var frame []byte
	for kind := ""; len(message) > 0; {
		if len(message) > room {
			kind = "+"
		} else if kind != "" {
			kind = "="
		}
		size := min(room, len(message))
		frame, message = fmt.Appendf(frame[:0], "\x1e%s%s%s\n", f.mark, kind, message[:size]), message[size:]
		if _, err := to.Write(frame); err != nil {
			return err
		}
	}
	return nil
}
