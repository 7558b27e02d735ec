package supervisor

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/audit"
	"github.com/hotcell-sandbox/hotcell/internal/broker/endpoint"
	"github.com/hotcell-sandbox/hotcell/internal/guest"
	"github.com/hotcell-sandbox/hotcell/internal/guest/mux"
	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
	"github.com/hotcell-sandbox/hotcell/internal/image"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
)

// Grace is how long a workload has between a request to end and its death.
const Grace = 2 * time.Second

const flushPatience = 5 * time.Second

// Stdio is the caller's side of a command.
type Stdio struct {
	// In may be nil, for no input. A read of it may outlast the run.
	In io.Reader
	// Err may be nil, to send both outputs to Out in the order of their writing.
	Out, Err io.Writer

	// The rest applies if the contract asks for a terminal.
	Term    string
	Size    wire.Size
	Resized <-chan wire.Size
}

// Interrupted is a cause for canceling a run. It names the signal that the
// command gets, which is otherwise SIGTERM.
type Interrupted syscall.Signal

func (i Interrupted) Error() string { return syscall.Signal(i).String() }

// Run runs the contract's command, once. When it returns, the workload's whole
// process tree is gone or the sandbox has been destroyed.
func (b *Sandbox) Run(ctx context.Context, stdio Stdio) {
	if b.entered(receipt.Running) || b.entered(receipt.Terminated) {
		return
	}
	if ctx.Err() != nil {
		b.end(receipt.Canceled, receipt.ExitSignal+interruption(ctx))
		return
	}
	command, noted := b.command(&stdio), audit.NewCommand(1, b.contract.Command, b.contract.Env)
	noted.Dir, noted.Terminal = command.Dir, b.contract.TTY
	if err := announce(ctx, b.trail.For(ctx), b.plan.Image.Account.Name, noted); errors.Is(err, context.Canceled) {
		b.end(receipt.Canceled, receipt.ExitSignal+interruption(ctx))
		return
	} else if err != nil {
		b.end(receipt.Failed, receipt.ExitFailure)
		b.say("the command was not started: %v", audit.ErrUnwritable)
		return
	}
	b.enter(receipt.Running)
	began := time.Now()
	b.announced = began
	process, err := b.start(command)
	if failure, ok := errors.AsType[*guest.ExecError](err); ok && failure.Status != wire.NoFolder {
		b.end(receipt.Exited, failure.Status)
		b.say("cannot run %s: %v", b.program(b.contract.Command[0]), failure)
	} else if b.lost = err; err == nil {
		// The command line's is its operator's own, and hashing it would slow a pipe by a quarter.
		if stdio.In != nil && b.results.Tenant != "" {
			stdio.In = io.TeeReader(stdio.In, &b.sums[0])
		}
		go feed(process.Stdin, stdio.In)
		b.output = b.forward(process, &stdio, int64(b.contract.Limits.MaxOutput))
		b.supervise(ctx, process, stdio.Resized)
	}
	b.terminate(process)
	b.receipt.Usage.ElapsedSeconds = time.Since(began).Seconds()
}

func (b *Sandbox) command(stdio *Stdio) *wire.Command {
	c := &b.contract
	command := &wire.Command{Dir: b.wall.Facts().Workspace, Root: c.User == contract.Root, Merge: stdio.Err == nil}
	var terminal map[string]string
	if c.TTY {
		command.Terminal, terminal = &stdio.Size, map[string]string{"TERM": stdio.Term}
	}
	command.Env = environ(terminal, b.environment(&b.plan.Image.Account))
	for _, arg := range c.Command {
		command.Argv = append(command.Argv, []byte(arg))
	}
	return command
}

// environment returns the variables that each of an account's commands starts with.
func (b *Sandbox) environment(account *image.Account) map[string]string {
	env := map[string]string{"HOME": account.Home, "USER": account.Name, "LOGNAME": account.Name}
	var forTools map[string]string
	if !b.traits.Modules {
		env["PATH"], forTools = strings.Join(b.plan.Image.Path, ":"), b.gateway.Env()
		if b.plan.Broker != nil {
			forTools[endpoint.Variable] = cmp.Or(b.wall.Facts().Env[endpoint.Variable], endpoint.URL)
		}
	}
	for _, more := range []map[string]string{b.plan.Image.Env, b.wall.Facts().Env, forTools, b.contract.Env} {
		maps.Copy(env, more)
	}
	return env
}

// environ joins sets of variables, of which the later wins.
func environ(sets ...map[string]string) (all [][]byte) {
	env := map[string]string{}
	for _, set := range sets {
		maps.Copy(env, set)
	}
	for _, name := range slices.Sorted(maps.Keys(env)) {
		all = append(all, []byte(name+"="+env[name]))
	}
	return all
}

// feed copies in to the command until either ends. An error is the end too.
func feed(stdin *mux.Stream, in io.Reader) {
	if in != nil {
		// Wrapped, so that the copy uses this buffer.
		_, _ = io.CopyBuffer(stdin, struct{ io.Reader }{in}, make([]byte, mux.MaxFrame))
	}
	_ = stdin.CloseWrite()
}

