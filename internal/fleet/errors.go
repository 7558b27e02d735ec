package fleet

import "fmt"

// A Refusal is an error that is the caller's to know of. Its text names the cause
// and the fix.
type Refusal struct {
	Kind  Kind
	Cause error
}

// A Kind says why a request was refused.
type Kind int

// The kinds. The first three are the three checks, in order.
const (
	Malformed Kind = iota
	NotOffered
	Unenforceable
	// NotFound is also the answer for what is another tenant's.
	NotFound
	Conflict
	Full
	// Unavailable is the server's own state, which may pass.
	Unavailable
)

func (r *Refusal) Error() string { return r.Cause.Error() }
func (r *Refusal) Unwrap() error { return r.Cause }

func refuse(kind Kind, format string, args ...any) error {
	return &Refusal{kind, fmt.Errorf(format, args...)}
}
