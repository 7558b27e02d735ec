package audit

import (
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// A Sieve lists the refusals or denials of one source while they come slowly enough, and
// counts the rest in an event now and then. They cost their author nothing. The zero one is ready.
type Sieve struct {
	// Fine lists a hundredth as many.
	Fine bool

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
	every, burst := 100*time.Millisecond, 10_000
	if s.Fine {
		every, burst = 100*every, burst/100
	}
	if s.pace == nil {
		s.pace = rate.NewLimiter(rate.Every(every), burst)
	}
	if s.pace.Allow() {
		t.Record(e)
	} else if s.omitted++; s.omitted == 1 {
		s.of, s.timer = t, time.AfterFunc(max(every, time.Second), s.Settle)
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
