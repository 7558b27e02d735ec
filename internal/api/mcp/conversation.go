package mcp

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// mostCalls bounds those of one conversation at once.
const mostCalls = 32

// pulse is how often a client that asks for progress hears that its call goes on.
const pulse = 5 * time.Second

var errTimeout = errors.New("the timeout was reached")

// A conversation is one client's use of the tools. It gets a sandbox at its first call.
type conversation struct {
	Source
	// ctx ends with the conversation.
	ctx    context.Context
	cancel context.CancelFunc
	calls  atomic.Int64
	// used is set while there is a sandbox.
	used atomic.Bool
	// bind, if set, ties a call to the request that carries it.
	bind func(context.Context, *sdk.CallToolRequest) (context.Context, context.CancelFunc)

	// turn holds a token while box is in use, which is nil if there is no sandbox.
	turn chan struct{}
	box  Sandbox
}

func newConversation(ctx context.Context, source Source) *conversation {
	c := &conversation{Source: source, turn: make(chan struct{}, 1)}
	c.ctx, c.cancel = context.WithCancel(ctx)
	return c
}

func (c *conversation) inTurn(ctx context.Context, do func() error) error {
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-ctx.Done():
	}
	// Also with the turn, or a call that comes after the end would leave a sandbox.
	if err := errors.Join(ctx.Err(), c.ctx.Err()); err != nil {
		return err
	}
	return do()
}

// sandbox returns one that is alive, and says so if that is not the one of the last call.
func (c *conversation) sandbox(ctx context.Context, r *reply) (box Sandbox, err error) {
	err = c.inTurn(ctx, func() error {
		if c.box != nil {
			if why := c.box.Ended(ctx); why != "" {
				_ = c.drop(why) // it is gone already
				r.preface = fmt.Sprintf("[The sandbox had ended: %s. Its variables, files and processes are gone. This call gets a new one.]\n", why)
			}
		}
		if c.box == nil {
			opened, err := c.Open(ctx)
			if err != nil {
				return fmt.Errorf("cannot make a sandbox: %w", err)
			}
			c.box = opened
			c.used.Store(true)
		}
		box = c.box
		return nil
	})
	return box, err
}

// drop is called in turn.
func (c *conversation) drop(reason string) error {
	box := c.box
	c.used.Store(false)
	if c.box = nil; box == nil {
		return nil
	}
	return box.Close(reason)
}

// end cancels every call, and returns once the sandbox is destroyed.
func (c *conversation) end(reason string) error {
	c.cancel()
	c.turn <- struct{}{}
	defer func() { <-c.turn }()
	return c.drop(reason)
}

// answer carries out a call. Whatever goes wrong is a result, for the model to read.
func (c *conversation) answer(ctx context.Context, request *sdk.CallToolRequest, do func(context.Context, *reply) error) *sdk.CallToolResult {
	r := new(reply)
	defer c.calls.Add(-1)
	if c.calls.Add(1) > mostCalls {
		return r.result(fmt.Errorf("a conversation may have %d calls at once: let some finish", mostCalls))
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(c.ctx, cancel)()
	if token := request.Params.GetProgressToken(); token != nil {
		go reportProgress(ctx, request.Session, token)
	}
	if c.bind != nil {
		var unbind context.CancelFunc
		ctx, unbind = c.bind(ctx, request)
		defer unbind()
	}
	return r.result(do(ctx, r))
}

// reportProgress keeps a client from giving up on a long call.
func reportProgress(ctx context.Context, to *sdk.ServerSession, token any) {
	for elapsed := pulse; ; elapsed += pulse {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pulse):
			_ = to.NotifyProgress(ctx, &sdk.ProgressNotificationParams{ProgressToken: token, Progress: elapsed.Seconds()}) // the result fails too
		}
	}
}

// use gives do the sandbox, for as many seconds as were asked for, within the user's bound.
func (c *conversation) use(ctx context.Context, r *reply, seconds float64, do func(context.Context, Sandbox) error) error {
	box, err := c.sandbox(ctx, r)
	if err != nil {
		return err
	}
	const year = 365 * 24 * time.Hour
	timeout, fix := c.Timeout, "ask the user"
	if timeout < 0 {
		timeout = year
	}
	if seconds > 0 && seconds < timeout.Seconds() {
		timeout, fix = time.Duration(seconds*float64(time.Second)), "raise timeout_seconds"
	}
	timed, cancel := context.WithTimeoutCause(ctx, timeout, errTimeout)
	defer cancel()
	if err = do(timed, box); err == nil || ctx.Err() != nil {
		return err
	} else if why := box.Ended(ctx); why != "" {
		return fmt.Errorf("the sandbox has ended: %s. The next call gets a new one", why)
	} else if errors.Is(context.Cause(timed), errTimeout) && c.Modules {
		return fmt.Errorf("stopped at the timeout of %v; files are kept, and variables may not be. Do less at a time, or for a longer timeout %s", timeout, fix)
	} else if errors.Is(context.Cause(timed), errTimeout) {
		return fmt.Errorf("stopped at the timeout of %v; files are kept, and so are variables unless the cell goes on ignoring its interrupt. Do less at a time, run it in the background, or for a longer timeout %s", timeout, fix)
	}
	return err
}
