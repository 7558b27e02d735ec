package broker

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/audit"
	"github.com/hotcell-sandbox/hotcell/internal/broker/operation"
	"github.com/hotcell-sandbox/hotcell/internal/egress/secret"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
)

const (
	// maxKept bounds the result that the ledger keeps.
	maxKept = 64 << 10
	// mostAttempts bounds how often a write that has failed is sent again.
	mostAttempts = 20
	// awaitPeriod is how often a call looks whether the same write, from another, has ended.
	awaitPeriod = 25 * time.Millisecond
)

// An Effect is one write. Its id goes out as its idempotency key.
type Effect struct {
	Entry
	Subject   string          `json:"subject,omitempty"`
	Audience  string          `json:"audience"`
	Arguments json.RawMessage `json:"arguments"`
	// Key is the sandbox's own name for it, if it gave one.
	Key string `json:"key,omitempty"`
	// Attempts counts the times that it was sent, and Lost is when the last became unknown.
	Attempts int       `json:"attempts"`
	Lost     time.Time `json:"lost,omitzero"`
	// Status and Result are of the provider's reply, or of the look-up's.
	Status int             `json:"status,omitempty"`
	Result json.RawMessage `json:"result,omitempty"`
	// Compensates is the effect that this one makes up for, and Compensation the latest that does so for this.
	Compensates  string `json:"compensates,omitempty"`
	Compensation string `json:"compensation,omitempty"`
}

func (*Effect) kind() audit.Kind { return audit.KindEffect }

func (*Effect) states() []receipt.Standing {
	return []receipt.Standing{receipt.Pending, receipt.Confirmed, receipt.NotDone, receipt.Unknown}
}

func (e *Effect) abandon() { e.settle(receipt.Unknown, "hotcell did not see how it ended", 0, nil) }

func (e *Effect) settle(state receipt.Standing, reason string, status int, result json.RawMessage) {
	if len(result) > maxKept {
		result, reason = nil, fmt.Sprintf("%s; a result over %d KiB is not kept", reason, maxKept>>10)
	}
	e.become(state, reason)
	if e.Status, e.Result = status, result; state == receipt.Unknown {
		e.Lost = time.Now().UTC()
	}
}

// A write is one call for an effect.
type write struct {
	*operation.Operation
	operation.Call
	actor            actor
	key, compensates string
	// credential returns the operation's, and all values that a reply must not show. It is told
	// whether this is for an effect that the ledger does not have.
	credential func(ctx context.Context, isNew bool) (secret.Value, []string, error)
}

// perform carries an effect as far as it can safely go. It sends it only if it is new or has
// failed, at most once, and reports whether it did.
func (b *Broker) perform(ctx context.Context, w *write) (e Effect, sent bool, _ error) {
	arguments, err := json.Marshal(w.Arguments)
	if err != nil {
		return e, false, err
	}
	group := idOf(w.Tenant, w.Subject, w.Name, string(arguments))
	for reconciled := false; ; {
		found, err := List[Effect](ctx, b, Filter{ID: w.Effect})
		if e = (Effect{}); len(found) > 0 {
			e = found[0]
		}
		switch {
		case err != nil:
			return Effect{}, false, err
		case e.State != "" && e.private.Group != group:
			return Effect{}, false, conflict("the key has been used for %s with other arguments, as effect %s: give a new write a new key", w.Name, e.ID)
		case e.State != "" && e.Audience != w.Audience():
			return Effect{}, false, conflict("effect %s went to another provider than the one that %s now has: give a new write a new key", e.ID, w.Name)
		case e.State == receipt.Pending:
			select {
			case <-ctx.Done():
				return e, false, nil
			case <-time.After(awaitPeriod):
			}
		case e.State == receipt.Unknown && w.Lookup != nil && !reconciled:
			if e, err = b.lookUp(ctx, w, e); err != nil {
				return e, false, err
			}
			reconciled = true
		case e.State == receipt.Unknown, e.State == receipt.Confirmed, e.Attempts >= mostAttempts:
			return e, false, nil
		default:
			if e, sent, err = b.attempt(ctx, w, e, arguments, group); sent || err != nil {
				return e, sent, err
			}
		}
	}
}

