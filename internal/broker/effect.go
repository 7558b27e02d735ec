package broker

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/audit"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
)

// maxKept bounds the result that the ledger keeps.
const maxKept = 64 << 10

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
