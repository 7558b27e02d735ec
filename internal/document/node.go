package document

import (
	"bytes"
	"errors"
	"fmt"
)

// maxDepth bounds nesting, well above the five levels that a contract has.
const maxDepth = 16

// A Kind is a type of value, in the words that an error uses for it.
type Kind string

// The kinds.
const (
	String Kind = "a string"
	Number Kind = "a number"
	Bool   Kind = "true or false"
	List   Kind = "a list"
	Table  Kind = "a table of keys"
	Null   Kind = "null"
	Date   Kind = "a date or a time"
)

// A Node is a value in a TOML or JSON document. Both formats are read into
// nodes, so that one decoder gives them the same rules and the same errors.
type Node struct {
	Kind     Kind
	Offset   int     // Where the value, or its key, is in the document.
	Key      string  // Set on the members of a table.
	Text     string  // A scalar's value. A number is in decimal.
	Children []*Node // In the document's order.
}

// An offsetError is an error at a place in the document.
type offsetError struct {
	offset int
	error
}

// ErrorAt returns an error to which [Decode] adds the line.
func ErrorAt(offset int, format string, args ...any) error {
	return offsetError{offset, fmt.Errorf(format, args...)}
}

func errTooDeep(offset int) error {
	return ErrorAt(offset, "values are nested more than %d deep; flatten them", maxDepth)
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