// attempt sends an effect, unless it is no longer as it was seen.
func (b *Broker) attempt(ctx context.Context, w *write, seen Effect, arguments []byte, group string) (_ Effect, sent bool, _ error) {
	// Code that retries often makes up a new key each time.
	if twins, err := List[Effect](ctx, b, Filter{Group: group, State: receipt.Unknown, Limit: 1}); err != nil {
		return seen, false, err
	} else if len(twins) > 0 && twins[0].ID != w.Effect && w.compensates == "" {
		return seen, false, conflict("the same write, as effect %s, has an unknown outcome: call with the key that it had, or have it reconciled", twins[0].ID)
	}
	value, hidden, err := w.credential(ctx, seen.State == "")
	if err != nil {
		return seen, false, err
	}
	self, err := b.Peers.Self()
	if err != nil {
		return seen, false, err
	}
	e, err := change(ctx, b, w.Effect, func(e *Effect) error {
		if ctx.Err() != nil {
			return refuse(http.StatusServiceUnavailable, "it was not sent: %v", context.Cause(ctx))
		} else if sent = e.State == seen.State && e.Attempts == seen.Attempts; sent {
			e.by(w.actor)
			e.Name, e.Subject, e.Audience, e.Arguments, e.Key, e.Compensates = w.Name, w.Subject, w.Audience(), arguments, w.key, w.compensates
			e.settle(receipt.Pending, "", 0, nil)
			e.Attempts, e.private = e.Attempts+1, Private{Owner: self, Due: time.Now().Add(w.Timeout + overdue), Group: group}
		}
		return nil
	})
	if err != nil || !sent {
		return seen, false, err
	}

	w.Call.Secret = value.Reveal
	a := send(ctx, w.Timeout, hidden, func(ctx context.Context) (*http.Request, error) { return w.Request(ctx, w.Call) })
	state, reason := a.verdict()
	settled, err := change(ctx, b, e.ID, func(now *Effect) error {
		// The provider's own word stands over a guess that was made meanwhile.
		if now.Attempts == e.Attempts && (now.State == receipt.Pending || state != receipt.Unknown) {
			now.settle(state, reason, a.status, a.result)
		}
		return nil
	})
	if err != nil {
		// That is what the ledger will come to say.
		e.State, e.Reason = receipt.Unknown, errLedger.Error()
		return e, true, nil //nolint:nilerr // It has been sent, which matters more.
	}
	settled.Result = a.result
	return settled, true, nil
}

// lookUp asks the provider about an effect that is unknown, and records what that shows.
func (b *Broker) lookUp(ctx context.Context, w *write, e Effect) (Effect, error) {
	value, hidden, err := w.credential(ctx, false)
	if err != nil {
		return e, err
	}
	w.Call.Secret = value.Reveal
	// From before the question, since the write may arrive while the answer is on its way.
	early := time.Until(e.Lost.Add(w.Lookup.Settle))
	a := send(ctx, w.Timeout, hidden, func(ctx context.Context) (*http.Request, error) { return w.Lookup.Request(ctx, w.Call) })
	happened, result, err := w.Lookup.Read(a.status, a.result)
	return change(ctx, b, e.ID, func(now *Effect) error {
		var doubt string
		switch {
		case now.State != receipt.Unknown || now.Attempts != e.Attempts:
		case a.fault != "":
			doubt = "the look-up failed: " + a.fault
		case err != nil:
			doubt = err.Error()
		case happened:
			now.settle(receipt.Confirmed, "the look-up found it", a.status, result)
		case early > 0:
			doubt = "the look-up did not find it, but it may yet arrive until " + e.Lost.Add(w.Lookup.Settle+time.Second).Format(time.RFC3339)
		default:
			now.settle(receipt.NotDone, "the look-up did not find it", 0, nil)
		}
		if doubt != "" && doubt != now.Reason {
			now.become(receipt.Unknown, doubt)
		}
		return nil
	})
}
