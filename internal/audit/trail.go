package audit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"unicode"
	"unicode/utf8"
)

// A Caller is on whose word something was done.
type Caller struct {
	// Run is the caller's own name for a piece of work. It defaults to the receipt's id.
	Run string `json:"run_id,omitempty"`
	// Trace is a W3C traceparent, and Key the id of an API key.
	Trace string `json:"traceparent,omitempty"`
	Key   string `json:"key,omitempty"`
}

const maxRunID = 200

// CheckRunID refuses a name that could not be typed into a query again.
func CheckRunID(id string) error {
	if len(id) > maxRunID || !utf8.ValidString(id) || strings.ContainsFunc(id, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return fmt.Errorf("a run id is up to %d bytes of printable text: shorten it, or use its hash", maxRunID)
	}
	return nil
}

type callerKey struct{}

// WithCaller returns the context of a request.
func WithCaller(ctx context.Context, c Caller) context.Context {
	return context.WithValue(ctx, callerKey{}, c)
}

// CallerOf returns what [WithCaller] was given, if anything.
func CallerOf(ctx context.Context) Caller {
	c, _ := ctx.Value(callerKey{}).(Caller)
	return c
}

// A Trail records the events of one tenant, or of one of its sandboxes. The zero one
// records nothing.
type Trail struct {
	Log             *Log
	Tenant, Sandbox string
	Caller
	// Erased, once it is set, drops what a slow request of the tenant's would still record.
	Erased *atomic.Bool
}

// For returns the trail of a request, whose run id and trace stand over the sandbox's.
func (t Trail) For(ctx context.Context) Trail {
	c := CallerOf(ctx)
	t.Caller = Caller{cmp.Or(c.Run, t.Run), cmp.Or(c.Trace, t.Trace), c.Key}
	return t
}

// Record queues an event, and never waits.
func (t Trail) Record(e Event) { _ = t.record(&e) } // one that is dropped is counted

func (t Trail) record(e *Event) error {
	if t.Log == nil || t.Erased != nil && t.Erased.Load() {
		return nil
	}
	e.Tenant, e.Sandbox, e.Caller = t.Tenant, t.Sandbox, t.Caller
	return t.Log.record(e)
}

// ErrUnwritable refuses work that would leave no record.
var ErrUnwritable = errors.New("the audit log cannot be written")

// Ready comes before work that is to be recorded. It waits while the tenant is ahead of
// its pace, and fails while the log does.
func (t Trail) Ready(ctx context.Context) error {
	if t.Log == nil {
		return nil
	}
	return t.Log.ready(ctx, t.Tenant)
}

// Commit is Record, but returns once the event would outlast the process. After an error
// it may still be written. A lazy log is not waited for.
func (t Trail) Commit(e Event) error {
	if err := t.record(&e); err != nil || t.Log == nil || t.Log.Lazy {
		return err
	}
	return t.Log.Flush()
}
