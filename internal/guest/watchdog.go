package guest

import (
	"sync"
	"time"
)

// An excuse is a time during which the host itself has stopped the agent.
type excuse struct {
	mu      sync.Mutex
	stopped bool
	ended   time.Time
}

// Excuse tells the client that the host has stopped the agent, or has let it go on. Meanwhile
// requests wait, and afterwards each has its whole time again. [Client.Terminate] and
// [Client.Abort] accept no excuse.
func (c *Client) Excuse(stopped bool) {
	e := &c.excuse
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.stopped {
		e.ended = time.Now()
	}
	e.stopped = stopped
}

// covers reports whether the agent was stopped at any time in the last d.
func (e *excuse) covers(d time.Duration) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.stopped || !e.ended.IsZero() && time.Since(e.ended) < d
}

// A watchdog closes the channel unless it is stopped in time.
type watchdog struct {
	mu sync.Mutex
	// timer is nil once it has been stopped.
	timer *time.Timer
}

func (c *Client) watchdog(limit time.Duration) *watchdog {
	w := new(watchdog)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.timer = time.AfterFunc(limit, func() {
		if c.excuse.covers(limit) {
			w.Reset(limit)
			return
		}
		c.silent.Store(true)
		c.Close()
	})
	return w
}

func (w *watchdog) Reset(limit time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.timer != nil {
		w.timer.Reset(limit)
	}
}

func (w *watchdog) Stop() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.timer.Stop()
	w.timer = nil
}
