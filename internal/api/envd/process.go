//go:build linux

package envd

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"syscall"
	"time"

	"connectrpc.com/connect"

	"github.com/hotcell-sandbox/hotcell/internal/api/envd/proto/process"
	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
	"github.com/hotcell-sandbox/hotcell/internal/supervisor"
)

const maxTag = 256

// processes is the process service.
type processes struct{}

func (processes) Start(ctx context.Context, request *process.StartRequest, stream *connect.ServerStream[process.News]) error {
	c, config := callOf(ctx), request.GetProcess()
	user, err := c.user()
	if err != nil {
		return c.fail(err)
	} else if len(request.GetTag()) > maxTag {
		return invalid("a tag may have %d bytes", maxTag)
	}
	// The deadline of the call is also the command's, even once its caller has left.
	timeout, _ := strconv.ParseInt(c.request.Header.Get("Connect-Timeout-Ms"), 10, 64) // connect has checked it
	command := supervisor.Command{
		Argv: append([]string{config.GetCmd()}, config.GetArgs()...), Env: config.GetEnvs(), Dir: config.GetCwd(), User: user,
		Stdin: request.Stdin == nil || request.GetStdin(), Timeout: time.Duration(timeout) * time.Millisecond, Tag: request.GetTag(),
	}
	if c.Traits().Modules {
		command.Argv = withoutShell(command.Argv)
	}
	if request.GetPty() != nil {
		command.Terminal = new(sizeOf(request.GetPty()))
	}
	p, listener, err := c.Start(ctx, command)
	if err != nil {
		return c.fail(err)
	}
	// Its caller left before it had started, and so can have no hold on it.
	if errors.Is(c.request.Context().Err(), context.Canceled) {
		_ = p.Signal(int(syscall.SIGKILL)) // it may have ended
	}
	return c.endStream(c.follow(ctx, p, listener, stream))
}

func sizeOf(terminal *process.Terminal) wire.Size {
	size := terminal.GetSize()
	return wire.Size{Rows: uint16(min(size.GetRows(), math.MaxUint16)), Cols: uint16(min(size.GetCols(), math.MaxUint16))}
}

func (processes) Connect(ctx context.Context, request *process.Target, stream *connect.ServerStream[process.News]) error {
	c := callOf(ctx)
	p, err := c.find(request.GetProcess())
	if err != nil {
		return err
	}
	listener, err := p.Listen()
	if err != nil {
		return c.fail(err)
	}
	return c.endStream(c.follow(ctx, p, listener, stream))
}

// find returns the newest process that a selector names, since pids and tags come again.
func (c *call) find(selector *process.Selector) (*supervisor.Process, error) {
	if selector.GetBy() == nil {
		return nil, invalid("name a process by its pid or its tag")
	}
	for _, p := range slices.Backward(c.Processes()) {
		if tag := selector.GetTag(); tag != "" && tag == p.Command.Tag || tag == "" && int64(selector.GetPid()) == int64(p.Pid) {
			return p, nil
		}
	}
	return nil, connect.NewError(connect.CodeNotFound, errors.New("there is no such process: it may have ended"))
}

// follow sends a process's events until its end, or the caller's.
func (c *call) follow(ctx context.Context, p *supervisor.Process, listener *supervisor.Listener, stream *connect.ServerStream[process.News]) error {
	defer listener.Close()
	keepalive := c.keepalive()
	defer keepalive.Stop()
	next := &process.Event{Kind: &process.Event_Start_{Start: &process.Event_Start{Pid: uint32(p.Pid)}}}
	for {
		if err := stream.Send(&process.News{Event: next}); err != nil || next.GetEnd() != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-keepalive.C:
			next = &process.Event{Kind: &process.Event_Keepalive{Keepalive: &process.Empty{}}}
		case event, more := <-listener.Events():
			if !more {
				return listener.Err()
			}
			if next = eventOf(event, p.Command.Terminal != nil); event.End != nil {
				// For hotcell's own client. E2B's has no place for a signal's number.
				stream.ResponseTrailer().Set("Hotcell-Exit-Code", strconv.Itoa(event.End.ExitCode()))
			}
		}
	}
}

