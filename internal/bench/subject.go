//go:build linux

package bench

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/bench/workload"
	"github.com/hotcell-sandbox/hotcell/internal/guest/boot"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
)

// standardPath is where the host image finds programs. The caller's own PATH may lead to another Python.
const standardPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// A subject is a way to run a command in a new sandbox.
type subject struct {
	Subject
	*lab
	line func(argv ...string) ([]string, error)
	env  []string
	// speeds is the command that runs [workload.Run] there.
	speeds []string
	// boot is how long its last sandbox took to run `true`.
	boot time.Duration
}

func (l *lab) newSubject(name string) *subject {
	return &subject{Subject: Subject{Name: name, Figures: map[Measure]*Figure{}}, lab: l}
}

func (s *subject) is(tier contract.Tier) bool { return s.IsTier && s.Name == string(tier) }

func (l *lab) native() *subject {
	s := l.newSubject(Native)
	s.env, s.speeds = []string{"PATH=" + standardPath, "HOME=" + l.dir, "LANG=C.UTF-8"}, []string{l.program, workload.Command, cmp.Or(l.inMemory, l.dir)}
	if l.inMemory == "" {
		s.Notes = []string{"/dev/shm cannot be written, so its files are in " + os.TempDir()}
	}
	s.line = func(argv ...string) ([]string, error) {
		if filepath.IsAbs(argv[0]) {
			return argv, nil
		}
		for _, dir := range filepath.SplitList(standardPath) {
			if path, err := exec.LookPath(filepath.Join(dir, argv[0])); err == nil {
				return slices.Concat([]string{path}, argv[1:]), nil
			}
		}
		return nil, &absent{argv[0]}
	}
	return s
}

func (l *lab) peer(p Peer) *subject {
	s := l.newSubject(p.Name)
	s.line, s.speeds = p.Line, []string{l.program, workload.Command, "/tmp"}
	if _, err := within(l.ctx, longest, s.start); err != nil {
		s.Unusable = err.Error()
	}
	return s
}

func (l *lab) tier(t Tier) *subject {
	s := l.newSubject(string(t.Name))
	s.IsTier = true
	flags := []string{l.hotcell, "run", "--tier", s.Name}
	if t.Image != contract.HostImage && t.Image != "" && t.Name != contract.Process && t.Name != contract.WASM {
		s.Image, flags = t.Image, append(flags, "--image", t.Image)
	}
	// Every sandbox of an image has hotcell's binary already.
	if s.speeds = []string{l.program, workload.Command, "."}; s.Image != "" {
		s.speeds[0] = boot.AgentPath
	}
	var more []string
	s.line = func(argv ...string) ([]string, error) {
		switch {
		case t.Name == contract.WASM:
			module := workload.ModuleFor(argv)
			return slices.Concat(flags, more, []string{"-i", l.path(module), "--", module}), nil
		case argv[0] == l.program:
			return slices.Concat(flags, more, []string{"--tool", l.program, "--"}, argv), nil
		}
		return slices.Concat(flags, more, []string{"--"}, argv), nil
	}
	switch {
	case t.Name == contract.Pod:
		s.Unusable = "a pod runs on another machine, so nothing here is its match: measure the tiers of this host"
	case t.Name == contract.MicroVM && s.Image == "":
		s.Unusable = "a microVM cannot run the host's own programs: pass --image, such as --image python:3.13"
	default:
		file := l.path(s.Name + ".json")
		more = []string{"--receipt", file}
		if err := s.try(file); err != nil {
			s.Unusable = err.Error()
		}
		more = nil
	}
	return s
}

// try starts a tier's first sandbox, which fetches and prepares all that later ones find ready.
// It describes the tier from the receipt in a file.
func (s *subject) try(file string) error {
	home, err := s.newHome(s.Image)
	if err != nil {
		return err
	}
	s.env = environment(home)
	if _, err := within(s.ctx, 10*longest, s.start); err != nil {
		return err
	}
	var r receipt.Receipt
	text, err := os.ReadFile(file)
	if err = errors.Join(err, json.Unmarshal(text, &r)); err != nil {
		return err
	}
	s.Trusted, s.Notes = r.Trusted, r.Messages
	if s.Emulated = s.is(contract.MicroVM) && os.Getenv("HOTCELL_MICROVM_ACCEL") == "tcg"; s.Emulated {
		s.Notes = append(s.Notes, "these figures are the emulator's, and say little of KVM")
	} else if s.is(contract.WASM) {
		s.Notes = append(s.Notes, "each workload is a module that takes the same steps, with WASI's calls for system calls")
	}
	return nil
}

// absent is the error of a program that is not installed.
type absent struct{ program string }

func (a *absent) Error() string {
	return fmt.Sprintf("there is no `%s` to run: install it, or pass an --image that has it", a.program)
}

// prepare returns the command that runs argv in a new sandbox, and what takes its stderr.
func (s *subject) prepare(ctx context.Context, argv ...string) (*exec.Cmd, transcript, error) {
	line, err := s.line(argv...)
	if err != nil {
		return nil, transcript{}, err
	}
	cmd := command(ctx, s.env, line...)
	if !s.IsTier {
		cmd.Dir = s.dir // Python would import from the caller's
	}
	stderr, err := newTranscript()
	cmd.Stderr = stderr.File
	return cmd, stderr, err
}

// run runs argv to its end in a new sandbox, and returns when it began.
func (s *subject) run(ctx context.Context, stdout io.Writer, argv ...string) (began time.Time, err error) {
	cmd, stderr, err := s.prepare(ctx, argv...)
	if err != nil {
		return began, err
	}
	defer stderr.Close()
	cmd.Stdout, began = stdout, time.Now()
	const notFound = 127
	if err = cmd.Run(); cmd.ProcessState.ExitCode() == notFound && !filepath.IsAbs(argv[0]) {
		return began, &absent{argv[0]}
	}
	return began, stderr.explain(err)
}

// start times a whole command that does nothing.
func (s *subject) start(ctx context.Context) (time.Duration, error) {
	began, err := s.run(ctx, nil, "true")
	s.boot = time.Since(began)
	return s.boot, err
}

// output keeps the start of what a command writes, and when that came.
type output struct {
	text []byte
	at   time.Time
}

func (o *output) Write(p []byte) (int, error) {
	const most = 4096
	o.at = time.Now()
	o.text = append(o.text, p[:min(len(p), most-len(o.text))]...)
	return len(p), nil
}
