package egress

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/receipt"
)

// MaxListed bounds the allowed decisions that are kept, and apart from them the
// denied ones, so that a flood of one kind cannot hide the other.
const MaxListed = 10_000

// maxText bounds each text in a record that the guest had a hand in.
const maxText = 512

// A log holds one record for each decision.
type log struct {
	sandbox string

	mu              sync.Mutex
	decisions       []receipt.Decision
	allowed, denied int64
}

func (l *log) start(d destination, via receipt.Via) *receipt.Decision {
	return &receipt.Decision{Time: time.Now().UTC(), Sandbox: l.sandbox, Host: d.host(), Port: d.port, Via: via}
}

// add finishes a record with how things went: nil, a denial or a failure.
func (l *log) add(record *receipt.Decision, outcome error) {
	denied, isDenial := errors.AsType[*denial](outcome)
	if isDenial {
		if record.Fix, outcome = denied.fix, denied; denied.address.IsValid() {
			record.Address = denied.address.String()
		}
	}
	if record.Allowed = !isDenial && record.Rule != ""; outcome != nil {
		record.Reason = clip(outcome.Error())
	}
	record.Method, record.Path = clip(record.Method), clip(record.Path)

	l.mu.Lock()
	defer l.mu.Unlock()
	count := &l.denied
	if record.Allowed {
		count = &l.allowed
	}
	if *count++; *count <= MaxListed {
		l.decisions = append(l.decisions, *record)
	}
}

// clip copies, so that a record does not keep a whole request alive.
func clip(text string) string { return fmt.Sprintf("%.*s", maxText, text) }

func (l *log) latestDenied(most int) (denied []receipt.Decision) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, d := range slices.Backward(l.decisions) {
		if !d.Allowed && len(denied) < most {
			denied = append(denied, d)
		}
	}
	slices.Reverse(denied)
	return denied
}

func (l *log) network() receipt.Network {
	l.mu.Lock()
	defer l.mu.Unlock()
	slices.SortStableFunc(l.decisions, func(a, b receipt.Decision) int { return a.Time.Compare(b.Time) })
	return receipt.Network{Decisions: l.decisions, UnlistedAllowed: max(l.allowed-MaxListed, 0), UnlistedDenied: max(l.denied-MaxListed, 0)}
}
