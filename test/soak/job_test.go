//go:build linux && soak

package soak_test

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/hotcell-sandbox/hotcell"
	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/test/harness"
)

// A program is one thing in two languages, since the wasm tier has no shell.
type program struct{ sh, js string }

var (
	endless = program{"while echo more; do sleep 0.1; done", "setInterval(() => console.log('more'), 100)"}
	// The limits are 128 MiB and 1 MiB. Each of these stops by itself, in case its limit does not hold.
	glutton = program{`exec perl -e '$x = "a" x shift' 300000000`, "new Uint8Array(300e6).fill(1)"}
	babbler = program{"head -c 8M /dev/zero", "for (let i = 0; i < 128; i++) console.log('x'.repeat(65536))"}
)

func (j *job) argv(p program) []string {
	if j.tier == contract.WASM {
		return []string{"qjs", "-e", p.js}
	}
	return []string{"sh", "-c", p.sh}
}

// language is that of the tier's cells.
func (j *job) language() string {
	if j.tier == contract.WASM {
		return "javascript"
	}
	return "python"
}

// create makes a sandbox, which lasts for the job.
func (j *job) create(template string) *hotcell.Sandbox {
	j.Helper()
	b, err := j.Create(j.ctx, hotcell.Options{Template: template, Timeout: 2 * patience})
	harness.Must(j, err)
	return j.own(b)
}

func (j *job) own(b *hotcell.Sandbox) *hotcell.Sandbox {
	j.sandboxes.Add(1)
	j.Cleanup(func() { harness.Must(j, b.Kill(j.ctx)) })
	return b
}

func (j *job) fresh() *hotcell.Sandbox {
	j.Helper()
	return j.create(string(j.tier))
}

// sandboxToLose makes one whose end is the job's own business.
func (j *job) sandboxToLose() *hotcell.Sandbox {
	j.Helper()
	b, err := j.Create(j.ctx, hotcell.Options{Template: string(j.tier), Timeout: 2 * patience})
	harness.Must(j, err)
	j.sandboxes.Add(1)
	return b
}

// sandbox returns the resident or a fresh one, for a job that does it no harm.
func (j *job) sandbox() *hotcell.Sandbox {
	j.Helper()
	var b *hotcell.Sandbox
	if j.cold {
		b = <-j.resident
	} else if j.borrows {
		select {
		case b = <-j.resident:
		default:
		}
	}
	if b == nil {
		return j.fresh()
	}
	j.Cleanup(func() { j.resident <- b })
	return b
}

// says returns what a program prints, which must end well.
func (j *job) says(b *hotcell.Sandbox, p program) string {
	j.Helper()
	var out strings.Builder
	exit, err := b.Exec(j.ctx, hotcell.Command{Argv: j.argv(p), Stdout: &out, Stderr: &out})
	if harness.Must(j, err); exit.Code != 0 {
		j.Fatalf("%q ended with %+v: %.500s", j.argv(p), exit, &out)
	}
	return out.String()
}

func (j *job) put(b *hotcell.Sandbox, path, content string) {
	j.Helper()
	harness.Must(j, b.Upload(j.ctx, path, strings.NewReader(content)))
}

func (j *job) get(b *hotcell.Sandbox, path string) string {
	j.Helper()
	return j.all(b.Download(j.ctx, path))
}

func (j *job) all(body io.ReadCloser, err error) string {
	j.Helper()
	harness.Must(j, err)
	defer body.Close()
	content, err := io.ReadAll(body)
	harness.Must(j, err)
	return string(content)
}

// call makes a request of the server, and returns the status and the body.
func (r *rig) call(ctx context.Context, method, path, body string, with headers) (int, string, error) {
	request, err := http.NewRequestWithContext(ctx, method, r.server.URL+path, strings.NewReader(body))
	if err != nil {
		return 0, "", err
	}
	reply, err := with.RoundTrip(request)
	if err != nil {
		return 0, "", err
	}
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	return reply.StatusCode, string(text), err
}

// inside returns a client for what the Go client has no call for.
func (j *job) inside(b *hotcell.Sandbox) *http.Client {
	j.Helper()
	var found struct{ EnvdAccessToken string }
	_, text, err := j.call(j.ctx, http.MethodGet, "/sandboxes/"+b.ID, "", headers{"X-API-Key": j.key})
	harness.Must(j, errors.Join(err, json.Unmarshal([]byte(text), &found)))
	return headers{"E2b-Sandbox-Id": b.ID, "E2b-Sandbox-Port": "49983", "X-Access-Token": found.EnvdAccessToken}.client()
}

// onOutput is called for each piece of a stream.
type onOutput func()

func (f onOutput) Write(p []byte) (int, error) {
	f()
	return len(p), nil
}

// hangUp has a client go away at the first output of a stream.
func (j *job) hangUp(stream func(context.Context, io.Writer) error) {
	j.Helper()
	ctx, cancel := context.WithCancel(j.ctx)
	defer cancel()
	if err := stream(ctx, onOutput(cancel)); !errors.Is(err, context.Canceled) {
		j.Errorf("a stream without end ended with %v", err)
	}
}
