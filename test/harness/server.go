//go:build linux

package harness

import (
	"bufio"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
)

// A Server is a running `hotcell serve`. It is stopped when the test ends.
type Server struct {
	// Key is empty unless this start made the first.
	URL, Key string
	Cmd      *exec.Cmd
	// Wait returns the exit code, once the server has ended.
	Wait func() int

	caller *Caller
	stderr string
}

// Serve starts a server on a free port of loopback, unless the flags name another.
func (c *Caller) Serve(flags ...string) *Server {
	c.t.Helper()
	if os.Getenv("HOTCELL_TEST_SHARED") == "replicas" {
		return c.serveReplicas(flags...)
	}
	return c.serve(flags...)
}

func (c *Caller) serve(flags ...string) *Server {
	c.t.Helper()
	s := &Server{Cmd: c.Command(append([]string{"serve", "--listen", "127.0.0.1:0"}, flags...)...), caller: c}
	c.giveBucket(s.Cmd)
	stderr, err := os.CreateTemp(filepath.Dir(c.Dir), "stderr-")
	if err != nil {
		c.t.Fatal(err)
	}
	defer stderr.Close()
	s.Cmd.Stderr, s.stderr = stderr, stderr.Name()
	// Interrupted and not killed when its time is up, so that it leaves no cgroups.
	s.Cmd.Cancel = func() error { return s.Cmd.Process.Signal(syscall.SIGINT) }
	stdout, err := s.Cmd.StdoutPipe()
	if err = errors.Join(err, s.Cmd.Start()); err != nil {
		c.t.Fatal(err)
	}
	s.Wait = sync.OnceValue(func() int {
		_ = s.Cmd.Wait() // the code tells
		return s.Cmd.ProcessState.ExitCode()
	})
	c.t.Cleanup(func() {
		if s.Stop(); strings.Contains(s.Stderr(), "goroutine ") {
			c.t.Error("the server panicked, or has a race")
		}
		if c.t.Failed() {
			c.t.Logf("the server said:\n%.4000s", s.Stderr())
		}
	})
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		switch name, value, _ := strings.Cut(lines.Text(), "="); name {
		case "export E2B_API_KEY":
			s.Key = value
		case "export E2B_SANDBOX_URL":
			s.URL = value
			return s
		}
	}
	c.t.Fatalf("the server ended with %d", s.Wait())
	return nil
}

// NewKey makes a key for a tenant.
func (s *Server) NewKey(tenant string) string { return s.newKey("--tenant=" + tenant) }

// NewOperatorKey makes one for the operator.
func (s *Server) NewOperatorKey() string { return s.newKey("--operator") }

func (s *Server) newKey(flag string) string {
	s.caller.t.Helper()
	key, err := s.caller.Command("key", "create", flag).Output()
	if err != nil {
		s.caller.t.Fatal(err)
	}
	return strings.TrimSpace(string(key))
}

// Stderr returns what the server has said so far.
func (s *Server) Stderr() string {
	said, err := os.ReadFile(s.stderr)
	if err != nil {
		s.caller.t.Fatal(err)
	}
	return string(said)
}

// Stop interrupts the server, unless it has ended, and returns its exit code.
func (s *Server) Stop() int {
	_ = s.Cmd.Process.Signal(syscall.SIGINT) // it may have ended
	return s.Wait()
}
