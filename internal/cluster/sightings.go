package cluster

import (
	"context"
	"sync"
	"time"
)

// All sightings are forgotten after a while, or once there are too many.
const sightingsLast, mostSightings = 10 * time.Second, 100_000

// Sightings remember which replica has what, to spare each request a query. One that is wrong costs
// a hop, since a request that has been forwarded relies on none. The zero value is ready.
type Sightings struct {
	mu    sync.Mutex
	since time.Time
	at    map[string]*Peer
}

// Recall returns nil for what has not been seen lately.
func (s *Sightings) Recall(ctx context.Context, what string) *Elsewhere {
	s.mu.Lock()
	defer s.mu.Unlock()
	if p := s.at[what]; p != nil && p.life.Err() == nil && len(via(ctx)) == 0 && time.Since(s.since) < sightingsLast {
		return &Elsewhere{To: p}
	}
	return nil
}

// Note remembers one, and returns the way there.
func (s *Sightings) Note(what string, at *Peer) *Elsewhere {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.since) >= sightingsLast || len(s.at) >= mostSightings {
		s.since, s.at = time.Now(), map[string]*Peer{}
	}
	s.at[what] = at
	return &Elsewhere{To: at}
}