func eventOf(event supervisor.Event, terminal bool) *process.Event {
	data := new(process.Event_Data)
	switch {
	case event.End != nil:
		return &process.Event{Kind: &process.Event_End_{End: endOf(event.End)}}
	case terminal:
		data.From = &process.Event_Data_Pty{Pty: event.Data}
	case event.Fd == 1:
		data.From = &process.Event_Data_Stdout{Stdout: event.Data}
	default:
		data.From = &process.Event_Data_Stderr{Stderr: event.Data}
	}
	return &process.Event{Kind: &process.Event_Data_{Data: data}}
}

func endOf(end *supervisor.End) *process.Event_End {
	out := &process.Event_End{ExitCode: int32(end.Code), Exited: true, Status: end.Status()}
	// Output that was cut short must not pass for the whole.
	if end.Signal != 0 || end.Why != "" && end.Code == 0 {
		out.ExitCode, out.Exited = -1, false
	}
	if end.Why != "" {
		out.Error = new(fmt.Sprintf("%s: %s", out.GetStatus(), end.Why))
	} else if out.GetExitCode() != 0 {
		out.Error = new(out.GetStatus())
	}
	return out
}

func (processes) List(ctx context.Context, _ *process.Empty) (*process.Listing, error) {
	listing := new(process.Listing)
	for _, p := range slices.DeleteFunc(callOf(ctx).Processes(), (*supervisor.Process).Ended) {
		c := &p.Command
		entry := &process.Listing_Entry{Pid: uint32(p.Pid), Config: &process.Config{Cmd: c.Argv[0], Args: c.Argv[1:], Envs: c.Env}}
		if c.Dir != "" {
			entry.Config.Cwd = &c.Dir
		}
		if c.Tag != "" {
			entry.Tag = &c.Tag
		}
		listing.Processes = append(listing.Processes, entry)
	}
	return listing, nil
}

// act does something to the process that a selector names.
func act(ctx context.Context, selector *process.Selector, do func(*supervisor.Process) error) (*process.Empty, error) {
	c := callOf(ctx)
	p, err := c.find(selector)
	if err == nil {
		err = do(p)
	}
	return &process.Empty{}, c.fail(err)
}

func write(ctx context.Context, p *supervisor.Process, input *process.Input) error {
	if data := input.GetPty(); len(data) > 0 {
		return p.Write(ctx, data)
	}
	return p.Write(ctx, input.GetStdin())
}

func (processes) SendInput(ctx context.Context, request *process.InputRequest) (*process.Empty, error) {
	return act(ctx, request.GetProcess(), func(p *supervisor.Process) error { return write(ctx, p, request.GetInput()) })
}

func (processes) StreamInput(ctx context.Context, stream *connect.ClientStream[process.InputStream]) (*process.Empty, error) {
	done, err := callOf(ctx).StreamingInput()
	if err != nil {
		return nil, callOf(ctx).fail(err)
	}
	defer done()
	if !stream.Receive() {
		return &process.Empty{}, stream.Err()
	}
	return act(ctx, stream.Msg().GetStart().GetProcess(), func(p *supervisor.Process) error {
		for stream.Receive() {
			if err := write(ctx, p, stream.Msg().GetData().GetInput()); err != nil {
				return err
			}
		}
		return stream.Err()
	})
}

func (processes) CloseStdin(ctx context.Context, request *process.Target) (*process.Empty, error) {
	return act(ctx, request.GetProcess(), (*supervisor.Process).CloseStdin)
}

func (processes) SendSignal(ctx context.Context, request *process.SignalRequest) (*process.Empty, error) {
	signal := syscall.Signal(request.GetSignal())
	if signal != syscall.SIGKILL && signal != syscall.SIGTERM {
		return nil, invalid("the signal must be SIGNAL_SIGKILL or SIGNAL_SIGTERM")
	}
	return act(ctx, request.GetProcess(), func(p *supervisor.Process) error { return p.Signal(int(signal)) })
}

func (processes) Update(ctx context.Context, request *process.ResizeRequest) (*process.Empty, error) {
	return act(ctx, request.GetProcess(), func(p *supervisor.Process) error {
		if request.GetPty() == nil {
			return nil
		}
		return p.Resize(sizeOf(request.GetPty()))
	})
}
