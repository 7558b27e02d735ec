package supervisor

import (
	"encoding/json"

	"github.com/hotcell-sandbox/hotcell/internal/audit"
	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
)

// Rehearse does what a process's first sandbox would otherwise wait for: package json studies each
// type when it first meets it, and the first signature loads the key and the curve's tables. It is for
// another processor to do beside [Supervisor.Provision], and goes in the order of need.
func (s *Supervisor) Rehearse() {
	for _, message := range []any{new(receipt.Receipt), new(audit.Event), new(wire.Request), new(wire.Reply)} {
		_, _ = json.Marshal(message) //nolint:errchkjson // The result is of no use.
	}
	_ = s.State.Keys.Prepare() // the receipt reports a failure
}
