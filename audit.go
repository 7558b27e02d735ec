package hotcell

import (
	"context"
	"encoding/json"
	"iter"
	"net/http"
	"net/url"
	"time"
)

// headerKey is the name of a header, as the key of its value in a context.
type headerKey string

const runIDHeader, traceHeader headerKey = "Hotcell-Run-Id", "Traceparent"

// WithRunID returns a context under which all that is done is filed, in the audit log, under
// your own name for the work. A sandbox passes that of its creation on to its commands.
func WithRunID(ctx context.Context, id string) context.Context {
	return context.WithValue(ctx, runIDHeader, id)
}

// WithTraceparent returns a context under which each command's span is a child of yours.
// A transport that sets the W3C header itself makes this needless.
func WithTraceparent(ctx context.Context, traceparent string) context.Context {
	return context.WithValue(ctx, traceHeader, traceparent)
}

func label(request *http.Request) {
	for _, name := range [...]headerKey{runIDHeader, traceHeader} {
		if value, _ := request.Context().Value(name).(string); value != "" {
			request.Header.Set(string(name), value)
		}
	}
}

// A Filter chooses events. What is empty in it chooses all.
type Filter struct {
	RunID, Sandbox string
	// Kinds are those of [Event].
	Kinds        []string
	Since, Until time.Time
}

// An Event is one of the audit log. Any text in it may be a sandbox's.
type Event struct {
	Time time.Time `json:"time"`
	// Kind is lifecycle, command, cell, exit, file, network, grant, lease, effect, artifact, receipt, refusal, account or log.
	Kind    string `json:"kind"`
	Action  string `json:"action"`
	Sandbox string `json:"sandbox"`
	RunID   string `json:"run_id"`
	// JSON is the whole event.
	JSON json.RawMessage `json:"-"`
}

// Audit yields the tenant's events that match a filter, oldest first. It ends after an error.
func (c *Client) Audit(ctx context.Context, f Filter) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		query := url.Values{"run_id": {f.RunID}, "sandbox": {f.Sandbox}, "kind": f.Kinds}
		for name, t := range map[string]time.Time{"since": f.Since, "until": f.Until} {
			if !t.IsZero() {
				query.Set(name, t.Format(time.RFC3339Nano))
			}
		}
		for more := true; more; {
			var page []json.RawMessage
			next, err := c.call(ctx, http.MethodGet, "/hotcell/v1/audit?"+query.Encode(), nil, &page)
			for i := 0; i < len(page) && err == nil; i++ {
				e := Event{JSON: page[i]}
				if err = json.Unmarshal(e.JSON, &e); err == nil && !yield(e, nil) {
					return
				}
			}
			if more = next != "" && err == nil; err != nil {
				yield(Event{}, err)
			}
			query.Set("nextToken", next)
		}
	}
}
