//go:build unix

package kernels_test

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/interpreter/kernels"
)

const (
	mark = "0123456789abcdef0123456789abcdef"
	// patience is how long a test waits before it takes a kernel for wedged.
	patience = time.Minute
)

type object = map[string]any

// An event is a frame's message or, without one, output.
type event struct {
	text    string
	message object
}

// A kernel is a real interpreter, driven over pipes as the host drives it.
type kernel struct {
	t              testing.TB
	language       kernels.Language
	dir            string
	cmd            *exec.Cmd
	stdin          io.WriteCloser
	stdout, stderr chan event
	count          int
}

// An outcome is all that a cell said.
type outcome struct {
	stdout, stderr string
	results        []object
	failure        object
	// order is stdout with <result> where each result came.
	order string
}

// need returns the path of a program. CI must have it.
func need(t testing.TB, program string) string {
	t.Helper()
	path, err := exec.LookPath(program)
	if err != nil {
		missing(t, program)
	}
	return path
}

func missing(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatalf("%s is missing", what)
	}
	t.Skipf("%s is missing", what)
}

// start greets a kernel in a new directory, which is its home too. The program, with any flags
// of its own, stands in for the first word of the kernel's command.
func start(t testing.TB, l kernels.Language, program ...string) *kernel {
	t.Helper()
	argv, source := kernels.Command(l)
	k := launch(t, l, t.TempDir(), append(program, argv[1:]...), source)
	k.greet()
	return k
}

func launch(t testing.TB, l kernels.Language, dir string, argv []string, source []byte) *kernel {
	t.Helper()
	k := &kernel{t: t, language: l, dir: dir, cmd: exec.Command(need(t, argv[0]), argv[1:]...)}
	k.cmd.Dir = dir
	k.cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir(), "LANG=C.UTF-8", "OF_THE_PARENT=1", "OPENBLAS_NUM_THREADS=1"}
	k.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	k.stdin, _ = k.cmd.StdinPipe()
	stdout, _ := k.cmd.StdoutPipe()
	stderr, _ := k.cmd.StderrPipe()
	if err := k.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if k.cmd.ProcessState == nil {
			_ = syscall.Kill(-k.cmd.Process.Pid, syscall.SIGKILL)
			_ = k.cmd.Wait()
		}
	})
	k.stdout, k.stderr = make(chan event, 1024), make(chan event, 1024)
	go split(stdout, k.stdout)
	go split(stderr, k.stderr)
	k.write(source)
	return k
}

// split divides a stream into output and messages. A frame that breaks the protocol becomes a
// message of the type "broken".
func split(stream io.Reader, events chan<- event) {
	defer close(events)
	var pieces []byte
	for lines := bufio.NewReader(stream); ; {
		line, err := lines.ReadBytes('\n')
		text, frame, found := bytes.Cut(line, []byte("\x1e"+mark))
		if len(text) > 0 {
			events <- event{text: string(text)}
		}
		if err != nil {
			return
		}
		if !found {
			continue
		}
		if len(line)-len(text) > 4096 {
			events <- event{message: object{"type": "broken", "why": "longer than PIPE_BUF"}}
		}
		switch frame = frame[:len(frame)-1]; frame[0] {
		case '+':
			pieces = append(pieces, frame[1:]...)
			continue
		case '=':
			frame, pieces = append(pieces, frame[1:]...), nil
		}
		var message object
		if err := json.Unmarshal(frame, &message); err != nil || pieces != nil {
			message = object{"type": "broken", "why": err, "frame": string(frame)}
		}
		events <- event{message: message}
	}
}

func (k *kernel) write(data []byte) {
	k.t.Helper()
	if _, err := k.stdin.Write(data); err != nil {
		k.t.Fatalf("%v; the kernel said %q", err, (<-k.stderr).text)
	}
}

func (k *kernel) greet(environ ...string) {
	k.t.Helper()
	environ = append([]string{"PATH=" + os.Getenv("PATH"), "HOME=" + k.dir, "LANG=C.UTF-8", "GREETED=a=b c", "OPENBLAS_NUM_THREADS=1"}, environ...)
	k.write(kernels.Encode(k.language, kernels.Request{Mark: mark, Environ: environ, Dir: k.dir}))
	if e := k.next(); e.message["type"] != "ready" {
		k.t.Fatalf("the greeting was answered with %+v", e)
	}
}

// next returns the next event on stdout.
func (k *kernel) next() event {
	k.t.Helper()
	select {
	case e, ok := <-k.stdout:
		if !ok {
			var said strings.Builder
			for e := range k.stderr {
				said.WriteString(e.text)
			}
			k.t.Fatalf("the kernel ended, and said:\n%s", &said)
		}
		return e
	case <-time.After(patience):
		k.t.Fatal("the kernel is silent")
		return event{}
	}
}

func (k *kernel) send(code string, env map[string]string) {
	k.t.Helper()
	k.count++
	k.write(kernels.Encode(k.language, kernels.Request{Count: k.count, Code: code, Env: env}))
}

