package supervisor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/guest"
	"github.com/hotcell-sandbox/hotcell/internal/guest/mux"
	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
	"github.com/hotcell-sandbox/hotcell/internal/interpreter"
	"github.com/hotcell-sandbox/hotcell/internal/interpreter/kernels"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
	"github.com/hotcell-sandbox/hotcell/internal/stream"
)

// code is the state of a session's interpreter.
type code struct {
	interpreting sync.Once
	interpreter  *interpreter.Interpreter
	// These are guarded by the session's mu. kernels are among those that it counts as running.
	kernels int
	cells   []*cellRecord
	// ranCell is set from the first on.
	ranCell bool
	// killsBefore is what memoryKills gave when a cell last began.
	killsBefore int64
}

// Interpreter returns that of a session that has begun. Its kernels run as the default user.
func (s *Session) Interpreter() *interpreter.Interpreter {
	s.interpreting.Do(func() {
		s.interpreter = interpreter.New(codeSandbox{s}, cmp.Or(s.b.results.Pending, new(atomic.Int64)))
	})
	return s.interpreter
}

// dozing reports whether the meters can be left alone though there are processes: all that
// was started is kernels with no cell, and no limit or pause needs a watch. The lock is held.
func (s *Session) dozing() bool {
	return (s.kernels > 0 || s.b.forked.pid != 0) && s.running == s.kernels && len(s.cells) == 0 && !s.needsWatch() && s.b.wall.Facts().Freezer.Missing == nil
}

// codeSandbox is a session as an [interpreter.Sandbox].
type codeSandbox struct{ *Session }

func (c codeSandbox) Path(dir string) string          { return c.Session.Path(c.b.contract.User, dir) }
func (c codeSandbox) ImportHint(module string) string { return c.importHint(module) }

func (c codeSandbox) Sleep(d time.Duration, until <-chan struct{}) bool { return c.sleep(d, until) }

func (c codeSandbox) OutputLimit() (bytes int64, reached string) {
	return int64(c.limits.MaxOutput), c.b.limitReached(contract.LimitMaxOutput)
}

func (c codeSandbox) Start(ctx context.Context, language kernels.Language, argv []string, dir string) (*interpreter.Process, error) {
	s, user := c.Session, c.b.contract.User
	builtin, err := c.builtinKernel(language)
	if err != nil {
		return nil, err
	} else if builtin != nil {
		argv = builtin
	}
	command, err := s.command(&Command{Argv: argv, Dir: dir, User: user})
	if err == nil {
		err = s.b.trail.Ready(ctx)
	}
	var inside *guest.Process
	if err == nil && language == kernels.Python {
		inside = s.forkedKernel()
	}
	preloaded := inside != nil
	if err == nil && !preloaded {
		inside, err = s.launch(command, user)
	}
	if err != nil {
		return nil, explainKernel(err, language, argv[0], dir)
	}
	s.note(Info, "process %d started as the %s kernel", inside.Pid, language)
	p := s.kernelOf(inside)
	p.Preloaded, p.Builtin = preloaded, builtin != nil
	for _, variable := range command.Env {
		p.Environ = append(p.Environ, string(variable))
	}
	return p, nil
}

// kernelOf counts a process that is running as a kernel.
func (s *Session) kernelOf(inside *guest.Process) *interpreter.Process {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.kernels++
	return &interpreter.Process{Control: kernelProcess{s, inside}, ID: inside.ID, Stdin: inside.Stdin, Stdout: paced{s.b, inside.Stdout}, Stderr: paced{s.b, inside.Stderr}}
}

// builtinKernel returns the command of the tier's own kernel, if the tier has its own.
func (c codeSandbox) builtinKernel(language kernels.Language) (argv []string, _ error) {
	if c.b.traits.Kernels == nil {
		return nil, nil
	}
	all := c.b.traits.Kernels()
	kernel, known := all[language]
	if !known {
		return nil, interpreter.Refuse(interpreter.ErrNotFound, "the %s tier runs no %s cells, only those of %v: use the container or gvisor tier",
			c.b.contract.Tier, language, slices.Sorted(maps.Keys(all)))
	} else if kernel.Missing != nil {
		return nil, interpreter.Refuse(interpreter.ErrNotFound, "%v", kernel.Missing)
	}
	return kernel.Argv, nil
}

func explainKernel(err error, language kernels.Language, program, dir string) error {
	failure, _ := errors.AsType[*guest.ExecError](err)
	switch _, bad := errors.AsType[*BadCommand](err); {
	case bad:
		return interpreter.Refuse(interpreter.ErrInvalid, "%v", err)
	case failure == nil:
		return err
	case failure.Status == wire.NoFolder:
		return interpreter.Refuse(interpreter.ErrNotFound, "cannot enter the context's directory %.200q: %v", dir, err)
	}
	return interpreter.Refuse(interpreter.ErrNotFound, "a %s cell needs %s, which the sandbox cannot run: %v: use a template whose image has it on PATH, or another of python, javascript, typescript and bash",
		language, program, err)
}

// paced is an output that keeps to its tenant's pace.
type paced struct {
	b    *Sandbox
	from *mux.Stream
}

func (p paced) WriteTo(w io.Writer) (int64, error) {
	return p.from.WriteTo(stream.WriterFunc(func(data []byte) (int, error) {
		defer p.b.passed(len(data))
		return w.Write(data)
	}))
}

// kernelProcess is an [interpreter.Control]. A signal fails only if the agent is lost, which
// ends the sandbox, or if the kernel has been released.
type kernelProcess struct {
	s      *Session
	inside *guest.Process
}

func (k kernelProcess) Interrupt() { _ = k.inside.Signal(int(syscall.SIGINT)) }
func (k kernelProcess) Kill()      { _ = k.inside.SignalTree(int(syscall.SIGKILL)) }

func (k kernelProcess) Wait() interpreter.Exit {
	s := k.s
	exit, err := k.inside.Wait()
	if err != nil && !s.Usable() {
		<-s.done // or the sandbox's end might pass for the kernel's
	}
	end := End{Code: int(exit.Code), Signal: int(exit.Signal), Outcome: receipt.Exited}
	s.mu.Lock()
	before, ended := s.killsBefore, errors.Is(s.state, ErrGone)
	s.kernels--
	s.mu.Unlock()
	defer s.release(k.inside)
	switch {
	case ended:
		return sandboxEnded
	case err != nil:
		end.Outcome, end.Why = receipt.Failed, fmt.Sprintf("%.200v", err)
	case s.killedForMemory(&end, before):
		end.Outcome, end.Why = receipt.Memory, s.whoseMemory()
	case end.Signal != 0:
		end.Outcome = receipt.Signaled
	}
	k.Kill()
	if s.noteEnd(k.inside.Pid, &end); end.Why == "" {
		end.Why = end.Status()
	}
	return interpreter.Exit{Outcome: end.Outcome, Code: end.ExitCode(), Why: end.Why}
}

var sandboxEnded = interpreter.Exit{Outcome: receipt.Canceled, Code: receipt.ExitKilled, Why: "the sandbox ended"}
