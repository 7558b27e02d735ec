//go:build linux

// Package serve_test drives `hotcell serve` over HTTP, and through the Go client. It runs
// in a [netlab], where every address is a mock's. test/sdk has E2B's own clients.
package serve_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/hotcell-sandbox/hotcell"
	"github.com/hotcell-sandbox/hotcell/test/harness"
	"github.com/hotcell-sandbox/hotcell/test/netlab"
)

// authority signs the lab's certificates.
var authority *netlab.Authority

func TestMain(m *testing.M) {
	err := harness.MainInLab(m, func(dir string) (err error) {
		authority, err = netlab.StartWeb(dir)
		return err
	})
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// each is [harness.Each], in parallel with other tests.
func each(t *testing.T, test func(*testing.T, *harness.Caller)) {
	t.Helper()
	t.Parallel()
	harness.Each(t, test)
}

// once returns the only caller of a test that shows nothing about the kernel.
func once(t *testing.T) *harness.Caller {
	t.Helper()
	harness.SameOnEveryKernel(t)
	t.Parallel()
	return harness.New(t)
}

// A tenant is the holder of a key to a server.
type tenant struct {
	*hotcell.Client
	t        *testing.T
	url, key string
}

func as(t *testing.T, s *harness.Server, key string) *tenant {
	t.Helper()
	client, err := hotcell.New(hotcell.Config{URL: s.URL, Key: key})
	harness.Must(t, err)
	return &tenant{client, t, s.URL, key}
}

// serve starts a server, and returns its first tenant.
func serve(t *testing.T, c *harness.Caller, flags ...string) (*harness.Server, *tenant) {
	t.Helper()
	s := c.Serve(flags...)
	return s, as(t, s, s.Key)
}

type reply struct {
	status int
	body   string
	header http.Header
}

// request sends headers that are given as names and values in turn.
func request(t *testing.T, method, url, body string, headers ...string) reply {
	t.Helper()
	r, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	harness.Must(t, err)
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	if host := r.Header.Get("Host"); host != "" {
		r.Host = host
	}
	response, err := http.DefaultTransport.RoundTrip(r)
	harness.Must(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	harness.Must(t, err)
	return reply{response.StatusCode, string(text), response.Header}
}

// call makes a request of a route such as "GET /sandboxes".
func (u *tenant) call(route, body string) reply {
	u.t.Helper()
	method, path, _ := strings.Cut(route, " ")
	return request(u.t, method, u.url+path, body, "X-API-Key", u.key)
}

// expect fails the test unless the reply has a status, and a part in its body.
func (r reply) expect(t *testing.T, status int, part string) reply {
	t.Helper()
	if r.status != status || !strings.Contains(r.body, part) {
		t.Errorf("got %d %.600s, want %d with %q", r.status, r.body, status, part)
	}
	return r
}

func (r reply) field(t *testing.T, name string) string {
	t.Helper()
	var fields map[string]any
	harness.Must(t, json.Unmarshal([]byte(r.body), &fields))
	return fmt.Sprint(fields[name])
}

type sandbox struct {
	*hotcell.Sandbox
	owner *tenant
}

func (u *tenant) create(o hotcell.Options) *sandbox {
	u.t.Helper()
	made, err := u.Create(u.t.Context(), o)
	harness.Must(u.t, err)
	return &sandbox{made, u}
}

// run returns what a script prints on both outputs, and how it ends.
func (b *sandbox) run(script string) (string, hotcell.Exit) {
	t := b.owner.t
	t.Helper()
	var out bytes.Buffer
	exit, err := b.Exec(t.Context(), hotcell.Command{Argv: []string{"sh", "-c", script}, Stdout: &out, Stderr: &out})
	harness.Must(t, err)
	return out.String(), exit
}

func (b *sandbox) expect(script string, code int, output string) {
	b.owner.t.Helper()
	if got, exit := b.run(script); exit.Code != code || got != output {
		b.owner.t.Errorf("%s\nended with %+v and %.500q, want %d and %.500q", script, exit, got, code, output)
	}
}

// headers are those of a request to the sandbox's commands and files.
func (b *sandbox) headers() []string {
	token := b.owner.call("GET /sandboxes/"+b.ID, "").field(b.owner.t, "envdAccessToken")
	return []string{"E2b-Sandbox-Id", b.ID, "E2b-Sandbox-Port", "49983", "X-Access-Token", token, "Content-Type", "application/json"}
}

// listen has a port inside answer each request with its headers.
func (b *sandbox) listen() {
	b.expect(`/usr/bin/python3 -c '
import socket
server = socket.create_server(("127.0.0.1", 8000))
open("listening", "w")
while True:
    conn = server.accept()[0]
    conn.sendall(b"HTTP/1.0 200 OK\r\n\r\n" + conn.recv(65536))
    conn.close()
' & until [ -e listening ]; do sleep 0.02; done`, 0, "")
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	harness.Eventually(t, time.Minute, what, done)
}
