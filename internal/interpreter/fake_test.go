package interpreter

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/interpreter/kernels"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
)

// A fake is a sandbox whose kernels are goroutines, which do as the test's script says.
type fake struct {
	*Interpreter
	t      *testing.T
	script func(k *fakeKernel, code string)
	// greet stands in for a kernel's start, and refuse for a failure to.
	greet     func(k *fakeKernel)
	refuse    error
	unlogged  error
	preloaded bool
	maxOutput int64

	mu      sync.Mutex
	started []*fakeKernel
	exits   []Exit
	state   error
	live    context.Context
	cut     func()
}

// inFake runs a test on a fake clock. It fails if a goroutine outlives the sandbox.
func inFake(t *testing.T, script func(k *fakeKernel, code string), test func(*testing.T, *fake)) {
	synctest.Test(t, func(t *testing.T) {
		f := &fake{t: t, script: script, maxOutput: -1, greet: func(k *fakeKernel) { k.frame(1, `{"type":"ready"}`) }}
		f.live, f.cut = context.WithCancel(context.Background())
		f.Interpreter = New(f, new(atomic.Int64))
		defer f.end()
		test(t, f)
		if synctest.Wait(); f.assembling.tenants.Load() != 0 {
			t.Errorf("%d bytes of messages are still counted", f.assembling.tenants.Load())
		}
	})
}

var errEnded, errPaused = errors.New("ended"), errors.New("paused")

func (f *fake) enter(state error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.state = state; state == nil {
		f.live, f.cut = context.WithCancel(context.Background())
	} else {
		f.cut()
	}
}

func (f *fake) end() {
	f.enter(errEnded)
	for _, k := range f.kernels() {
		k.Kill()
	}
}

func (f *fake) kernels() []*fakeKernel {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.started
}

func (f *fake) State() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.state
}

func (f *fake) Live() context.Context {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.live
}

func (f *fake) Sleep(d time.Duration, until <-chan struct{}) bool {
	select {
	case <-time.After(d):
		return true
	case <-until:
		return false
	}
}

func (f *fake) Path(dir string) string       { return "/home/" + dir }
func (f *fake) OutputLimit() (int64, string) { return f.maxOutput, "too much" }
func (f *fake) Output(int, []byte)           {}
func (f *fake) Result(*Result)               {}

func (*fake) Changed(context.Context, Context, string) {}

func (*fake) StripTypes(_ context.Context, code string) (string, error) { return code, nil }

func (f *fake) ImportHint(module string) string { return map[string]string{"pandas": "get it"}[module] }

func (f *fake) Record(context.Context, Context, *Cell) (Record, error) { return f, f.unlogged }

func (f *fake) End(exit Exit) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.exits = append(f.exits, exit)
}

// outcomes returns those of the cells so far, with their codes.
func (f *fake) outcomes() (all string) {
	synctest.Wait()
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, exit := range f.exits {
		all += fmt.Sprint(exit.Outcome, " ", exit.Code, ", ")
	}
	return all
}

type fakeKernel struct {
	*fake
	cold       bool
	greeting   kernels.Request
	stdin      *io.PipeReader
	outputs    [3]*io.PipeWriter
	interrupts chan struct{}
	exiting    sync.Once
	exited     chan struct{}
	exit       Exit
}

type pipeOutput struct{ *io.PipeReader }

func (p pipeOutput) WriteTo(w io.Writer) (int64, error) { return io.Copy(w, p.PipeReader) }

func (f *fake) Start(_ context.Context, language kernels.Language, _ []string, _ string) (*Process, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.refuse != nil {
		return nil, f.refuse
	}
	k := &fakeKernel{fake: f, cold: !f.preloaded, interrupts: make(chan struct{}), exited: make(chan struct{})}
	p := &Process{Control: k, Preloaded: f.preloaded, Environ: []string{"A=b"}}
	var stdout, stderr pipeOutput
	k.stdin, p.Stdin = io.Pipe()
	stdout.PipeReader, k.outputs[1] = io.Pipe()
	stderr.PipeReader, k.outputs[2] = io.Pipe()
	p.Stdout, p.Stderr, f.preloaded, f.started = stdout, stderr, false, append(f.started, k)
	go k.serve(language)
	return p, nil
}

