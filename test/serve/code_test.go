//go:build linux

package serve_test

import (
	"context"
	"errors"
	"fmt"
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

// smolagents ends an agent's work this way.
func TestAnErrorCarriesALongValueWhole(t *testing.T) {
	t.Parallel()
	_, u := limited(t, harness.New(t), "")
	e := u.create(hotcell.Options{}).fails(hotcell.Cell{Code: "class Answer(BaseException): pass\nraise Answer('x' * 2**20)"}, "Answer")
	harness.Equal(t, "the bytes that came", strings.Count(e.Error.Value, "x"), 1<<20)
}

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
		b.expect("timeout 20 sh -c 'while kill -0 "+strings.TrimSpace(e.Stdout)+" 2>/dev/null; do sleep 0.02; done'", 0, "")
	})
}

func TestAnIdleKernelsTimeIsInTheReceipt(t *testing.T) {
	each(t, func(t *testing.T, c *harness.Caller) {
		_, u := serve(t, c, "--best-effort", "--pool", "0")
		b := u.create(hotcell.Options{})
		// The gaps are left out here, since gVisor's own count includes them.
		b.value("import time\nused, last = 0, time.monotonic()\nwhile used < 0.45:\n  now = time.monotonic(); used += (now - last < 1e-4) * (now - last); last = now", "")
		r := b.end()
		if r.Usage.CPUSeconds < 0.39 || r.Outcome != "canceled" || !strings.Contains(fmt.Sprint(r.Lifecycle), "{terminated ") {
			t.Errorf("the receipt has %v s, %s and %v", r.Usage.CPUSeconds, r.Outcome, r.Lifecycle)
		}
	})
}

func TestACellOutlastsAPauseAndEndsWithItsSandbox(t *testing.T) {
	each(t, func(t *testing.T, c *harness.Caller) {
		_, u := serve(t, c, "--pool", "0")
		b := u.create(hotcell.Options{})
		wait := b.begin(t.Context(), "import os, time\nprint('begun')\nwhile not os.path.exists('go'): time.sleep(0.01)\nx = 'finished'")
		harness.Must(t, b.Pause(t.Context()))
		if _, err := wait(); err == nil || !strings.Contains(err.Error(), "paused") {
			t.Errorf("a pause gave %v", err)
		}
		if _, err := b.RunCode(t.Context(), hotcell.Cell{Code: "1"}); !errors.Is(err, hotcell.ErrNotFound) {
			t.Errorf("a paused sandbox gave %v", err)
		}
		_, err := u.Connect(t.Context(), b.ID, 0)
		harness.Must(t, err)
		b.expect("touch go", 0, "")
		b.value("x", "finished")

		contexts, err := b.Contexts(t.Context())
		harness.Must(t, err)
		wait = b.begin(t.Context(), spin)
		harness.Must(t, b.InterruptContext(t.Context(), contexts[0].ID))
		if e, err := wait(); err != nil || e.Error == nil || e.Error.Name != "KeyboardInterrupt" {
			t.Errorf("an interrupt gave %+v, %v", e, err)
		}

		wait = b.begin(t.Context(), spin)
		harness.Must(t, b.Kill(t.Context()))
		if e, err := wait(); err == nil {
			t.Errorf("the sandbox's end passed for the cell's: %+v", e)
		}
		first := map[bool]string{false: "exit exited", true: "exit canceled, receipt canceled"}[pausesToDisk()]
		harness.Equal(t, "the story", harness.Story(c.Events("--sandbox", b.ID, "--kind", "cell,exit,receipt")),
			"cell started, "+first+", exit exited, cell started, exit exited, cell started, exit canceled, cell started, exit canceled, receipt canceled, ")
	})
}

func TestTheInterpreterTakesItsOwnSandboxsTokens(t *testing.T) {
	c := once(t)
	s, u := serve(t, c)
	b, other := u.create(hotcell.Options{}), as(t, s, s.NewKey("other")).create(hotcell.Options{})
	own, foreign := b.headers()[5], other.headers()[5]
	ask := func(route, body, traffic, access string) reply {
		method, path, _ := strings.Cut(route, " ")
		return request(t, method, s.URL+path, body, "Host", b.Host(49999), "E2B-Traffic-Access-Token", traffic, "X-Access-Token", access, "X-API-Key", u.key)
	}
	const touch = `{"code": "open('ran', 'w')"}`
	for _, route := range []string{"POST /execute", "GET /contexts", "POST /contexts", "POST /contexts/a/restart", "POST /contexts/a/interrupt", "DELETE /contexts/a", "GET /health"} {
		ask(route, touch, other.TrafficToken, foreign).expect(t, 403, "trafficAccessToken")
		ask(route, touch, "", own).expect(t, 403, "trafficAccessToken")
	}
	// The visitor of a port has this token alone.
	for _, access := range []string{"", foreign, b.TrafficToken} {
		ask("POST /execute", touch, b.TrafficToken, access).expect(t, 401, "X-Access-Token")
	}
	ask("POST /%65xecute", touch, b.TrafficToken, "").expect(t, 401, "X-Access-Token")
	b.expect("test -e ran", 1, "")
	theirs, err := other.Contexts(t.Context())
	harness.Must(t, err)
	for body, want := range map[string]struct {
		status int
		text   string
	}{
		touch: {200, "end_of_execution"},
		"\uFEFF" + `{"code": "'é😀'", "context_id": null, "language": null, "env_vars": null}`: {200, `"text":"\u00e9\ud83d\ude00"`},
		`{}`:                                   {400, "no code"},
		`{"code": 1}`:                          {400, "code cannot be"},
		`{"code": "", "timeout_ms": -5}`:       {400, "negative"},
		`{"code": "", "env_vars": {"A=": ""}}`: {400, "has an ="},
		`{"code": "", "language": "R"}`:        {404, "python, javascript, typescript or bash"},
		`{"code": "", "language": "js", "context_id": "a"}`:  {400, "both"},
		`{"code": "", "context_id": "` + theirs[0].ID + `"}`: {404, "no context"},
		`{"code": "` + strings.Repeat("#", 2<<20) + `"}`:     {413, "2 MiB"},
	} {
		ask("POST /execute", body, b.TrafficToken, own).expect(t, want.status, want.text)
	}
	b.expect("test -e ran", 0, "")
	ask("POST /contexts", `{"cwd": "absent"}`, b.TrafficToken, "").expect(t, 404, `cannot enter the context's directory "/home/user/absent"`)
	ask("POST /contexts", `{"cwd": "\u0000"}`, b.TrafficToken, "").expect(t, 400, "NUL")
	ask("POST /contexts", strings.Repeat(" ", 9000), b.TrafficToken, "").expect(t, 413, "8 KiB")
	ask("GET /health", "", b.TrafficToken, "").expect(t, 200, "")
	harness.Contains(t, c.Do("audit", "list", "--kind", "refusal").Stdout, `"POST /execute" status=401`, `"POST /execute" status=404`)

	_, err = u.create(hotcell.Options{Env: map[string]string{"PATH": "/nowhere"}}).RunCode(t.Context(), hotcell.Cell{Code: "1"})
	if !errors.Is(err, hotcell.ErrNotFound) || !strings.Contains(err.Error(), "needs python3") {
		t.Errorf("without Python: %v", err)
	}
}
