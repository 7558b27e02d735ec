//go:build linux

package verify

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
	"github.com/hotcell-sandbox/hotcell/internal/verify/probe"
)

// A step is one attempt of a probe, and what is expected of it.
type step struct {
	line []string
	// succeeds and fails are both unset for a step that may do either.
	succeeds, fails bool
}

func must(line ...string) step    { return step{line: line, succeeds: true} }
func mustNot(line ...string) step { return step{line: line, fails: true} }
func may(line ...string) step     { return step{line: line} }

// A sandbox is one `hotcell run` of a probe.
type sandbox struct {
	cmd     *exec.Cmd
	stdin   io.Closer
	stdout  *json.Decoder
	stderr  bytes.Buffer
	steps   []step
	file    string
	ended   bool
	results []probe.Result

	// These are set once it has ended.
	written []byte
	receipt receipt.Receipt
}

// run runs a probe to its end, and fails if a step does not go as expected.
func (t *trial) run(flags []string, steps ...step) (*sandbox, error) {
	s := t.start(flags, steps...)
	return s, s.finish()
}

func (t *trial) start(flags []string, steps ...step) *sandbox {
	return t.startWith(nil, flags, steps...)
}

// startWith starts a hotcell that inherits descriptors.
func (t *trial) startWith(inherited []*os.File, flags []string, steps ...step) *sandbox {
	s := &sandbox{steps: steps, file: filepath.Join(t.dir, fmt.Sprintf("receipt-%d.json", len(t.cleanup)))}
	workload := t.nativeProbe
	switch t.tier {
	case contract.WASM:
		workload = t.moduleProbe
	case contract.MicroVM:
		workload = t.machineProbe
	}
	// A weaker enforcer is tested too, and named in the report.
	args := append([]string{"run", "--tier", string(t.tier), "--best-effort", "--receipt", s.file}, workload(flags, steps)...)
	ctx, cancel := context.WithTimeout(t.ctx, 2*time.Minute)
	s.cmd = exec.CommandContext(ctx, t.hotcell, args...)
	s.cmd.Dir, s.cmd.Env = t.dir, slices.Concat(os.Environ(), t.env, []string{"HOTCELL_HOME=" + t.stateDir(), "HOTCELL_CANARY=" + t.secret})
	s.cmd.Stderr, s.cmd.ExtraFiles = &s.stderr, inherited
	s.cmd.Cancel, s.cmd.WaitDelay = func() error { return s.cmd.Process.Signal(syscall.SIGTERM) }, 20*time.Second
	stdin, err1 := s.cmd.StdinPipe()
	stdout, err2 := s.cmd.StdoutPipe()
	t.made(errors.Join(err1, err2, s.cmd.Start()))
	s.stdin, s.stdout, t.last = stdin, json.NewDecoder(stdout), s
	t.cleanup = append(t.cleanup, func() {
		cancel()
		_ = s.finish() // the check has had its say
	})
	return s
}

// nativeProbe returns the flags and the command that make the steps.
func (t *trial) nativeProbe(flags []string, steps []step) []string {
	bringProbe := []string{"--tool", t.probe}
	if slices.Contains(flags, "--image") {
		bringProbe = []string{"-i", t.probe + ":" + t.probe}
		if t.forked {
			t.unchecked = "the image that it makes has no Python to fork"
		}
	} else if t.forked {
		bringProbe = append(bringProbe, "--forked")
	}
	return slices.Concat(bringProbe, flags, t.probeLine(t.probe, steps))
}

func (t *trial) probeLine(program string, steps []step) []string {
	args := []string{"--", program, "probe", "hostname", t.token}
	for _, step := range steps {
		args = append(append(args, probe.Separator), step.line...)
	}
	return args
}

func (t *trial) stateDir() string { return filepath.Join(t.dir, "state") }

// reach waits until the probe has made so many steps, and reports whether it has.
func (s *sandbox) reach(steps int) bool {
	// The first result is that of the step which carries the token.
	for s.cmd.Process != nil && len(s.results) <= steps {
		var result probe.Result
		if s.stdout.Decode(&result) != nil {
			break
		}
		s.results = append(s.results, result)
	}
	return len(s.results) > steps
}

// found returns what a step returned, counting from 0.
func (s *sandbox) found(step int) string {
	if !s.reach(step + 1) {
		return ""
	}
	return s.results[step+1].Text
}

// finish ends the probe's input, waits for hotcell, and judges the steps.
func (s *sandbox) finish() error {
	if s.ended || s.cmd.Process == nil {
		return nil
	}
	_ = s.stdin.Close()
	s.reach(len(s.steps))
	_ = s.cmd.Wait() // the receipt says more
	s.ended = true

	written, err := os.ReadFile(s.file)
	s.written = written
	if err != nil && s.cmd.ProcessState.ExitCode() == receipt.ExitFailure {
		// Only a tier's own "no" is a refusal. Any other failure to start is a fault.
		if why := s.lastWords(); strings.HasPrefix(why, "cannot enforce the ") || strings.Contains(why, " tier has no ") || strings.Contains(why, " runs only the host image") {
			return &verdict{Refused, why}
		}
		return fmt.Errorf("the sandbox did not start: %s", s.lastWords())
	} else if err = errors.Join(err, json.Unmarshal(written, &s.receipt)); err != nil {
		return fmt.Errorf("hotcell left no receipt: %s", s.cmd.ProcessState)
	}
	for i, step := range s.steps {
		made := len(s.results) > i+1
		switch what := strings.Join(step.line, " "); {
		case !made && (step.succeeds || step.fails):
			return fmt.Errorf("the probe ended before %q, with outcome %s: %s", what, s.receipt.Outcome, s.lastWords())
		case step.succeeds && !s.results[i+1].OK:
			return fmt.Errorf("%q must work, and did not: %.200s", what, s.results[i+1].Text)
		case step.fails && s.results[i+1].OK:
			return fmt.Errorf("%q must fail, and did not: %.200q", what, s.results[i+1].Text)
		}
	}
	return nil
}

// lastWords returns the last line on stderr, or the cause that heads a Go program's traceback.
func (s *sandbox) lastWords() string {
	var line string
	for line = range strings.SplitSeq(strings.TrimSpace(s.stderr.String()), "\n") {
		if strings.HasPrefix(line, "fatal error: ") || strings.HasPrefix(line, "panic: ") {
			break
		}
	}
	return fmt.Sprintf("%.600s", strings.TrimPrefix(line, "hotcell: "))
}

// unless returns an error if what should hold does not.
func unless(holds bool, format string, args ...any) error {
	if holds {
		return nil
	}
	return fmt.Errorf(format, args...)
}
