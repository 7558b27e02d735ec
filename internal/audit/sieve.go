package audit

import (
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// The bounds on refusals and denials, which cost their author nothing.
const (
	SieveBurst = 10_000
	SieveRate  = 10
)

// A Sieve lists events of one source while they come slowly enough, and counts the rest
// in an event each second. The zero one is ready.
type Sieve struct {
	mu      sync.Mutex
	pace    *rate.Limiter
	omitted int64
	// of is the trail of the first that was omitted.
	of    Trail
	timer *time.Timer
}

// Record records or counts an event.
func (s *Sieve) Record(t Trail, e Event) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.pace == nil {
		s.pace = rate.NewLimiter(SieveRate, SieveBurst)
	}
	if s.pace.Allow() {
		t.Record(e)
	} else if s.omitted++; s.omitted == 1 {
		s.of, s.timer = t, time.AfterFunc(time.Second, s.Settle)
	}
}

// Settle records the count so far.
func (s *Sieve) Settle() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.omitted > 0 {
		s.timer.Stop()
		s.of.Record(Event{Kind: KindLog, Action: Omitted, Count: s.omitted})
		s.omitted = 0
	}
}
