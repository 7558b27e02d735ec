//go:build linux

package api

import (
	"maps"
	"net/http"
	"sync"

	"golang.org/x/time/rate"

	"github.com/hotcell-sandbox/hotcell/internal/admission"
	"github.com/hotcell-sandbox/hotcell/internal/api/rest"
)

// The bounds on the requests of one tenant, and on those to one sandbox.
const (
	maxRate     = 1000
	maxBurst    = 5000
	maxInFlight = 1024
	// A tenant also has those that wait for room.
	maxOfTenant = maxInFlight + admission.MostEach
)

// A pacer bounds the requests of each of any number of callers.
type pacer struct {
	mu      sync.Mutex
	callers map[string]*pace
	// sweepAt is the number of callers at which the quiet ones are next forgotten.
	sweepAt int
}

type pace struct {
	*rate.Limiter
	inFlight int
}

// admit counts a request, until done is called.
func (p *pacer) admit(caller string, most int) (done func(), err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	c := p.callers[caller]
	if c == nil {
		p.sweep()
		c = &pace{Limiter: rate.NewLimiter(maxRate, maxBurst)}
		p.callers[caller] = c
	}
	if c.inFlight >= most || !c.Allow() {
		return nil, rest.Errorf(http.StatusTooManyRequests, "%s may have %d requests a second, and %d at once: slow down", caller, maxRate, most)
	}
	c.inFlight++
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		c.inFlight--
	}, nil
}

func (p *pacer) sweep() {
	if p.callers == nil {
		p.callers = map[string]*pace{}
	}
	if len(p.callers) >= p.sweepAt {
		maps.DeleteFunc(p.callers, func(_ string, c *pace) bool { return c.inFlight == 0 && c.Tokens() >= maxBurst })
		p.sweepAt = 2*len(p.callers) + 1024
	}
}
