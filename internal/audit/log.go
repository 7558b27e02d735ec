package audit

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

const (
	// An event that nobody waits for is written within flushDelay, or lazyDelay.
	flushDelay, lazyDelay = 25 * time.Millisecond, 250 * time.Millisecond
	retryDelay            = time.Second

	// Past busyQueue bytes, new work waits for a flush. Past fullQueue, a log that is failing
	// counts events and drops them.
	busyQueue, fullQueue = 256 << 10, 64 << 20
	// paceBurst is above the largest event.
	paceBurst = 32 << 20
)

// A Log queues events and writes them in batches, in order. Whoever waits for one writes
// all that are there, so many callers share one commit. Its fields are set before use.
type Log struct {
	// Append writes all of the entries, or none.
	Append func([]Entry) error
	// Lazy is for a process whose start must not wait. It flushes before it ends.
	Lazy bool
	// Pace, if set, gives the bytes a second that a tenant may add. Zero is no bound.
	Pace func(tenant string) int64
	// Observe, if set, sees each event as it is recorded. It must not wait.
	Observe func(*Event)
	// HashOnly leaves out the text of commands and cells. It may change at any time.
	HashOnly atomic.Bool

	flushing sync.Mutex

	mu      sync.Mutex
	queue   []Entry
	size    int
	lost    int64
	timer   *time.Timer
	failure error
	paces   map[string]*rate.Limiter
}

// record fails if it has dropped the event.
func (l *Log) record(e *Event) error {
	if e.Command != nil && l.HashOnly.Load() {
		hashed := *e.Command
		hashed.Argv, hashed.Code, e.Command = nil, "", &hashed
	}
	entry := NewEntry(e)
	if l.Observe != nil {
		l.Observe(e)
	}
	l.Charge(e.Tenant, len(entry.Body))
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.size > fullQueue && l.failure != nil {
		l.lost++
		return l.failure
	}
	l.queue, l.size = append(l.queue, entry), l.size+len(entry.Body)
	if l.Lazy {
		l.flushAfter(lazyDelay)
	} else {
		l.flushAfter(flushDelay)
	}
	return nil
}

// Charge counts bytes toward a tenant's pace.
func (l *Log) Charge(tenant string, bytes int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if pace := l.pace(tenant); pace != nil {
		pace.ReserveN(time.Now(), min(bytes, paceBurst))
	}
}

// flushAfter and pace are called with the lock held.
func (l *Log) flushAfter(delay time.Duration) {
	if l.timer == nil {
		l.timer = time.AfterFunc(delay, func() { _ = l.Flush() }) // Err has it
	}
}

func (l *Log) pace(tenant string) *rate.Limiter {
	if l.Pace == nil || l.Pace(tenant) <= 0 {
		return nil
	} else if l.paces == nil {
		l.paces = map[string]*rate.Limiter{}
	}
	if limit := rate.Limit(l.Pace(tenant)); l.paces[tenant] == nil {
		l.paces[tenant] = rate.NewLimiter(limit, paceBurst)
	} else if l.paces[tenant].Limit() != limit {
		l.paces[tenant].SetLimit(limit)
	}
	return l.paces[tenant]
}

func (l *Log) ready(ctx context.Context, tenant string) error {
	l.mu.Lock()
	pace, busy := l.pace(tenant), l.size > busyQueue
	l.mu.Unlock()
	if busy && l.Err() == nil {
		_ = l.Flush() // Err has it
	}
	for pace != nil && pace.Tokens() < 0 {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(flushDelay):
		}
	}
	return l.Err()
}

// Flush returns once all that has been recorded is written. What fails is tried again.
func (l *Log) Flush() error {
	l.flushing.Lock()
	defer l.flushing.Unlock()
	l.mu.Lock()
	batch, size, lost := l.queue, l.size, l.lost
	if l.queue, l.lost = nil, 0; l.timer != nil {
		l.timer.Stop()
		l.timer = nil
	}
	l.mu.Unlock()
	if len(batch) == 0 && lost == 0 {
		return nil
	}
	written := batch
	if lost > 0 {
		written = append(written, NewEntry(&Event{Kind: KindLog, Action: Lost, Count: lost, Reason: ErrUnwritable.Error()}))
	}
	err := l.Append(written)

	l.mu.Lock()
	defer l.mu.Unlock()
	if l.failure = nil; err == nil {
		l.size -= size
	} else {
		l.failure, l.queue, l.lost = fmt.Errorf("%w: %w", ErrUnwritable, err), append(batch, l.queue...), l.lost+lost
		l.flushAfter(retryDelay)
	}
	return l.failure
}

// Err returns why the last write failed, if it did.
func (l *Log) Err() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.failure
}
