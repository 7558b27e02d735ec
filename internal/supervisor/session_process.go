package supervisor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"syscall"
	"time"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/audit"
	"github.com/hotcell-sandbox/hotcell/internal/guest"
	"github.com/hotcell-sandbox/hotcell/internal/guest/mux"
	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
	"github.com/hotcell-sandbox/hotcell/internal/stream"
)

// What a process answers when it cannot do as it is asked.
var (
	ErrEnded   = errors.New("the process has ended")
	ErrNoStdin = errors.New("the process's stdin is closed: start it with stdin open")
)

// A Process is a [Command] that has started.
type Process struct {
	// Pid is its id inside the sandbox.
	Pid     int
	Command Command

	session *Session
	inside  *guest.Process
	// exited is closed once exitedAt is set.
	exited   chan struct{}
	exitedAt time.Time
	// writing holds a token while stdin is in use.
	writing chan struct{}
	audience

	trail    audit.Trail
	number   int64
	began    time.Time
	recorded sync.Once

	// stopped is the limit for which the process was ended from here, if it was.
	stopping sync.Mutex
	stopped  End
}

// An End is how a process ended: by a signal if that is set, or with a code.
type End struct {
	Code, Signal int
	Outcome      receipt.Outcome
	// Why names the limit that ended it, if one did.
	Why string
}

// Status words the end as package os does.
func (e *End) Status() string {
	if e.Signal != 0 {
		return "signal: " + syscall.Signal(e.Signal).String()
	}
	return fmt.Sprint("exit status ", e.Code)
}

// ExitCode returns what `hotcell run` would exit with.
func (e *End) ExitCode() int {
	switch e.Outcome {
	case receipt.Exited:
		return e.Code
	case receipt.Signaled:
		return receipt.ExitSignal + e.Signal&0x7f
	case receipt.Timeout:
		return receipt.ExitTimeout
	default:
		return receipt.ExitKilled
	}
}

func newProcess(s *Session, inside *guest.Process, c Command) *Process {
	p := &Process{Pid: inside.Pid, Command: c, session: s, inside: inside, exited: make(chan struct{}), writing: make(chan struct{}, 1)}
	if p.room = int64(s.limits.MaxOutput); c.Terminal != nil {
		p.room = contract.None
	}
	return p
}

// run sees the process to its end. kills counts those for want of memory before it began.
func (p *Process) run(kills int64) {
	s := p.session
	defer s.release(p.inside)
	if !p.Command.Stdin && p.Command.Terminal == nil {
		_ = p.inside.Stdin.CloseWrite() // if the agent is lost, the wait says so
	}
	var work sync.WaitGroup
	work.Go(func() { p.pass(1, p.inside.Stdout) })
	work.Go(func() { p.pass(2, p.inside.Stderr) })
	if p.Command.Timeout > 0 {
		work.Go(p.keepDeadline)
	}
	exit, err := p.inside.Wait()
	p.exitedAt = time.Now()
	close(p.exited)
	work.Wait()
	if err != nil || errors.Is(s.State(), ErrGone) {
		p.recordExit(nil)
		p.finish(nil)
		return
	}
	end := p.stop(End{})
	end.Code, end.Signal = int(exit.Code), int(exit.Signal)
	switch {
	case end.Outcome != "":
	case s.killedForMemory(&end, kills):
		end.Outcome, end.Why = receipt.Memory, s.whoseMemory()
	case end.Signal != 0:
		end.Outcome = receipt.Signaled
	default:
		end.Outcome = receipt.Exited
	}
	s.noteEnd(p.Pid, &end)
	p.recordExit(&end)
	p.finish(&end)
}

// recordExit returns once the log has how the process ended, which is nil if it did with the sandbox.
func (p *Process) recordExit(end *End) {
	p.recorded.Do(func() {
		if end == nil {
			p.trail.Record(exitEvent(p.number, p.began, receipt.Canceled, receipt.ExitKilled, "the sandbox ended", &p.sums))
		} else {
			// The log tries again, and the caller is better off knowing.
			_ = p.trail.Commit(exitEvent(p.number, p.began, end.Outcome, end.ExitCode(), end.Why, &p.sums))
		}
	})
}

// stop records why the process is being ended, and returns the first such cause.
func (p *Process) stop(cause End) End {
	p.stopping.Lock()
	defer p.stopping.Unlock()
	if p.stopped.Outcome == "" {
		p.stopped = cause
	}
	return p.stopped
}

// A signal below fails only if the agent is lost, which ends the sandbox.

func (p *Process) keepDeadline() {
	if !p.session.sleep(p.Command.Timeout, p.exited) {
		return
	}
	p.stop(End{Outcome: receipt.Timeout, Why: fmt.Sprintf("the command's timeout of %v was reached", p.Command.Timeout)})
	_ = p.inside.SignalTree(int(syscall.SIGTERM))
	p.session.sleep(Grace, p.exited)
	_ = p.inside.SignalTree(int(syscall.SIGKILL))
}

// pass hands one of the outputs to the listeners, until it ends or is too much.
func (p *Process) pass(fd int, from *mux.Stream) {
	_, err := from.WriteTo(stream.WriterFunc(func(data []byte) (int, error) {
		defer p.session.b.passed(len(data))
		return len(data), p.publish(fd, data)
	}))
	if errors.Is(err, errTooMuch) {
		p.stop(End{Outcome: receipt.Output, Why: p.session.b.limitReached(contract.LimitMaxOutput)})
		_ = p.inside.SignalTree(int(syscall.SIGKILL))
	}
}

// Ended reports whether the process has exited.
func (p *Process) Ended() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// ready returns why the process cannot be acted on, if it cannot.
func (p *Process) ready() error {
	if err := p.session.State(); err != nil || !p.Ended() {
		return err
	}
	return ErrEnded
}

// Write sends data to stdin or the terminal. If ctx ends while the process is not
// reading, the data may still arrive.
func (p *Process) Write(ctx context.Context, data []byte) error {
	if err := p.ready(); err != nil {
		return err
	} else if !p.Command.Stdin && p.Command.Terminal == nil {
		return ErrNoStdin
	}
	select {
	case p.writing <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	written := make(chan error, 1)
	go func() {
		_, err := io.MultiWriter(&p.sums[0], p.inside.Stdin).Write(data)
		<-p.writing
		written <- err
	}()
	select {
	case err := <-written:
		if err == nil {
			return nil
		} else if err := p.ready(); err != nil {
			return err
		}
		return ErrNoStdin
	case <-ctx.Done():
		return ctx.Err()
	}
}

// CloseStdin ends the process's input. It is safe to repeat.
func (p *Process) CloseStdin() error {
	// Not afterwards, when the end of its input may have ended the process.
	err := p.ready()
	if err == nil {
		_ = p.inside.Stdin.CloseWrite() // it fails only if the input has ended already
	}
	return err
}

// Signal signals the process and all that it has started.
func (p *Process) Signal(signal int) error {
	if err := p.ready(); err != nil {
		return err
	}
	return p.unlessEnded(p.inside.SignalTree(signal))
}

// Resize changes the size of the process's terminal.
func (p *Process) Resize(size wire.Size) error {
	if err := p.ready(); err != nil {
		return err
	} else if p.Command.Terminal == nil {
		return &BadCommand{errors.New("the process has no terminal")}
	}
	return p.unlessEnded(p.inside.Resize(size))
}

// unlessEnded explains the failure of a request that crossed the process's end.
func (p *Process) unlessEnded(err error) error {
	if err != nil && p.ready() != nil {
		return p.ready()
	}
	return gone(err)
}
