package egress

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/receipt"
)

// MaxListed bounds the allowed decisions that are kept, and apart from them the
// denied ones, so that a flood of one kind cannot hide the other.
const MaxListed = 10_000

// maxText bounds each text in a record that the guest had a hand in.
const maxText = 512

// openAfter is how long traffic flows before an observer is told of it, ahead of its end.
const openAfter = 250 * time.Millisecond

// An Observer is told of every decision.
type Observer interface {
	// Ready comes before traffic that a rule allows, and may hold it up or refuse it.
	Ready(ctx context.Context) error
	// Decided must not wait. Traffic that lasts comes twice, and is open the first time.
	Decided(d receipt.Decision, open bool)
}

// Observe sets the gateway's observer.
func (g *Gateway) Observe(o Observer) { g.log.observer.Store(&o) }

// A log holds one record for each decision.
type log struct {
	sandbox  string
	observer atomic.Pointer[Observer]

	mu              sync.Mutex
	decisions       []receipt.Decision
	allowed, denied int64
	// secrets names those that have been put into a request.
	secrets map[string]bool
}

func (l *log) start(d destination, via receipt.Via) *receipt.Decision {
	return &receipt.Decision{Time: time.Now().UTC(), Sandbox: l.sandbox, Host: d.host(), Port: d.port, Via: via}
}

// open comes before allowed traffic, and over before its record is added.
func (l *log) open(ctx context.Context, record *receipt.Decision) (over func() bool, _ error) {
	o := l.observer.Load()
	if o == nil {
		return func() bool { return false }, nil
	} else if err := (*o).Ready(ctx); err != nil {
		return nil, &denial{reason: "it could not be recorded"}
	}
	d := *record
	d.Allowed, d.Method, d.Path = true, clip(d.Method), clip(d.Path)
	return time.AfterFunc(openAfter, func() { (*o).Decided(d, true) }).Stop, nil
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
	if o := l.observer.Load(); o != nil {
		(*o).Decided(*record, false)
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	for _, name := range record.Secrets {
		l.secrets[name] = true
	}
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
