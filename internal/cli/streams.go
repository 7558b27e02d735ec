package cli

import (
	"cmp"
	"errors"
	"io"
	"os"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/term"

	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
	"github.com/hotcell-sandbox/hotcell/internal/linux/pipe"
	"github.com/hotcell-sandbox/hotcell/internal/supervisor"
)

// streams is hotcell's own stdio, which it shares with a command.
type streams struct {
	// merged is set if stdout and stderr are one file, as after 2>&1.
	merged bool
	stderr lineWriter
}

func newStreams() *streams {
	out, _ := os.Stdout.Stat()
	err, _ := os.Stderr.Stat()
	if os.SameFile(out, err) {
		return &streams{merged: true, stderr: lineWriter{file: os.Stdout}}
	}
	return &streams{stderr: lineWriter{file: os.Stderr}}
}

// say prints messages, each at the start of a line.
func (s *streams) say(messages []string) {
	for _, message := range messages {
		if s.stderr.midLine.Load() {
			_, _ = s.stderr.Write([]byte("\n"))
		}
		say(&s.stderr, message)
	}
}

// attach returns the streams for a command. With a terminal, keys reach the
// command unread until restore is called.
func (s *streams) attach(terminal bool) (stdio supervisor.Stdio, restore func()) {
	stdio, restore = supervisor.Stdio{In: patientReader{&pipe.Widening{File: os.Stdin}}, Out: &pipe.Widening{File: os.Stdout}, Err: &s.stderr}, func() {}
	if s.merged {
		stdio.Out, stdio.Err = &s.stderr, nil
	}
	if !terminal {
		return stdio, restore
	}
	stdio.Err, stdio.Term = nil, cmp.Or(os.Getenv("TERM"), "xterm")
	changed, resized := make(chan os.Signal, 1), make(chan wire.Size)
	notifyOfResize(changed)
	go func() {
		for range changed {
			resized <- terminalSize()
		}
	}()
	stdio.Size, stdio.Resized = terminalSize(), resized
	// This fails if stdin is not a terminal, and then there is nothing to restore.
	if state, err := term.MakeRaw(stdinFD()); err == nil {
		restore = func() { _ = term.Restore(stdinFD(), state) }
	}
	return stdio, restore
}

func terminalSize() wire.Size {
	for fd := range 3 {
		if cols, rows, err := term.GetSize(fd); err == nil && cols > 0 {
			return wire.Size{Rows: uint16(rows), Cols: uint16(cols)}
		}
	}
	return wire.Size{Rows: 24, Cols: 80}
}

func stdinFD() int { return int(syscall.Stdin) } //nolint:unconvert // On Windows it is a handle.

// A lineWriter knows whether it stands in the middle of a line.
type lineWriter struct {
	file    *os.File
	midLine atomic.Bool
}

func (w *lineWriter) Write(p []byte) (int, error) {
	if len(p) > 0 {
		w.midLine.Store(p[len(p)-1] != '\n')
	}
	return w.file.Write(p)
}

// A patientReader reads a stdin that may be the terminal of a background job,
// which gives EIO until the job is brought to the foreground.
type patientReader struct{ file io.Reader }

func (r patientReader) Read(p []byte) (int, error) {
	for {
		n, err := r.file.Read(p)
		if !errors.Is(err, syscall.EIO) || !term.IsTerminal(stdinFD()) {
			return n, err
		}
		time.Sleep(200 * time.Millisecond)
	}
}
