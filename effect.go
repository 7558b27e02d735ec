package hotcell

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"time"
)

// A Record is what a [Grant], a [Lease] and an [Effect] have in common.
type Record struct {
	ID string `json:"id"`
	// Name is that of its secret or operation.
	Name  string `json:"name"`
	State string `json:"state"`
	// Reason is how it came to be in that state.
	Reason  string    `json:"reason"`
	Sandbox string    `json:"sandbox"`
	RunID   string    `json:"run_id"`
	Created time.Time `json:"created"`
	Updated time.Time `json:"updated"`
}

// A Grant is a sandbox's hold on one secret or operation. It is active, closed, expired or revoked.
type Grant struct {
	Record
	Subject        string `json:"subject"`
	Audience       string `json:"audience"`
	ContractSHA256 string `json:"contract_sha256"`
	// Expires and MaxUses are zero where there is no such bound.
	Expires time.Time `json:"expires"`
	MaxUses int64     `json:"max_uses"`
	Uses    int64     `json:"uses"`
}

// A Lease is a credential that a provider has made for a grant. One that is unrevoked is tried
// again until it is revoked or expired.
type Lease struct {
	Record
	Grant   string    `json:"grant"`
	Expires time.Time `json:"expires"`
	// Attempts counts those to revoke it.
	Attempts int `json:"attempts"`
}

// The states of an [Effect].
const (
	Pending   = "pending"
	Confirmed = "confirmed"
	Failed    = "failed"
	Unknown   = "unknown"
)

// An Effect is one write that a sandbox has made through an operation. Its id went out as its idempotency key.
type Effect struct {
	Record
	Subject   string          `json:"subject"`
	Audience  string          `json:"audience"`
	Key       string          `json:"key"`
	Arguments json.RawMessage `json:"arguments"`
	// Attempts counts the times that it was sent.
	Attempts int `json:"attempts"`
	// Status and Result are the provider's.
	Status int             `json:"status"`
	Result json.RawMessage `json:"result"`
	// Compensates is the effect that this one makes up for, and Compensation the one that does so for this.
	Compensates  string `json:"compensates"`
	Compensation string `json:"compensation"`
}

// A RecordFilter chooses grants, leases or effects. What is empty in it chooses all.
type RecordFilter struct{ Sandbox, State string }

func (f RecordFilter) path(of string) string {
	return "/hotcell/v1/" + of + "?" + url.Values{"sandbox": {f.Sandbox}, "state": {f.State}}.Encode()
}

func act[T any](ctx context.Context, c *Client, method, of, id, verb string, body any) (reply T, err error) {
	_, err = c.call(ctx, method, "/hotcell/v1/"+of+"/"+url.PathEscape(id)+verb, body, &reply)
	return reply, err
}

// Grants returns the tenant's, newest first.
func (c *Client) Grants(ctx context.Context, f RecordFilter) ([]Grant, error) {
	return pages[Grant](ctx, c, f.path("grants"))
}

// Revoke ends a grant for good, and returns its leases as the first attempt to revoke them has left them.
func (c *Client) Revoke(ctx context.Context, grant string) ([]Lease, error) {
	reply, err := act[struct{ Leases []Lease }](ctx, c, http.MethodPost, "grants", grant, "/revoke", nil)
	return reply.Leases, err
}

// Leases returns the tenant's, newest first.
func (c *Client) Leases(ctx context.Context, f RecordFilter) ([]Lease, error) {
	return pages[Lease](ctx, c, f.path("leases"))
}

// RetryLease tries at once to revoke one that is unrevoked.
func (c *Client) RetryLease(ctx context.Context, id string) (Lease, error) {
	return act[Lease](ctx, c, http.MethodPost, "leases", id, "/retry", nil)
}

// Effects returns the tenant's, newest first.
func (c *Client) Effects(ctx context.Context, f RecordFilter) ([]Effect, error) {
	return pages[Effect](ctx, c, f.path("effects"))
}

// Effect returns one.
func (c *Client) Effect(ctx context.Context, id string) (Effect, error) {
	return act[Effect](ctx, c, http.MethodGet, "effects", id, "", nil)
}

// Reconcile asks the provider about an effect that is [Unknown], which it may still be afterwards.
func (c *Client) Reconcile(ctx context.Context, id string) (Effect, error) {
	return act[Effect](ctx, c, http.MethodPost, "effects", id, "/reconcile", nil)
}

// Resolve records a person's finding that an effect which is [Unknown] is [Confirmed], or has [Failed].
func (c *Client) Resolve(ctx context.Context, id, state, note string) (Effect, error) {
	return act[Effect](ctx, c, http.MethodPost, "effects", id, "/resolve", map[string]string{"state": state, "note": note})
}

// Compensate makes the write that is declared to make up for a confirmed effect. It returns that
// new effect, whose state says how it went.
func (c *Client) Compensate(ctx context.Context, id string) (Effect, error) {
	return act[Effect](ctx, c, http.MethodPost, "effects", id, "/compensate", nil)
}
