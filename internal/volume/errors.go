//go:build linux

package volume

import "fmt"

// An Error is one that is the caller's to know of. Its text names the cause and the fix.
type Error struct {
	Kind    Kind
	Message string
}

// A Kind is a class of errors.
type Kind int

// The kinds.
const (
	Invalid Kind = iota
	NotFound
	Conflict
	Denied
	NoRoom
)

func (e *Error) Error() string { return e.Message }

func fail(kind Kind, format string, args ...any) error {
	return &Error{kind, fmt.Sprintf(format, args...)}
}
