package broker

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/receipt"
)

// A grant's look-ups are so many a second, after a burst.
const lookupRate, lookupBurst = 20, 200

// lookUp asks the provider about an effect that is unknown, and records what that shows.
func (b *Broker) lookUp(ctx context.Context, w *write, e Effect) (Effect, error) {
	if w.grant != nil && w.grant.lookups.Wait(ctx) != nil {
		return e, errUnsent(ctx)
	}
	value, hidden, err := w.credential(ctx)
	if err != nil {
		return e, err
	}
	w.Call.Secret = value.Reveal
	// From before the question, since the write may arrive while the answer is on its way.
	early := time.Until(e.Lost.Add(w.Lookup.Settle))
	a := send(ctx, w.Timeout, hidden, func(ctx context.Context) (*http.Request, error) { return w.Lookup.Request(ctx, w.Call) })
	happened, result, err := w.Lookup.Read(a.status, a.result)
	if happened && !w.Lookup.ByID {
		if same, unread := List[Effect](ctx, b, Filter{Group: e.private.Group, State: receipt.Confirmed, Limit: 1}); len(same) > 0 || unread != nil {
			err = errors.New("the look-up goes by the arguments, and may have found an earlier write with the same")
		}
	}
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
