package broker

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/audit"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
)

// Version is the format of the records written. Within one, fields are only added.
const Version = 1

// A Ledger keeps records for any number of processes.
type Ledger interface {
	// Change gives apply a row, or nil if there is none, and keeps the one that it returns along with
	// its event, unless that row is nil. No other change comes between. The change outlasts the process,
	// and if it is durable the host too.
	Change(ctx context.Context, id string, durable bool, apply func(*Row) (*Row, *audit.Event, error)) error
	// Find returns rows, newest first, or if they are chosen as due, the longest due first.
	Find(ctx context.Context, f Filter) ([]Row, error)
	// Owners returns those that any row names.
	Owners(ctx context.Context) ([]string, error)
	// Seal and Unseal keep a value secret, and bind it to a tenant and an id.
	Seal(ctx context.Context, tenant, id string, value any) (string, error)
	Unseal(ctx context.Context, tenant, id, sealed string, value any) error
}

// A Row is a record's JSON, with what it can be found by.
type Row struct {
	Kind                         audit.Kind
	ID, Tenant, Sandbox, Receipt string
	State                        receipt.Standing
	Created                      time.Time
	Body                         string
	Private
}

// Private is the part of a record that no caller is shown.
type Private struct {
	// Owner is the process that has work on it in hand.
	Owner string
	// Due is when something is next to be done about it.
	Due time.Time
	// Group is what it has in common with others: a write's arguments, or a lease's grant.
	Group string
	// Sealed is what revokes a lease.
	Sealed string
}

// A Filter chooses records. What is zero in it chooses all.
type Filter struct {
	// Changing is set by the apply of a [Ledger.Change], which holds up all others and so must wait for no reader.
	Changing                                   bool
	Kind                                       audit.Kind
	ID, Tenant, Sandbox, Receipt, Owner, Group string
	State                                      receipt.Standing
	// Due chooses those that are due by then.
	Due time.Time
	// After is a token from [Page]: a time in microseconds, a dot and an id. Only older ones are chosen.
	After string
	Limit int
}

// An Entry is what grants, leases and effects have in common.
type Entry struct {
	Version int `json:"version"`
	receipt.Item
	Tenant string `json:"tenant"`
	// Sandbox, Receipt and RunID are those of the last run that acted on it.
	Sandbox string    `json:"sandbox,omitempty"`
	Receipt string    `json:"receipt,omitempty"`
	RunID   string    `json:"run_id,omitempty"`
	Created time.Time `json:"created"`
	Updated time.Time `json:"updated"`

	private Private
	// news is the event of the change under way. touched is set for one that needs none.
	news    *audit.Event
	touched bool
}

func (e *Entry) entry() *Entry { return e }

// become enters a state in which nobody has work on it, unless that is set afterwards.
func (e *Entry) become(state receipt.Standing, reason string) {
	e.State, e.Reason, e.private.Owner, e.private.Due = state, reason, "", time.Time{}
	e.news = &audit.Event{Action: string(state), Reason: reason}
}

// An actor is the run on whose word something is done.
type actor struct {
	tenant, sandbox, receipt, runID string
}

func (e *Entry) by(a actor) {
	e.Tenant, e.Sandbox, e.Receipt, e.RunID = a.tenant, a.sandbox, a.receipt, a.runID
}

// A Record is a [Grant], a [Lease] or an [Effect].
type Record[T any] interface {
	*T
	entry() *Entry
	kind() audit.Kind
	// abandon gives up the work that was in hand.
	abandon()
	states() []receipt.Standing
}

// idOf returns a UUID (RFC 9562, version 8), which is what providers take for a key.
func idOf(parts ...string) string {
	b := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	b[6], b[8] = b[6]&0x0f|0x80, b[8]&0x3f|0x80
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:16])
}

func read[T any, P Record[T]](row *Row) (r T, err error) {
	if e := P(&r).entry(); row != nil {
		if err, e.private = json.Unmarshal([]byte(row.Body), &r), row.Private; e.Version > Version {
			err = fmt.Errorf("the %s %s is a newer hotcell's: upgrade this one", row.Kind, row.ID)
		}
	}
	return r, err
}

// change has apply change a record, whose state is empty if it is new, and returns once that is on
// disk. An outcome is recorded even if whoever waited for it has gone.
func change[T any, P Record[T]](ctx context.Context, b *Broker, id string, apply func(P) error) (T, error) {
	return commit(ctx, b, id, true, apply)
}

// touch is change for what a loss of power ends anyway, so it does not wait for the disk.
func touch(ctx context.Context, b *Broker, id string, apply func(*Grant) error) (Grant, error) {
	return commit(ctx, b, id, false, apply)
}

func commit[T any, P Record[T]](ctx context.Context, b *Broker, id string, durable bool, apply func(P) error) (r T, _ error) {
	err := b.Ledger.Change(context.WithoutCancel(ctx), id, durable, func(row *Row) (_ *Row, _ *audit.Event, err error) {
		e := P(&r).entry()
		if r, err = read[T, P](row); err == nil {
			e.ID = id
			err = apply(&r)
		}
		news := e.news
		if err != nil || news == nil && !e.touched {
			return nil, nil, err
		}
		if e.Version, e.Updated, e.news, e.touched = Version, time.Now().UTC(), nil, false; row == nil {
			e.Created = e.Updated.Truncate(time.Microsecond)
		}
		if news != nil {
			news.Kind, news.Tenant, news.Sandbox, news.Subject, news.Name = P(&r).kind(), e.Tenant, e.Sandbox, id, e.Name
			news.Caller = audit.Caller{Run: e.RunID, Key: audit.CallerOf(ctx).Key}
		}
		body, err := json.Marshal(r)
		return &Row{P(&r).kind(), id, e.Tenant, e.Sandbox, e.Receipt, e.State, e.Created, string(body), e.private}, news, err
	})
	return r, err
}

// List returns the grants, leases or effects that match, newest first.
func List[T any, P Record[T]](ctx context.Context, b *Broker, f Filter) ([]T, error) {
	f.Kind = P(nil).kind()
	rows, err := b.Ledger.Find(ctx, f)
	all := make([]T, len(rows))
	for i := range rows {
		if all[i], err = read[T, P](&rows[i]); err != nil {
			return nil, err
		}
	}
	return all, err
}

// Page is [List] for a caller's filter, which has a limit. It also returns the token of the next page, if there is one.
func Page[T any, P Record[T]](ctx context.Context, b *Broker, f Filter) (page []T, next string, err error) {
	if states := P(nil).states(); f.State != "" && !slices.Contains(states, f.State) {
		return nil, "", refuse(http.StatusBadRequest, "no %s is %.40q: choose from %v", P(nil).kind(), f.State, states)
	}
	limit := f.Limit
	f.Limit++
	if page, err = List[T, P](ctx, b, f); len(page) > limit {
		last := P(&page[limit-1]).entry()
		page, next = page[:limit], fmt.Sprint(last.Created.UnixMicro(), ".", last.ID)
	}
	return page, next, err
}

// Get returns one of a tenant's, or of anyone's if tenant is empty.
func Get[T any, P Record[T]](ctx context.Context, b *Broker, tenant, id string) (r T, _ error) {
	found, err := List[T, P](ctx, b, Filter{Tenant: tenant, ID: id, Limit: 1})
	if err != nil {
		return r, err
	} else if id == "" || len(found) == 0 {
		return r, refuse(http.StatusNotFound, "there is no %s %.100q", P(nil).kind(), id)
	}
	return found[0], nil
}
