package supervisor

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/audit"
	"github.com/hotcell-sandbox/hotcell/internal/guest"
	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
	"github.com/hotcell-sandbox/hotcell/internal/image"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
)

// MaxRunning bounds a session's commands and file operations together.
const MaxRunning = 200

// A process that has ended is remembered for a while, for a listener that comes late.
const (
	remembered     = 30 * time.Second
	mostRemembered = 100
)

// A Command is one of a session's.
type Command struct {
	Argv []string
	// Env is added to the session's.
	Env map[string]string
	// Dir is as [Session.Path] reads it.
	Dir string
	// User is the session's own if it is empty.
	User     contract.User
	Terminal *wire.Size
	// Stdin keeps the input open for [Process.Write]. A terminal's always is.
	Stdin bool
	// Timeout, if set, ends the command and all that it has started.
	Timeout time.Duration
	Tag     string
}

// A BadCommand cannot be run, though the sandbox is sound.
type BadCommand struct{ Cause error }

func (e *BadCommand) Error() string { return e.Cause.Error() }
func (e *BadCommand) Unwrap() error { return e.Cause }

// Account returns the user with a name, if the sandbox can act as them. The empty
// name is its default.
func (s *Session) Account(name string) (contract.User, bool) {
	own := &s.b.plan.Image.Account
	switch {
	case name == "" || name == own.Name:
		return s.b.contract.User, true
	case name == string(contract.Root):
		return contract.Root, s.b.wall.Facts().Root
	default:
		return contract.Unprivileged, name == string(contract.Unprivileged) && own.UID != 0
	}
}

func (s *Session) account(user contract.User) *image.Account {
	if own := &s.b.plan.Image.Account; user != contract.Root || own.UID == 0 {
		return own
	}
	return new(image.AccountOf(contract.Root))
}

// Path makes a path inside absolute. One that is relative, or begins with ~, starts at
// the user's home. The empty one is the working directory, which is also the home
// unless the image or the contract has put something elsewhere.
func (s *Session) Path(user contract.User, name string) string {
	home, plan := s.account(user).Home, s.b.plan
	switch {
	case path.IsAbs(name):
		return path.Clean(name)
	case name == "~" || strings.HasPrefix(name, "~/"):
		return path.Join(home, name[1:])
	case name == "" && (plan.Image.Dir != contract.Workspace || plan.Workspace != nil || len(plan.Inputs)+len(s.b.contract.Export) > 0):
		return s.b.wall.Facts().Workspace
	default:
		return path.Join(home, name)
	}
}

// Start records a command, and then starts it. The listener misses none of its output, and
// must be closed. ctx is the request's, which the command may outlive.
func (s *Session) Start(ctx context.Context, c Command) (*Process, *Listener, error) {
	trail := s.b.trail.For(ctx)
	command, err := s.command(&c)
	if err != nil {
		return nil, nil, err
	}
	noted := audit.NewCommand(s.commands.Add(1), c.Argv, c.Env)
	noted.Dir, noted.Terminal = command.Dir, c.Terminal != nil
	if err := announce(ctx, trail, s.account(c.User).Name, noted); err != nil {
		return nil, nil, err
	}
	began, kills := time.Now(), s.memoryKills()
	started, err := s.launch(command, c.User)
	if err != nil {
		// The log tries again, and the command's own failure is the news.
		_ = trail.Commit(exitEvent(noted.Number, began, receipt.Failed, receipt.ExitFailure, "it was not started: "+err.Error(), new(tallies)))
		return nil, nil, s.explainStart(err, command)
	}
	p := newProcess(s, started, c)
	p.trail, p.number, p.began = trail, noted.Number, began
	listener, _ := p.Listen() // the first always fits
	s.mu.Lock()
	s.processes = append(s.forget(), p)
	s.note(Info, "process %d started as %s: %.300q", p.Pid, s.account(c.User).Name, strings.Join(c.Argv, " "))
	s.mu.Unlock()
	go p.run(kills)
	return p, listener, nil
}

func (s *Session) command(c *Command) (*wire.Command, error) {
	if err := (&contract.Contract{Command: c.Argv, Env: c.Env}).Validate(); err != nil {
		return nil, &BadCommand{err}
	}
	command := &wire.Command{
		Dir: s.Path(c.User, c.Dir), Env: environ(s.b.environment(s.account(c.User)), s.env, c.Env),
		Terminal: c.Terminal, Tree: true, Linger: true,
	}
	if strings.Contains(command.Dir, "\x00") || len(command.Dir) > 4095 {
		return nil, &BadCommand{errors.New("the working directory has a NUL byte, or is too long for a path")}
	}
	for _, arg := range c.Argv {
		command.Argv = append(command.Argv, []byte(arg))
	}
	return command, s.State()
}

func (s *Session) explainStart(err error, command *wire.Command) error {
	if failure, ok := errors.AsType[*guest.ExecError](err); !ok {
		return err
	} else if failure.Status == wire.NoFolder {
		return &BadCommand{fmt.Errorf("cannot enter the working directory %.200q: %w", command.Dir, err)}
	}
	return &BadCommand{fmt.Errorf("cannot run %s: %w", s.b.program(string(command.Argv[0])), err)}
}

// launch starts a process, for which [Session.release] must be called.
func (s *Session) launch(command *wire.Command, user contract.User) (*guest.Process, error) {
	if command.Root = s.account(user).UID == 0; command.Root && !s.b.wall.Facts().Root {
		return nil, &BadCommand{fmt.Errorf("the %s tier has no root inside: use the container tier", s.b.contract.Tier)}
	}
	s.gate.RLock()
	defer s.gate.RUnlock()
	if err := s.take(&s.running, MaxRunning, "commands and file operations"); err != nil {
		return nil, err
	}
	s.keepWatch()
	started, err := s.b.agent.Start(command)
	if err != nil {
		s.give(&s.running)
	}
	return started, gone(err)
}

func (s *Session) release(p *guest.Process) {
	p.Release()
	s.give(&s.running)
}

// take counts one more of something, if the session is running and has room.
func (s *Session) take(count *int, most int, what string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.state != nil {
		return s.state
	} else if *count >= most {
		return fmt.Errorf("%w: a sandbox may have %d %s: end some first", ErrBusy, most, what)
	}
	*count++
	return nil
}

func (s *Session) give(count *int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	*count--
}

// gone reports a lost agent as the end of the sandbox, which it soon is.
func gone(err error) error {
	if errors.Is(err, guest.ErrLost) {
		return fmt.Errorf("%w: %w", ErrGone, err)
	}
	return err
}

// Processes returns those that run, and those that have just ended, oldest first.
func (s *Session) Processes() []*Process {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.processes = s.forget()
	return slices.Clone(s.processes)
}

func (s *Session) forget() []*Process {
	surplus := len(s.processes) - s.running - mostRemembered
	return slices.DeleteFunc(s.processes, func(p *Process) bool {
		if !p.Ended() {
			return false
		}
		surplus--
		return surplus >= 0 || time.Since(p.exitedAt) > remembered
	})
}
