package hotcell

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"connectrpc.com/connect"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/api/envd/proto/process"
)

// A Command is a program to run in a [Sandbox].
type Command struct {
	// Argv is the program and its arguments. No shell reads it.
	Argv []string
	Env  map[string]string
	// Dir and User default to the sandbox's.
	Dir  string
	User contract.User
	// Stdin may be nil, for no input. A read of it may outlast the command. An output
	// that is nil is dropped.
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Terminal, if set, is all of the command's stdio. What it shows goes to Stdout.
	Terminal *Terminal
}

// A Terminal has a size, and takes new ones from Resized unless that is nil.
type Terminal struct {
	Size    Size
	Resized <-chan Size
}

// Size is that of a terminal.
type Size struct{ Rows, Cols uint16 }

func (s Size) message() *process.Terminal {
	return &process.Terminal{Size: &process.Terminal_Size{Rows: uint32(s.Rows), Cols: uint32(s.Cols)}}
}

// An Exit is how a command ended.
type Exit struct {
	// Code is as that of `hotcell run`: the command's own, or 128+N for signal N.
	Code int
	// Limit, if set, says which of the sandbox's ended the command.
	Limit string
}

// Exec runs a command to its end. A code other than 0 is no error. If ctx ends first, or
// an output cannot be written, the command is killed with all that it has started.
func (s *Sandbox) Exec(ctx context.Context, c Command) (Exit, error) {
	if len(c.Argv) == 0 {
		return Exit{}, errors.New("there is no command: set Argv")
	}
	request := &process.StartRequest{Process: &process.Config{Cmd: c.Argv[0], Args: c.Argv[1:], Envs: c.Env, Cwd: &c.Dir}, Stdin: new(c.Stdin != nil)}
	// By a tag, it can be killed before its pid has come.
	request.Tag = new(rand.Text())
	if c.Terminal != nil {
		request.Pty = c.Terminal.Size.message()
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	r := &running{Command: c, service: process.NewProcessClient(inside{s, c.User}, s.client.url, connect.WithReadMaxBytes(maxReply))}
	r.target = &process.Selector{By: &process.Selector_Tag{Tag: request.GetTag()}}
	stream, err := r.service.Start(ctx, request)
	if err != nil {
		if ctx.Err() != nil {
			r.kill(ctx)
		}
		return Exit{}, cmp.Or(context.Cause(ctx), plain(err))
	}
	defer stream.Close()
	end, err := r.follow(ctx, stream, cancel)
	if end == nil || err != nil {
		r.kill(ctx)
		return Exit{}, cmp.Or(context.Cause(ctx), plain(err), io.ErrUnexpectedEOF)
	}
	exit := Exit{Code: int(end.GetExitCode())}
	if code, err := strconv.Atoi(stream.ResponseTrailer().Get("Hotcell-Exit-Code")); err == nil {
		exit.Code = code
	}
	if limit, named := strings.CutPrefix(end.GetError(), end.GetStatus()+": "); named {
		exit.Limit = limit
	}
	return exit, nil
}

type running struct {
	Command
	service process.ProcessClient
	target  *process.Selector
}

func (r *running) follow(ctx context.Context, stream *connect.ServerStreamForClient[process.News], fail func(error)) (end *process.Event_End, err error) {
	for err == nil && stream.Receive() {
		event := stream.Msg().GetEvent()
		switch data := event.GetData(); {
		case event.GetStart() != nil:
			if r.Stdin != nil {
				go r.feed(ctx, fail)
			}
			if r.Terminal != nil && r.Terminal.Resized != nil {
				go r.resize(ctx)
			}
		case event.GetEnd() != nil:
			end = event.GetEnd()
		case data.GetStderr() != nil && r.Stderr != nil:
			_, err = r.Stderr.Write(data.GetStderr())
		case data.GetStdout() != nil && r.Stdout != nil:
			_, err = r.Stdout.Write(data.GetStdout())
		case data.GetPty() != nil && r.Stdout != nil:
			_, err = r.Stdout.Write(data.GetPty())
		}
	}
	return end, cmp.Or(err, stream.Err())
}

// feed stops once the command takes no more. Any other failure is the command's too,
// which would otherwise take a part of its input for the whole.
func (r *running) feed(ctx context.Context, fail func(error)) {
	var err error
	for buffer := make([]byte, 256<<10); err == nil; {
		n, readErr := r.Stdin.Read(buffer)
		for again := n > 0; again; {
			_, err = r.service.SendInput(ctx, &process.InputRequest{Process: r.target, Input: &process.Input{To: &process.Input_Stdin{Stdin: buffer[:n]}}})
			if again = statusOf(err) == http.StatusTooManyRequests; again {
				time.Sleep(50 * time.Millisecond)
			}
		}
		err = cmp.Or(err, readErr)
	}
	if status := statusOf(err); err == io.EOF { //nolint:errorlint // A wrapped one is a failure.
		_, _ = r.service.CloseStdin(ctx, &process.Target{Process: r.target}) // it may have ended
	} else if status != http.StatusNotFound && status != http.StatusBadRequest {
		fail(plain(err))
	}
}

func (r *running) resize(ctx context.Context) {
	for {
		select {
		case size, more := <-r.Terminal.Resized:
			if !more {
				return
			}
			_, _ = r.service.Update(ctx, &process.ResizeRequest{Process: r.target, Pty: size.message()}) // it may have ended
		case <-ctx.Done():
			return
		}
	}
}

func (r *running) kill(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	// If this fails too, the first error says why.
	_, _ = r.service.SendSignal(ctx, &process.SignalRequest{Process: r.target, Signal: process.Signal_SIGNAL_SIGKILL})
}