// supervise returns once the command has ended or must be killed. It never waits
// for the agent: what it asks of it, it asks in the background, and if the agent
// is lost then the wait for the command fails.
func (b *Sandbox) supervise(ctx context.Context, process *guest.Process, resized <-chan wire.Size) {
	var exit wire.Exit
	exited := make(chan error, 1)
	go func() {
		var err error
		exit, err = process.Wait()
		exited <- err
	}()
	stopSampling := b.meters.sampleInside(b.agent)
	defer stopSampling()
	stopResizing := followResizes(process, resized)
	defer stopResizing()

	var deadline, grace <-chan time.Time
	if timeout := b.contract.Limits.Timeout; timeout > 0 {
		deadline = time.After(time.Duration(timeout))
	}
	canceled, tick := ctx.Done(), time.After(fastestTick)
	stopping := func() {
		b.enter(receipt.Stopping)
		deadline, canceled, grace = nil, nil, time.After(Grace)
	}
	for {
		select {
		case b.lost = <-exited:
			if b.lost == nil {
				b.exited(exit)
			}
			return
		case <-deadline:
			b.end(receipt.Timeout, receipt.ExitTimeout)
			stopping()
			go b.agent.SignalAll(int(syscall.SIGTERM)) //nolint:errcheck // See above.
		case <-canceled:
			b.end(receipt.Canceled, receipt.ExitSignal+interruption(ctx))
			stopping()
			go process.Signal(interruption(ctx)) //nolint:errcheck // See above.
		case <-grace:
			return
		case <-b.output.overflowed:
			b.end(receipt.Output, receipt.ExitKilled)
			return
		case <-tick:
			tick = time.After(b.meters.sampleHost(b.wall))
			if b.meters.host.OutOfMemory {
				b.end(receipt.Memory, receipt.ExitKilled)
				return
			}
			if b.meters.host.OutOfDisk {
				b.end(receipt.Disk, receipt.ExitKilled)
				return
			}
			if limit := time.Duration(b.contract.Limits.CPUTime); limit > 0 && b.meters.host.CPUTime >= limit {
				b.end(receipt.CPUTime, receipt.ExitTimeout)
				return
			}
		}
	}
}

// exited records that the command ended without being killed from here.
func (b *Sandbox) exited(exit wire.Exit) {
	outcome, code := receipt.Exited, int(exit.Code)
	if exit.Signal != 0 {
		outcome, code = receipt.Signaled, receipt.ExitSignal+int(exit.Signal&0x7f)
	}
	// A command that handles an interrupt chooses its own exit code.
	if b.end(outcome, code); b.receipt.Outcome == receipt.Canceled {
		b.receipt.ExitCode = code
	}
}

func interruption(ctx context.Context) int {
	if signal, ok := errors.AsType[Interrupted](context.Cause(ctx)); ok {
		return int(signal)
	}
	return int(syscall.SIGTERM)
}

func followResizes(process *guest.Process, resized <-chan wire.Size) (stop func()) {
	stopped := make(chan struct{})
	if resized != nil {
		go func() {
			for {
				select {
				case size := <-resized:
					_ = process.Resize(size) // the terminal may have closed
				case <-stopped:
					return
				}
			}
		}()
	}
	return func() { close(stopped) }
}

// terminate ends the workload and takes in its last output. If the agent does
// not see to that, the sandbox is destroyed around it.
func (b *Sandbox) terminate(process *guest.Process) {
	b.leave()
	b.enter(receipt.Stopping)
	if b.lost == nil {
		b.wall.Unthrottle()
		var left wire.Usage
		left, b.lost = b.agent.Terminate()
		b.meters.noteInside(left)
	}
	if b.lost == nil && process != nil {
		b.lost = process.Drain()
	}
	// On a host, the kernel would go on sending what a process wrote before it exited.
	if b.lost == nil && b.gateway.HasRules() && b.receipt.Outcome == receipt.Exited && !b.agent.Flush(flushPatience, b.gateway.Delivered) {
		b.say("gave up after %v on data that the command had written and a server had not yet taken", flushPatience)
	}
	// Only an export or a patch keeps the sandbox any longer, so only then must the
	// host check the agent's word.
	if b.lost == nil && b.hasResults() {
		b.lost = b.wall.Settle()
	}
	if b.lost == nil || b.wall.Destroy() == nil {
		b.enter(receipt.Terminated)
	}
}

func (b *Sandbox) hasResults() bool { return len(b.contract.Export) > 0 || b.plan.Workspace != nil }

// abort is in place of terminate where nothing more is to come out. The workload and the agent
// then die side by side, and [Sandbox.Collect] sees that they have.
func (b *Sandbox) abort() {
	b.enter(receipt.Stopping)
	var left wire.Usage
	b.wall.Unthrottle()
	left, b.lost = b.agent.Abort()
	b.meters.noteInside(left)
}
