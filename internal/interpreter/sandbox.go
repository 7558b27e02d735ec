package interpreter

import (
	"context"
	"io"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/interpreter/kernels"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
)

// A Sandbox is what an [Interpreter] needs of the place where its kernels run.
type Sandbox interface {
	// Path makes a directory absolute. The empty one is the working directory.
	Path(dir string) string
	// Start runs a kernel's program. ctx is the request's, which the kernel outlives.
	Start(ctx context.Context, language kernels.Language, argv []string, dir string) (*Process, error)
	// StripTypes runs [kernels.TypeStripper] on a cell.
	StripTypes(ctx context.Context, code string) (string, error)
	// Record notes a cell that is about to run, which after an error it must not.
	Record(ctx context.Context, in Context, cell *Cell) (Record, error)
	// Changed notes that a context was created or removed, or that a restart has killed its kernel.
	Changed(ctx context.Context, c Context, how string)
	// OutputLimit returns the bytes that one cell may give, which are negative for no limit,
	// and what to say when they are used up.
	OutputLimit() (bytes int64, reached string)
	// ImportHint says how to get a module that is missing, if it knows.
	ImportHint(module string) string

	// State returns why no cell can run, or nil. Live ends when that next becomes so.
	State() error
	Live() context.Context
	// Sleep waits until the sandbox has had d to run, and reports whether that came before
	// until was closed.
	Sleep(d time.Duration, until <-chan struct{}) bool
}

// A Process is a kernel that has been started.
type Process struct {
	Control
	// ID finds it again after a restore.
	ID int
	// Its outputs end, and a write fails, once it has.
	Stdin          io.Writer
	Stdout, Stderr io.WriterTo
	// Environ is what its environment is to be, as K=V.
	Environ []string
	// Preloaded is set if it has its source already. If such a one ends before it is ready,
	// another is started.
	Preloaded bool
	// Builtin is set if it is the sandbox's own program and not argv, and so takes no source.
	Builtin bool
}

// Control acts on a [Process]. It has nothing to report: a failure is the sandbox's end.
type Control interface {
	Interrupt()
	// Kill ends the process and all that it has started.
	Kill()
	// Wait is called once. It returns when the process is gone, with all that it started.
	Wait() Exit
}

// An Exit is how a kernel or a cell ended.
type Exit struct {
	Outcome receipt.Outcome
	// Code is as that of `hotcell run`. A cell that raised an error has 1.
	Code int
	// Why says it in words. It has nothing of the cell's but the name of its error.
	Why string
}

// A Record follows one cell, whether or not its caller does. It is called by one goroutine at a time.
type Record interface {
	// Output is given what the cell writes to descriptor 1 or 2, as it was written.
	Output(fd int, data []byte)
	Result(*Result)
	// End is the last call. The cell's caller waits for it.
	End(Exit)
}