func (k *fakeKernel) serve(language kernels.Language) {
	in := bufio.NewReader(k.stdin)
	if _, source := kernels.Command(language); k.cold {
		_, _ = in.Discard(len(source))
	}
	requests := json.NewDecoder(in)
	if requests.Decode(&k.greeting) != nil {
		return
	}
	k.greet(k)
	for {
		var cell kernels.Request
		if requests.Decode(&cell) != nil {
			return
		}
		k.script(k, cell.Code)
	}
}

func (k *fakeKernel) print(fd int, text string) { _, _ = io.WriteString(k.outputs[fd], text) }
func (k *fakeKernel) frame(fd int, text string) { k.print(fd, "\x1e"+k.greeting.Mark+text+"\n") }

// pieces sends a message of any size, and its last piece if whole is set.
func (k *fakeKernel) pieces(text string, whole bool) {
	var frames bytes.Buffer
	for ; len(text) > 4000; text = text[4000:] {
		frames.WriteString("\x1e" + k.greeting.Mark + "+" + text[:4000] + "\n")
	}
	if _, _ = frames.WriteTo(k.outputs[1]); whole {
		k.frame(1, "="+text)
	}
}

func (k *fakeKernel) done() {
	k.frame(2, `{"type":"done"}`)
	k.frame(1, `{"type":"done"}`)
}

// spin runs until an interrupt.
func (k *fakeKernel) spin() {
	select {
	case <-k.interrupts:
		k.frame(1, `{"type":"error","name":"KeyboardInterrupt","traceback":"line 1"}`)
	case <-k.exited:
	}
}

// Interrupt is dropped unless the kernel is waiting for one.
func (k *fakeKernel) Interrupt() {
	select {
	case k.interrupts <- struct{}{}:
	default:
	}
}

func (k *fakeKernel) Kill()      { k.die(Exit{receipt.Signaled, 137, "signal: killed"}) }
func (k *fakeKernel) Wait() Exit { <-k.exited; return k.exit }

func (k *fakeKernel) die(exit Exit) {
	k.exiting.Do(func() {
		k.exit = exit
		close(k.exited)
		_, _, _ = k.stdin.Close(), k.outputs[1].Close(), k.outputs[2].Close()
	})
}

// obey is a script for a kernel that keeps to the protocol.
func obey(k *fakeKernel, code string) {
	switch code {
	case "spin":
		k.spin()
	case "late":
		time.Sleep(50 * time.Millisecond)
		k.spin()
	case "deaf":
		<-k.exited
	case "nap":
		time.Sleep(time.Minute)
		k.print(1, "woke")
	case "hog":
		k.die(Exit{receipt.Memory, 137, "no memory"})
	default:
		k.print(1, code)
	}
	k.done()
}

// A transcript is a cell's events as one text.
type transcript struct{ strings.Builder }

func (s *transcript) emit(e Event) error {
	switch e.Kind {
	case Queued:
		s.WriteString("[queued]")
	case Started:
		fmt.Fprintf(s, "[%d]", e.Count)
	case Shown:
		fmt.Fprintf(s, "[result %.20s of %d]", e.Result.Text, len(e.Result.Text))
	case Failed:
		fmt.Fprintf(s, "[%s: %s]", e.Error.Name, e.Error.Value)
	default:
		s.WriteString(e.Text)
	}
	return nil
}

func (f *fake) run(ctx context.Context, cell Cell) string {
	var s transcript
	if err := f.Run(ctx, cell, s.emit); err != nil {
		fmt.Fprintf(&s, "(%v)", err)
	}
	return s.String()
}

// begin returns once a cell can get no further.
func (f *fake) begin(ctx context.Context, cell Cell) <-chan string {
	got := make(chan string, 1)
	go func() { got <- f.run(ctx, cell) }()
	synctest.Wait()
	return got
}

func (f *fake) expect(code, pattern string) {
	f.t.Helper()
	match(f.t, f.run(f.t.Context(), Cell{Code: code}), pattern)
}

// match fails the test unless a text is as a pattern, in which … stands for anything.
func match(t *testing.T, text, pattern string) {
	t.Helper()
	parts := strings.Split(pattern, "…")
	rest, ok := strings.CutPrefix(text, parts[0])
	for i := 1; ok && i < len(parts)-1; i++ {
		_, rest, ok = strings.Cut(rest, parts[i])
	}
	if !ok || len(parts) == 1 && rest != "" || len(parts) > 1 && !strings.HasSuffix(rest, parts[len(parts)-1]) {
		t.Errorf("got %.600q, want %.600q", text, pattern)
	}
}
