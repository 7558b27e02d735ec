// Package files is the host's side of a file operation in a sandbox. It takes the
// [helper] to be hostile: each reply is bounded, and so is their number.
package files

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/hotcell-sandbox/hotcell/internal/guest/files/helper"
	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
)

// maxListing bounds the memory that one listing takes. It is some 100,000 entries.
const maxListing = 32 << 20

// maxReply has room for a path, a link's target and metadata, with every byte escaped.
const maxReply = 96 << 10

// A Client starts a helper for each operation. Paths are absolute. An error that is a
// [*helper.Failure] is the operation's own.
type Client struct {
	// Open returns a helper's stdin and stdout. Closing them ends it, and so does ctx.
	Open func(ctx context.Context) (io.ReadWriteCloser, error)
	// Listing has room for as many listings as may be under way at once.
	Listing chan struct{}
}

// A Call is a running helper.
type Call struct {
	conn    io.ReadWriteCloser
	replies *bufio.Reader
	// budget is how much more the helper may send.
	budget *io.LimitedReader
}

// Close ends the helper.
func (c *Call) Close() error { return c.conn.Close() }

// Begin starts a helper for [Call.Write].
func (c *Client) Begin(ctx context.Context) (*Call, error) {
	conn, err := c.Open(ctx)
	if err != nil {
		return nil, err
	}
	budget := &io.LimitedReader{R: conn, N: 1<<63 - 1}
	return &Call{conn, bufio.NewReader(budget), budget}, nil
}

// ask starts a helper on a request, and returns its first reply.
func (c *Client) ask(ctx context.Context, request *helper.Request) (*Call, helper.Reply, error) {
	call, err := c.Begin(ctx)
	if err != nil {
		return nil, helper.Reply{}, err
	}
	_ = wire.Write(call.conn, request) // if it has ended, the read says so
	reply, err := call.Next()
	if err != nil {
		return nil, reply, errors.Join(err, call.Close())
	}
	return call, reply, nil
}

// Next returns the next reply, which for a watch is an event.
func (c *Call) Next() (reply helper.Reply, err error) {
	switch err := wire.Read(c.replies, &reply, maxReply); {
	case err != nil && c.budget.N == 0:
		return reply, &helper.Failure{Kind: helper.Invalid, Text: "the listing is too long: list a smaller folder, or less deep"}
	case err != nil:
		return reply, fmt.Errorf("the sandbox's file helper did not finish, perhaps for want of memory or processes: %w", err)
	case reply.Failure != nil:
		return reply, reply.Failure
	default:
		return reply, nil
	}
}

func entryOf(reply helper.Reply, err error) (*helper.Entry, error) {
	if err == nil && reply.Entry == nil {
		err = errors.New("the sandbox's file helper described no file")
	}
	return reply.Entry, err
}

func (c *Client) do(ctx context.Context, request *helper.Request) (helper.Reply, error) {
	call, reply, err := c.ask(ctx, request)
	if err != nil {
		return reply, err
	}
	return reply, call.Close()
}

// Stat describes a file.
func (c *Client) Stat(ctx context.Context, path string) (*helper.Entry, error) {
	return entryOf(c.do(ctx, &helper.Request{Op: helper.Stat, Path: []byte(path)}))
}

// MakeDir makes a folder that is not there, and its parents.
func (c *Client) MakeDir(ctx context.Context, path string) (*helper.Entry, error) {
	return entryOf(c.do(ctx, &helper.Request{Op: helper.MakeDir, Path: []byte(path)}))
}

// Move renames a file or folder, and makes the parents of its new name.
func (c *Client) Move(ctx context.Context, from, to string) (*helper.Entry, error) {
	return entryOf(c.do(ctx, &helper.Request{Op: helper.Move, Path: []byte(from), To: []byte(to)}))
}

// Remove removes a path, if it is there, and all beneath it.
func (c *Client) Remove(ctx context.Context, path string) error {
	_, err := c.do(ctx, &helper.Request{Op: helper.Remove, Path: []byte(path)})
	return err
}

// List returns what is in a folder, depth first and in order of name.
func (c *Client) List(ctx context.Context, path string, depth int) (entries []*helper.Entry, err error) {
	select {
	case c.Listing <- struct{}{}:
		defer func() { <-c.Listing }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	call, reply, err := c.ask(ctx, &helper.Request{Op: helper.List, Path: []byte(path), Depth: depth})
	if err != nil {
		return nil, err
	}
	defer call.Close()
	for call.budget.N = maxListing; err == nil && reply.Entry != nil; reply, err = call.Next() {
		// An entry takes memory however few bytes it came in.
		overhead := int64(200 + 64*len(reply.Entry.Metadata))
		entries, call.budget.N = append(entries, reply.Entry), max(call.budget.N-overhead, 0)
	}
	return entries, err
}

// Watch returns once a folder is being watched. [Call.Next] then gives its events.
func (c *Client) Watch(ctx context.Context, path string, recursive, entries bool) (*Call, error) {
	call, _, err := c.ask(ctx, &helper.Request{Op: helper.Watch, Path: []byte(path), Recursive: recursive, Entries: entries})
	return call, err
}

// Read returns a file's size and time, and its content from an offset on.
func (c *Client) Read(ctx context.Context, path string, offset int64) (*helper.Entry, io.ReadCloser, error) {
	call, reply, err := c.ask(ctx, &helper.Request{Op: helper.Read, Path: []byte(path), Offset: offset})
	if err != nil {
		return nil, nil, err
	}
	entry, err := entryOf(reply, nil)
	if err != nil {
		return nil, nil, errors.Join(err, call.Close())
	}
	return entry, struct {
		io.Reader
		io.Closer
	}{helper.Receive(call.replies), call}, nil
}

// Write replaces a file's content and metadata, and makes its parents. After an error the
// call is of no more use.
func (c *Call) Write(path string, metadata map[string]string, content io.Reader) (*helper.Entry, error) {
	var readErr error
	writeErr := wire.Write(c.conn, &helper.Request{Op: helper.Write, Path: []byte(path), Metadata: metadata})
	if writeErr == nil {
		readErr, writeErr = helper.Send(c.conn, content)
	}
	if readErr != nil && writeErr == nil {
		return nil, &helper.Failure{Kind: helper.Invalid, Text: "the upload was cut short: " + readErr.Error()}
	}
	// A helper that has stopped reading has said why.
	entry, err := entryOf(c.Next())
	return entry, cmp.Or(err, writeErr)
}
