package broker

import (
	"context"
	"encoding/json"
	"net/http"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/broker/operation"
	"github.com/hotcell-sandbox/hotcell/internal/egress/secret"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
)

const (
	// mostAttempts bounds how often a write that has failed is sent again.
	mostAttempts = 100
	// awaitPeriod is how often a call looks whether the same write, from another, has ended.
	awaitPeriod = 25 * time.Millisecond
)

// A write is one call for an effect.
type write struct {
	*operation.Operation
	operation.Call
	actor            actor
	key, compensates string
	// credential returns the operation's, and all values that a reply must not show.
	credential func(context.Context) (secret.Value, []string, error)
	// grant is nil for a person's. paid is told of each use that is taken of it.
	grant *hold
	paid  func()

	// stored is the JSON of the arguments, and group what the same write has under any id.
	stored []byte
	group  string
}

// survey returns the write's effect, whose state is empty if there is none, and the same write under
// another id, if that is pending or unknown. Code that retries often makes up a new key each time.
func (b *Broker) survey(ctx context.Context, w *write, changing bool) (e, twin Effect, _ error) {
	for _, f := range []Filter{{ID: w.Effect}, {Group: w.group, State: receipt.Pending}, {Group: w.group, State: receipt.Unknown}} {
		f.Limit, f.Changing = 1, changing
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
		e, twin, err := b.survey(ctx, w, false)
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
			return e, false, conflict("the same write, as effect %s, has an unknown outcome: have that reconciled, or call with its key if it had one", twin.ID)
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
	var e Effect
	if w.grant != nil {
		e, sent, err = b.pay(ctx, w, seen)
	} else {
		e, sent, err = b.claim(ctx, w, seen, "")
	}
	if !sent {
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

// pay is claim, for a use of the grant unless that has sent this effect before.
func (b *Broker) pay(ctx context.Context, w *write, seen Effect) (_ Effect, claimed bool, _ error) {
	g := w.grant
	g.writing.Lock()
	defer g.writing.Unlock()
	// Another call may have had its turn first, and with it the last use.
	if free, err := b.isFree(ctx, w, &seen, false); !free {
		return seen, false, err
	}
	owes, take := seen.Grant != g.id, g.check
	if owes {
		take = g.spend
	}
	if err := take(ctx); err != nil {
		return seen, false, err
	}
	e, claimed, err := b.claim(ctx, w, seen, g.id)
	if owes && claimed {
		w.paid()
	} else if owes {
		g.refund(ctx)
	}
	return e, claimed, err
}

// isFree reports whether the effect is still as it was seen, and has no twin.
func (b *Broker) isFree(ctx context.Context, w *write, seen *Effect, changing bool) (bool, error) {
	now, twin, err := b.survey(ctx, w, changing)
	return err == nil && now.State == seen.State && now.Attempts == seen.Attempts && twin.State == "", err
}

// claim puts the effect on disk as pending. Of all who have seen it in one state, only one succeeds.
func (b *Broker) claim(ctx context.Context, w *write, seen Effect, grant string) (_ Effect, claimed bool, _ error) {
	self, err := b.Peers.Self()
	if err != nil {
		return seen, false, err
	}
	e, err := change(ctx, b, w.Effect, func(e *Effect) (err error) {
		if ctx.Err() != nil {
			return errUnsent(ctx)
		}
		// No other change can come meanwhile, so this holds for its twins too.
		if claimed, err = b.isFree(ctx, w, &seen, true); claimed {
			e.by(w.actor)
			e.Name, e.Subject, e.Audience, e.Arguments = w.Name, w.Subject, w.Audience(), w.stored
			e.Key, e.Grant, e.Compensates = w.key, grant, w.compensates
			e.settle(receipt.Pending, "", 0, nil)
			e.Attempts, e.private = e.Attempts+1, Private{Owner: self, Due: time.Now().Add(w.Timeout + overdue), Group: w.group}
		}
		return err
	})
	return e, claimed && err == nil, err
}
