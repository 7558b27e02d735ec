//go:build linux

// Package mcp_test drives `hotcell mcp` and /mcp with the Go SDK's client. It runs in a
// [netlab], where every address is a mock's. test/sdk has the npm SDK's client.
package mcp_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/hotcell-sandbox/hotcell"
	"github.com/hotcell-sandbox/hotcell/test/harness"
	"github.com/hotcell-sandbox/hotcell/test/netlab"
)

func TestMain(m *testing.M) {
	err := harness.MainInLab(m, func(dir string) error {
		_, err := netlab.StartWeb(dir)
		return err
	})
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// once returns the only caller of a test that shows nothing about the kernel.
func once(t *testing.T) *harness.Caller {
	t.Helper()
	harness.SameOnEveryKernel(t)
	t.Parallel()
	return harness.New(t)
}

// A client is one end of a conversation.
type client struct {
	*sdk.ClientSession
	t *testing.T
	// cmd is nil over HTTP, and server without one.
	cmd    *exec.Cmd
	stderr *bytes.Buffer
	server *harness.Server
}

type arguments = map[string]any

func connect(t *testing.T, transport sdk.Transport) *client {
	t.Helper()
	session, err := sdk.NewClient(&sdk.Implementation{Name: "test"}, nil).Connect(t.Context(), transport, nil)
	harness.Must(t, err)
	t.Cleanup(func() { _ = session.Close() })
	return &client{ClientSession: session, t: t}
}

func overStdio(t *testing.T, c *harness.Caller, flags ...string) *client {
	t.Helper()
	cmd, stderr := c.Command(append([]string{"mcp"}, flags...)...), new(bytes.Buffer)
	cmd.Stderr = stderr
	m := connect(t, &sdk.CommandTransport{Command: cmd, TerminateDuration: time.Minute})
	m.cmd, m.stderr = cmd, stderr
	return m
}

// local imports no modules, which takes a second.
func local(t *testing.T, c *harness.Caller, flags ...string) *client {
	t.Helper()
	if c.Tier != "" {
		flags = append(flags, "--tier", string(c.Tier))
	}
	return overStdio(t, c, append(flags, "--preload=")...)
}

func remote(t *testing.T, c *harness.Caller, s *harness.Server, flags ...string) *client {
	t.Helper()
	c.Env = append(c.Env, "E2B_API_KEY="+s.Key)
	m := overStdio(t, c, append([]string{"--server", s.URL, "--template", "base"}, flags...)...)
	m.server = s
	return m
}

type bearer string

func (key bearer) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+string(key))
	return http.DefaultTransport.RoundTrip(r)
}

func overHTTP(t *testing.T, s *harness.Server, query string) *client {
	t.Helper()
	m := connect(t, &sdk.StreamableClientTransport{Endpoint: s.URL + "/mcp?template=base" + query, HTTPClient: &http.Client{Transport: bearer(s.Key)}})
	m.server = s
	return m
}

// eachWay runs a test on each way in, under a contract whose paths start in the caller's
// folder. That has a project with one file.
func eachWay(t *testing.T, contract string, test func(*testing.T, *harness.Caller, *client)) {
	t.Helper()
	harness.SameOnEveryKernel(t)
	t.Parallel()
	for _, way := range []string{"local", "remote", "http"} {
		t.Run(way, func(t *testing.T) {
			c := once(t)
			c.Write("project/kept.txt", "one\n")
			file := c.Write("contract.toml", contract)
			if way == "local" {
				test(t, c, local(t, c, "-f", file, "--best-effort"))
			} else if s := c.Serve("--template", "base="+file, "--best-effort", "--pool", "0"); way == "remote" {
				test(t, c, remote(t, c, s))
			} else {
				test(t, c, overHTTP(t, s, ""))
			}
		})
	}
}

func (m *client) try(ctx context.Context, tool string, a arguments) (*sdk.CallToolResult, error) {
	return m.CallTool(ctx, &sdk.CallToolParams{Name: tool, Arguments: a})
}

// expect returns a call's text, which must have each part, and be an error or not.
func (m *client) expect(failed bool, tool string, a arguments, parts []string) (text string) {
	m.t.Helper()
	result, err := m.try(m.t.Context(), tool, a)
	harness.Must(m.t, err)
	for _, content := range result.Content {
		if image, is := content.(*sdk.ImageContent); is {
			text += fmt.Sprintf("<%s of %d bytes>", image.MIMEType, len(image.Data))
		} else {
			text += content.(*sdk.TextContent).Text
		}
	}
	if result.IsError != failed {
		m.t.Errorf("%s %.200v: isError is %v, with %.1000q", tool, a, result.IsError, text)
	}
	harness.Contains(m.t, text, parts...)
	return text
}

func (m *client) ok(tool string, a arguments, parts ...string) string {
	m.t.Helper()
	return m.expect(false, tool, a, parts)
}

func (m *client) fails(tool string, a arguments, parts ...string) string {
	m.t.Helper()
	return m.expect(true, tool, a, parts)
}

func (m *client) sh(command string, parts ...string) string {
	m.t.Helper()
	return m.ok("run_command", arguments{"command": command}, parts...)
}

func (m *client) python(code string, parts ...string) string {
	m.t.Helper()
	return m.ok("run_code", arguments{"code": code}, parts...)
}

func api(t *testing.T, s *harness.Server) *hotcell.Client {
	t.Helper()
	client, err := hotcell.New(hotcell.Config{URL: s.URL, Key: s.Key})
	harness.Must(t, err)
	return client
}

func sandboxes(t *testing.T, s *harness.Server) []hotcell.Info {
	t.Helper()
	all, err := api(t, s).List(t.Context())
	harness.Must(t, err)
	return all
}

// saved returns a file that a reply says has been saved under a name.
func (m *client) saved(c *harness.Caller, name, reply string) string {
	m.t.Helper()
	if m.cmd != nil {
		path := filepath.Join(c.Dir, "out", name)
		harness.Contains(m.t, reply, path)
		content, err := os.ReadFile(path)
		harness.Must(m.t, err)
		return string(content)
	}
	_, content, _ := request(m.t, "GET", m.server.URL+regexp.MustCompile(`/hotcell/\S+`).FindString(reply), "", "X-API-Key", m.server.Key)
	return content
}

// request sends headers that are given as names and values in turn.
func request(t *testing.T, method, url, body string, headers ...string) (int, string, http.Header) {
	t.Helper()
	r, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	harness.Must(t, err)
	r.Header.Set("Content-Type", "application/json")
	r.Header.Set("Accept", "application/json, text/event-stream")
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	response, err := http.DefaultTransport.RoundTrip(r)
	harness.Must(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	harness.Must(t, err)
	return response.StatusCode, string(text), response.Header
}

// await returns once a condition holds inside.
func (m *client) await(condition string) {
	m.t.Helper()
	m.ok("run_command", arguments{"command": "until " + condition + "; do sleep 0.02; done", "timeout_seconds": 60})
}
