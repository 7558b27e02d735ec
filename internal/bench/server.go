//go:build linux

package bench

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/hotcell-sandbox/hotcell"
)

// A Server is a running `hotcell serve`, on loopback.
type Server struct {
	*hotcell.Client
	Cmd *exec.Cmd
	URL string

	stderr transcript
	// announced is how much of that came before it served.
	announced int64
}

// StartServer starts one on a state directory that has had none, and so gets its first key.
func StartServer(ctx context.Context, binary, home string, flags ...string) (_ *Server, err error) {
	s := &Server{Cmd: command(ctx, environment(home), append([]string{binary, "serve", "--listen", "127.0.0.1:0"}, flags...)...)}
	if s.stderr, err = newTranscript(); err != nil {
		return nil, err
	}
	s.Cmd.Stderr = s.stderr.File
	stdout, err := s.Cmd.StdoutPipe()
	if err = errors.Join(err, s.Cmd.Start()); err != nil {
		return nil, errors.Join(err, s.stderr.Close())
	}
	var key string
	for lines := bufio.NewScanner(stdout); s.URL == "" && lines.Scan(); {
		switch name, value, _ := strings.Cut(lines.Text(), "="); name {
		case "export E2B_API_KEY":
			key = value
		case "export E2B_API_URL":
			s.URL = value
		}
	}
	if s.URL == "" {
		defer s.stderr.Close()
		return nil, fmt.Errorf("no server starts: %w", s.stderr.explain(s.Cmd.Wait()))
	} else if s.Client, err = hotcell.New(hotcell.Config{URL: s.URL, Key: key}); err != nil {
		s.Stop()
		return nil, err
	}
	s.announced = s.stderr.size()
	return s, nil
}

// Stop returns once the server has destroyed its sandboxes, and ended.
func (s *Server) Stop() {
	_ = s.Cmd.Process.Signal(os.Interrupt) // it may have ended
	_, _ = s.Cmd.Wait(), s.stderr.Close()  // how it did is not what is measured
}

// Open makes a sandbox that outlasts any benchmark.
func (s *Server) Open(ctx context.Context, template string) (*hotcell.Sandbox, error) {
	return s.Create(ctx, hotcell.Options{Template: template, Timeout: time.Hour})
}

// RunTrue makes a sandbox, and returns it once `true` has exited there.
func (s *Server) RunTrue(ctx context.Context) (*hotcell.Sandbox, error) {
	sandbox, err := s.Open(ctx, "")
	if err != nil {
		return nil, err
	}
	exit, err := sandbox.Exec(ctx, hotcell.Command{Argv: []string{"true"}})
	if err == nil && exit.Code != 0 {
		err = fmt.Errorf("`true` exited with %d", exit.Code)
	}
	return sandbox, err
}

// RunFrame makes a sandbox, and returns it once [FrameCell] has given its DataFrame there.
func (s *Server) RunFrame(ctx context.Context, template string) (*hotcell.Sandbox, error) {
	sandbox, err := s.Open(ctx, template)
	if err != nil {
		return nil, err
	}
	e, err := sandbox.RunCode(ctx, hotcell.Cell{Code: FrameCell})
	if err == nil && e.Error != nil {
		err = e.Error
	} else if err == nil && (e.Text() != frameText || e.Results[0].HTML == "" || e.Results[0].Data == nil) {
		err = fmt.Errorf("the cell gave %.200q", e.Text())
	}
	return sandbox, err
}

// serve starts a server whose sandboxes are the subject's, which is a tier.
func (s *subject) serve(pool int) (*Server, error) {
	home, err := s.newHome(s.Image)
	if err != nil {
		return nil, err
	}
	// The server knows the room in its own cgroup. Where that runs out, a crowd is to end, and not to wait.
	config := filepath.Join(home, "bench.toml")
	if err := os.WriteFile(config, fmt.Appendf(nil, "[admission]\nmin-free-memory = '%d'\nwait = '2s'\n", leastFree/2), 0o600); err != nil {
		return nil, err
	}
	flags := []string{"--config", config, "--tier", s.Name, "--pool", strconv.Itoa(pool)}
	if s.Image != "" {
		flags = append(flags, "--template", "base="+s.Image, "--template", Preloaded+"="+s.Image)
	}
	server, err := StartServer(s.ctx, s.hotcell, home, flags...)
	if err != nil {
		return nil, skip(err.Error()) // which has the server's own cause and fix
	}
	return server, nil
}
