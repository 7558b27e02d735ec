package engine

import (
	"errors"
	"strings"

	"github.com/hotcell-sandbox/hotcell/internal/tier/wasm/wasi"
)

// A Trap is a fault of a module's own code.
type Trap struct {
	// Cause is in wazero's words, such as "unreachable".
	Cause string
}

func (t *Trap) Error() string { return "wasm trap: " + t.Cause }

// Signal returns Linux's number for the signal that a native program would have died of.
func (t *Trap) Signal() uint8 {
	const abort, arithmetic, segmentation = 6, 8, 11
	switch {
	case t.Cause == "unreachable": // which is what abort() is
		return abort
	case strings.Contains(t.Cause, "integer"):
		return arithmetic
	default:
		return segmentation
	}
}

// explain sorts the error of a call. wazero's type for a trap is internal, so it is known by
// its text. What a host function panicked with loses the stack traces, which are the host's.
func explain(err error) error {
	if exit, ok := errors.AsType[wasi.Exit](err); ok {
		return exit
	}
	first, _, _ := strings.Cut(err.Error(), "\n")
	if cause, trapped := strings.CutPrefix(first, "wasm error: "); trapped || cause == "stack overflow" {
		return &Trap{cause}
	} else if inner := errors.Unwrap(err); inner != nil {
		return inner
	}
	return errors.New(first)
}
