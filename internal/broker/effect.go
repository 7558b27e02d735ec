package broker

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"sync"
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
	// Grant is the one that last sent it.
	Grant string `json:"grant,omitempty"`
	// Attempts counts the times that it was sent, and Lost is when the last became unknown.
	Attempts int       `json:"attempts"`
	Lost     time.Time `json:"lost,omitzero"`
	// Status and Result are of the provider's reply, or of the look-up's.
	Status int             `json:"status,omitempty"`
	Result json.RawMessage `json:"result,omitempty"`
	// Compensates is the effect that this one makes up for, and Compensation the one that does so for this.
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
	// credential returns the operation's, and all values that a reply must not show.
	credential func(context.Context) (secret.Value, []string, error)
	// pay takes a use of the grant, if there is one. turn is held from then until the effect is on record.
	grant string
	pay   func(context.Context) error
	turn  *sync.Mutex

	// stored is the JSON of the arguments, and group what the same write has under any id.
	stored []byte
	group  string
}

// survey returns the write's effect, whose state is empty if there is none, and the same write under
// another id, if that is pending or unknown. Code that retries often makes up a new key each time.
func (b *Broker) survey(ctx context.Context, w *write) (e, twin Effect, _ error) {
	for _, f := range []Filter{{ID: w.Effect}, {Group: w.group, State: receipt.Pending}, {Group: w.group, State: receipt.Unknown}} {
		f.Limit = 1
		switch found, err := List[Effect](ctx, b, f); {
		case err != nil:
			return Effect{}, Effect{}, err
		case len(found) > 0 && found[0].ID == w.Effect:
			e = found[0]
		case len(found) > 0 && w.compensates == "":
			twin = found[0]
		}
	}
	return e, twin, nil
}

// perform carries an effect as far as it can safely go. It sends it only if it is new or has
// failed, at most once, and reports whether it did.
func (b *Broker) perform(ctx context.Context, w *write) (_ Effect, sent bool, _ error) {
	w.stored, _ = json.Marshal(w.Arguments) // they have been JSON
	w.group = idOf(w.Tenant, w.Subject, w.Name, string(w.stored))
	for reconciled := false; ; {
		e, twin, err := b.survey(ctx, w)
		// The operator may mend the declaration of a compensation that has failed.
		bound, due := e.State != "" && (w.compensates == "" || e.State != receipt.NotDone), e.State == "" || e.State == receipt.NotDone
		switch {
		case err != nil:
			return e, false, err
		case bound && e.private.Group != w.group:
			return Effect{}, false, conflict("the key has been used for %s with other arguments, as effect %s: give a new write a new key", w.Name, e.ID)
		case bound && e.Audience != w.Audience():
			return Effect{}, false, conflict("effect %s went to another provider than the one that %s now has: give a new write a new key", e.ID, w.Name)
		case e.State == receipt.Pending, due && twin.State == receipt.Pending:
			select {
			case <-ctx.Done():
				return e, false, errUnsent(ctx)
			case <-time.After(awaitPeriod):
			}
		case e.State == receipt.Unknown && w.Lookup != nil && !reconciled:
			if e, err = b.lookUp(ctx, w, e); err != nil {
				return e, false, err
			}
			reconciled = true
		case !due, bound && e.Attempts >= mostAttempts:
			return e, false, nil
		case twin.State == receipt.Unknown:
			return e, false, conflict("the same write, as effect %s, has an unknown outcome: call with the key that it had, or have it reconciled", twin.ID)
		default:
			if e, sent, err = b.attempt(ctx, w, e); sent || err != nil {
				return e, sent, err
			}
		}
	}
}

func errUnsent(ctx context.Context) error {
	return refuse(http.StatusServiceUnavailable, "this call sent nothing: %v", context.Cause(ctx))
}

// attempt sends an effect, unless things are no longer as they were seen.
func (b *Broker) attempt(ctx context.Context, w *write, seen Effect) (_ Effect, sent bool, _ error) {
	value, hidden, err := w.credential(ctx)
	if err != nil {
		return seen, false, err
	}
	e, claimed, err := b.claim(ctx, w, seen)
	if err != nil || !claimed {
		return seen, false, err
	}
	w.Call.Secret = value.Reveal
	// Counted from the record, so that a process that was stopped sends nothing once others have given it up.
	ctx, cancel := context.WithDeadlineCause(ctx, e.Updated.Add(w.Timeout), errSilence(w.Timeout))
	defer cancel()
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
		return e, true, nil // it has been sent, which matters more
	}
	settled.Result = a.result
	return settled, true, nil
}

// claim puts the effect on disk as pending. Of all who have seen it in one state, only one succeeds.
func (b *Broker) claim(ctx context.Context, w *write, seen Effect) (_ Effect, claimed bool, _ error) {
	isAsSeen := func(e *Effect) bool { return e.State == seen.State && e.Attempts == seen.Attempts }
	w.turn.Lock()
	defer w.turn.Unlock()
	now, twin, err := b.survey(ctx, w)
	if err != nil || !isAsSeen(&now) || twin.State != "" {
		return seen, false, err
	}
	self, err := b.Peers.Self()
	// A grant pays once for each effect that it sends.
	if err == nil && w.grant != "" && w.grant != now.Grant {
		err = w.pay(ctx)
	}
	if err != nil {
		return seen, false, err
	}
	e, err := change(ctx, b, w.Effect, func(e *Effect) error {
		if ctx.Err() != nil {
			return errUnsent(ctx)
		} else if claimed = isAsSeen(e); claimed {
			e.by(w.actor)
			e.Name, e.Subject, e.Audience, e.Arguments = w.Name, w.Subject, w.Audience(), w.stored
			e.Key, e.Grant, e.Compensates = w.key, w.grant, w.compensates
			e.settle(receipt.Pending, "", 0, nil)
			e.Attempts, e.private = e.Attempts+1, Private{Owner: self, Due: time.Now().Add(w.Timeout + overdue), Group: w.group}
		}
		return nil
	})
	return e, claimed, err
}

// lookUp asks the provider about an effect that is unknown, and records what that shows.
func (b *Broker) lookUp(ctx context.Context, w *write, e Effect) (Effect, error) {
	value, hidden, err := w.credential(ctx)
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
