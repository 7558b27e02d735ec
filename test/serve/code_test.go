//go:build linux

package serve_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/hotcell-sandbox/hotcell"
	"github.com/hotcell-sandbox/hotcell/test/harness"
)

func (b *sandbox) cell(cell hotcell.Cell) *hotcell.Execution {
	b.owner.t.Helper()
	e, err := b.RunCode(b.owner.t.Context(), cell)
	harness.Must(b.owner.t, err)
	return e
}

// value fails the test unless some Python ends in the given value.
func (b *sandbox) value(code, text string) *hotcell.Execution {
	b.owner.t.Helper()
	e := b.cell(hotcell.Cell{Code: code})
	if e.Error != nil || e.Text() != text {
		b.owner.t.Errorf("%s\ngave %.300q and %v with %.1000q, want %q", code, e.Text(), e.Error, e.Stderr, text)
	}
	return e
}

// fails ends the test unless a cell gives the named error, with each part in its value.
func (b *sandbox) fails(cell hotcell.Cell, name string, parts ...string) *hotcell.Execution {
	t := b.owner.t
	t.Helper()
	e := b.cell(cell)
	if e.Error == nil || e.Error.Name != name {
		t.Fatalf("%s\ngave %v with %.1000q, want %s", cell.Code, e.Error, e.Stderr, name)
	}
	harness.Contains(t, e.Error.Value, parts...)
	return e
}

// begin returns once some Python has printed. wait gives its end.
func (b *sandbox) begin(ctx context.Context, code string) (wait func() (*hotcell.Execution, error)) {
	printed, over := make(chan struct{}, 1), make(chan struct{})
	var e *hotcell.Execution
	var err error
	go func() {
		defer close(over)
		e, err = b.RunCode(ctx, hotcell.Cell{Code: code, Stdout: writerFunc(func(p []byte) (int, error) {
			select {
			case printed <- struct{}{}:
			default:
			}
			return len(p), nil
		})})
	}()
	select {
	case <-printed:
	case <-over:
	}
	return func() (*hotcell.Execution, error) { <-over; return e, err }
}

const spin = "print('begun')\nwhile True: pass"

func TestAContextKeepsItsStateUnlessItsKernelDies(t *testing.T) {
	t.Parallel()
	harness.EachTier(t, func(t *testing.T, c *harness.Caller) {
		_, u := limited(t, c, "memory = '256m'\nmax-output = '1m'")
		b := u.create(hotcell.Options{Tier: c.Tier, Env: map[string]string{"OF": "the sandbox"}})
		harness.Equal(t, "the count", b.value("import os, subprocess; x = 42; os.environ['OF']", "the sandbox").Count, 1)

		e := b.fails(hotcell.Cell{Code: spin, Timeout: 200 * time.Millisecond}, "TimeoutError", "200ms", "keeps its state")
		harness.Contains(t, e.Error.Traceback, "KeyboardInterrupt")
		ctx, hangUp := context.WithCancel(t.Context())
		wait := b.begin(ctx, spin)
		hangUp()
		if _, err := wait(); !errors.Is(err, context.Canceled) {
			t.Errorf("hanging up gave %v", err)
		}
		e = b.fails(hotcell.Cell{Code: "while True: print('y' * 9999)"}, "OutputLimitError", "max-output")
		harness.Equal(t, "the size of the output", len(e.Stdout), 1<<20)
		harness.Equal(t, "the count", b.value("x", "42").Count, 5)

		b.fails(hotcell.Cell{Code: "hog = b'1' * (600 << 20); import time; time.sleep(60)"}, "OutOfMemoryError", "memory limit of 256MiB", "lost its state")
		harness.Equal(t, "the count", b.value("'x' in dir()", "False").Count, 1)
		// An earlier want of memory is not blamed, and what the kernel had started goes with it.
		e = b.fails(hotcell.Cell{Code: "import os, subprocess\nprint(subprocess.Popen(['sleep', '600'], start_new_session=True).pid)\nos.kill(os.getpid(), 9)"},
			"DeadKernelError", "signal: killed")
		b.expect("while kill -0 "+strings.TrimSpace(e.Stdout)+" 2>/dev/null; do sleep 0.02; done", 0, "")
	})
}
