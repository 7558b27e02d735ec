// Package secret reads or leases the values of secrets on the host, holds them in a type
// that cannot be printed by accident, and masks them in replies.
package secret

import (
	"fmt"
	"io"
	"log/slog"
)

const redacted = "[redacted]"

// A Value is a secret. Only [Value.Reveal] gives its content.
type Value struct {
	// A function, because fmt skips the methods of a value in an unexported field
	// and prints what reflection finds there.
	reveal func() string
}

// Reveal returns the content, which is empty for the zero Value.
func (v Value) Reveal() string {
	if v.reveal == nil {
		return ""
	}
	return v.reveal()
}

// String returns a fixed text.
func (Value) String() string { return redacted }

// GoString returns a fixed text.
func (Value) GoString() string { return redacted }

// Format writes a fixed text, whatever the verb.
func (Value) Format(state fmt.State, _ rune) { _, _ = io.WriteString(state, redacted) }

// MarshalJSON returns a fixed string.
func (Value) MarshalJSON() ([]byte, error) { return []byte(`"` + redacted + `"`), nil }

// LogValue returns a fixed text.
func (Value) LogValue() slog.Value { return slog.StringValue(redacted) }
