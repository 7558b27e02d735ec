// Package mcp serves a sandbox to a model, as tools of the Model Context Protocol. The tools
// are written once, over [Sandbox]: one in this process, one of a fleet, or one on a server.
//
// No argument of a tool reaches a contract. What a sandbox may do is settled in the [Source],
// before a conversation begins.
package mcp

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/hotcell-sandbox/hotcell"
	"github.com/hotcell-sandbox/hotcell/contract"
)

// DefaultTimeout bounds a call, unless the user has chosen another bound.
const DefaultTimeout = 10 * time.Minute

// A Source makes the sandboxes of a conversation, one after another.
type Source struct {
	// Contract is theirs, with its defaults, and Internet is granted besides. They are
	// only told to the model.
	Contract contract.Contract
	Internet bool
	// Modules is set if they have no shell. Cells then run only in Languages, and Missing
	// says why not in others.
	Modules            bool
	Languages, Missing []string
	// Timeout bounds each call. It is negative for no bound.
	Timeout time.Duration
	Open    func(context.Context) (Sandbox, error)
}

// A Sandbox is safe for concurrent use. Its paths are absolute, or begin with ~.
type Sandbox interface {
	// Dir is where cells and commands start.
	Dir() string
	// RunCode runs a cell in the language's default context, and interrupts it if ctx ends.
	RunCode(ctx context.Context, language, code string, to *reply) error
	// Exec kills the command, with all that it has started, if ctx ends.
	Exec(ctx context.Context, argv []string, output io.Writer) (hotcell.Exit, error)
	Read(ctx context.Context, path string) (io.ReadCloser, error)
	Write(ctx context.Context, path string, content io.Reader) error
	List(ctx context.Context, path string, depth int) ([]hotcell.File, error)
	Patch(ctx context.Context) (io.ReadCloser, error)
	// Save hands content to the user, and says where they will find it.
	Save(ctx context.Context, name string, content io.Reader) (string, error)
	// Ended says why the sandbox has ended. It is empty unless that is known.
	Ended(ctx context.Context) string
	// Close returns once the sandbox is destroyed.
	Close(reason string) error
}

// errNotStarted marks the error of a command that could not be started in a sound sandbox.
var errNotStarted = errors.New("the command was not started")

// unexplained is why a sandbox has ended, if nothing says.
const unexplained = "its receipt has the cause"