// finish collects a cell's events until it is done.
func (k *kernel) finish() (o outcome) {
	k.t.Helper()
	var printed, order strings.Builder
	timeout := time.After(patience)
	for stdout, stderr := k.stdout, k.stderr; stdout != nil || stderr != nil; {
		select {
		case e, ok := <-stdout:
			printed.WriteString(e.text)
			order.WriteString(e.text)
			o.stdout, o.order = printed.String(), order.String()
			switch kind := e.message["type"]; {
			case !ok:
				k.t.Fatalf("the kernel ended after %+v, and said %q", o, (<-k.stderr).text)
			case kind == "done":
				stdout = nil
			case kind == "result":
				o.results = append(o.results, e.message)
				order.WriteString("<result>")
			case kind == "error" && o.failure == nil:
				o.failure = e.message
			case kind != nil:
				k.t.Fatalf("unexpected frame %v after %+v", e.message, o)
			}
		case e, ok := <-stderr:
			o.stderr += e.text
			if !ok || e.message["type"] == "done" {
				stderr = nil
			}
		case <-timeout:
			k.t.Fatalf("the cell is not done after %+v", o)
		}
	}
	return o
}

func (k *kernel) run(code string) outcome {
	k.t.Helper()
	k.send(code, nil)
	return k.finish()
}

func (k *kernel) signal() {
	k.t.Helper()
	if err := syscall.Kill(-k.cmd.Process.Pid, syscall.SIGINT); err != nil {
		k.t.Fatal(err)
	}
}

// interrupt runs a cell that prints one line and then hangs, and checks that a signal ends it.
// Like the host it repeats the signal, which a child that is just starting can miss.
func (k *kernel) interrupt(code string) {
	k.t.Helper()
	k.send(code, nil)
	if e := k.next(); e.message != nil {
		k.t.Fatalf("%s\ngave %v before it printed", code, e.message)
	}
	stop := k.signalEvery(50 * time.Millisecond)
	o := k.finish()
	stop()
	if o.failure["name"] != "KeyboardInterrupt" || strings.Contains(o.stdout, "went on") {
		k.t.Errorf("%s\nwas interrupted, and gave %+v", code, o)
	}
}

func (k *kernel) signalEvery(period time.Duration) (stop func()) {
	stopping := make(chan struct{})
	go func() {
		for {
			select {
			case <-stopping:
				return
			case <-time.After(period):
				_ = syscall.Kill(-k.cmd.Process.Pid, syscall.SIGINT)
			}
		}
	}()
	return func() { stopping <- struct{}{} }
}

// A step is a cell and what it should give. Stdout, text and failure must be equal, and empty if
// not given; stderr and trace need only be contained.
type step struct {
	code   string
	env    map[string]string
	stdout string
	stderr string
	// text is that of the main result.
	text string
	// failure is the error's name, and trace a part of its traceback.
	failure, trace string
	// results, if given, is a JSON list with some of the fields of each result.
	results string
}

func (k *kernel) check(steps ...step) {
	k.t.Helper()
	for _, s := range steps {
		k.send(s.code, s.env)
		o := k.finish()
		var text string
		for _, r := range o.results {
			if r["is_main_result"] == true {
				text, _ = r["text"].(string)
			}
		}
		name, _ := o.failure["name"].(string)
		trace, _ := o.failure["traceback"].(string)
		ok := matches(o.stdout, s.stdout) && name == s.failure && strings.Contains(trace, s.trace) &&
			strings.Contains(o.stderr, s.stderr) && (s.stderr != "" || o.stderr == "") &&
			!strings.Contains(trace, "<hotcell>")
		if s.results == "" {
			ok = ok && text == s.text
		} else {
			var want any
			if err := json.Unmarshal([]byte(s.results), &want); err != nil {
				k.t.Fatalf("%s: %v", s.results, err)
			}
			ok = ok && matches(o.results, want)
		}
		if !ok {
			results, _ := json.Marshal(o.results)
			k.t.Errorf("cell %d:\n%.500s\n got stdout %.500q, stderr %.2000q, error %.2000v, results %.3000s\nwant %.1000v",
				k.count, s.code, o.stdout, o.stderr, o.failure, results, []string{s.stdout, s.stderr, s.text, s.failure, s.trace, s.results})
		}
	}
}

// matches reports whether got has all that want has. A string that ends in … is a prefix, and
// "absent" stands for a key that must not be there.
func matches(got, want any) bool {
	if results, ok := got.([]object); ok {
		list := make([]any, len(results))
		for i, r := range results {
			list[i] = r
		}
		got = list
	}
	switch want := want.(type) {
	case object:
		fields, ok := got.(object)
		for key, value := range want {
			field, has := fields[key]
			ok = ok && (value == "absent" && !has || has && matches(field, value))
		}
		return ok
	case []any:
		items, ok := got.([]any)
		ok = ok && len(items) == len(want)
		for i := range want {
			ok = ok && matches(items[i], want[i])
		}
		return ok
	case string:
		if prefix, cut := strings.CutSuffix(want, "…"); cut {
			text, ok := got.(string)
			return ok && strings.HasPrefix(text, prefix)
		}
	}
	return got == want
}
