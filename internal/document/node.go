package contract

import (
	"bytes"
	"errors"
	"fmt"
)

// maxDepth bounds nesting, well above the five levels that a contract has.
const maxDepth = 16

// A kind is a type of value, in the words that an error uses for it.
type kind string

const (
	kindString kind = "a string"
	kindNumber kind = "a number"
	kindBool   kind = "true or false"
	kindList   kind = "a list"
	kindTable  kind = "a table of keys"
	kindNull   kind = "null"
	kindDate   kind = "a date or a time"
)

// A node is a value in a TOML or JSON document. Both formats are read into
// nodes, so that one decoder gives them the same rules and the same errors.
type node struct {
	kind     kind
	offset   int     // Where the value, or its key, is in the document.
	key      string  // Set on the members of a table.
	text     string  // A scalar's value. A number is in decimal.
	children []*node // In the document's order.
}

// An offsetError is an error at a place in the document.
type offsetError struct {
	offset int
	error
}

func errorAt(offset int, format string, args ...any) error {
	return offsetError{offset, fmt.Errorf(format, args...)}
}

func errTooDeep(offset int) error {
	return errorAt(offset, "values are nested more than %d deep; a contract needs only five levels", maxDepth)
}

// withLine puts the line number in front of an error that has a place.
func withLine(data []byte, err error) error {
	at, ok := errors.AsType[offsetError](err)
	if !ok {
		return err
	}
	line := 1 + bytes.Count(data[:min(at.offset, len(data))], []byte("\n"))
	return fmt.Errorf("line %d: %w", line, at.error)
}
