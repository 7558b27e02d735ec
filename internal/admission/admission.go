// Package admission decides whose sandbox starts next. Each takes an amount of the host
// and of its tenant's quota, and waits in a bounded queue until both have room.
package admission

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// MostEach bounds one tenant's part of the queue, so that it has requests left with which
// to make room.
const MostEach = 1000

// recheck is how soon what waits for time to pass, or for the host to ease, is looked at again.
const recheck = 20 * time.Millisecond

// The refusals. An error that is neither is the context's.
var (
	// ErrTooLarge is for what would not fit however long it waited.
	ErrTooLarge = errors.New("the sandbox can never fit")
	ErrFull     = errors.New("there is no room")
)

// A Quota bounds a tenant.
type Quota struct {
	Amount
	// Rate is the sandboxes that it may start a second, on average. Zero is no bound.
	Rate float64
}

// Check returns an [ErrFull] if a tenant's total is past the quota, or if it is ahead of the rate.
func (q Quota) Check(total Amount, hurried bool) error {
	if why := q.obstacle(total, hurried); why != "" {
		return fmt.Errorf("%w: %s", ErrFull, why)
	}
	return nil
}

func (q Quota) obstacle(total Amount, hurried bool) string {
	if over := total.over(q.Amount); over != "" {
		return "the tenant is at its quota of " + over + ": kill a sandbox, or try again later"
	} else if hurried {
		return fmt.Sprintf("the tenant's quota is %g creates a second: slow down", q.Rate)
	}
	return ""
}

// Rules are the operator's word.
type Rules struct {
	Host Amount
	// Queue is how many may wait at once, and Wait for how long.
	Queue int
	Wait  time.Duration
	Quota func(tenant string) Quota
	// Pressed, if set, returns why the host can take no more just now, whatever has been counted.
	Pressed func() string
}

// A Queue is safe for concurrent use, once it has its rules.
type Queue struct {
	mu      sync.Mutex
	rules   Rules
	used    Amount
	tenants map[string]*tenant
	// lines holds the tenants that have any waiting.
	lines    map[*tenant]bool
	waiting  int
	detained int
	arrivals int64
	timer    *time.Timer
}

type tenant struct {
	name string
	used Amount
	pace *rate.Limiter
	line []*waiter
	// detained counts those that wait outside the line.
	detained int
}

type waiter struct {
	need    Amount
	arrival int64
	// decided gets nil once the amount has been taken, or else the refusal.
	decided chan error
}

// SetRules changes the rules for all that have yet to be admitted.
func (q *Queue) SetRules(rules Rules) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.rules = rules; q.tenants == nil {
		q.tenants, q.lines = map[string]*tenant{}, map[*tenant]bool{}
	}
	for t := range q.lines {
		for i := len(t.line) - 1; i >= 0; i-- {
			if err := q.checkSize(t.name, t.line[i].need); err != nil {
				q.decide(t, i, err)
			}
		}
	}
	q.dispatch()
}

// Detain counts one who waits for a quota that is not this host's alone, until leave is called. Such
// waiters have a bound of the queue's size, but no tenant's first is kept out by others'.
func (q *Queue) Detain(name string) (leave func(), _ error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	t := q.tenant(name)
	if q.rules.Queue == 0 || t.detained > 0 && (q.waiting+q.detained >= q.rules.Queue || t.detained+len(t.line) >= MostEach) {
		return nil, fmt.Errorf("%w, and the queue is full: the tenant is at its quota: kill a sandbox, or try again later", ErrFull)
	}
	t.detained, q.detained = t.detained+1, q.detained+1
	return func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		t.detained, q.detained = t.detained-1, q.detained-1
	}, nil
}

func (q *Queue) tenant(name string) *tenant {
	if q.tenants[name] == nil {
		q.tenants[name] = &tenant{name: name}
	}
	return q.tenants[name]
}

func (q *Queue) checkSize(tenant string, need Amount) error {
	if over := need.over(q.rules.Quota(tenant).Amount); over != "" {
		return fmt.Errorf("%w in the tenant's quota of %s: lower its limits", ErrTooLarge, over)
	} else if over := need.over(q.rules.Host); over != "" {
		return fmt.Errorf("%w in the server's %s: lower its limits", ErrTooLarge, over)
	}
	return nil
}

// Admit waits for room, and takes it until release is called.
func (q *Queue) Admit(ctx context.Context, name string, need Amount) (release func(), err error) {
	return q.AdmitAfter(ctx, name, need, 0)
}

// AdmitAfter is Admit for one who has used part of the wait already.
func (q *Queue) AdmitAfter(ctx context.Context, name string, need Amount, waited time.Duration) (release func(), err error) {
	t, w, patience, err := q.join(name, need)
	if err != nil {
		return nil, err
	}
	timeout := time.NewTimer(patience - waited)
	defer timeout.Stop()
	select {
	case err = <-w.decided:
	case <-ctx.Done():
		err = q.giveUp(t, w, context.Cause(ctx))
	case <-timeout.C:
		err = q.giveUp(t, w, nil)
	}
	if err != nil {
		return nil, err
	}
	return sync.OnceFunc(func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		t.used, q.used = t.used.plus(need, -1), q.used.plus(need, -1)
		q.dispatch()
	}), nil
}

func (q *Queue) join(name string, need Amount) (*tenant, *waiter, time.Duration, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if err := q.checkSize(name, need); err != nil {
		return nil, nil, 0, err
	}
	q.arrivals++
	t, w := q.tenant(name), &waiter{need, q.arrivals, make(chan error, 1)}
	t.line, q.lines[t], q.waiting = append(t.line, w), true, q.waiting+1
	q.dispatch()
	// The longest line gives way, so that a tenant cannot keep others out of the queue.
	longest := t
	for other := range q.lines {
		if len(other.line) > len(longest.line) {
			longest = other
		}
	}
	if last := len(longest.line) - 1; last >= 0 && (q.waiting > q.rules.Queue || last >= MostEach) {
		q.decide(longest, last, fmt.Errorf("%w, and the queue is full: %s", ErrFull, q.obstacle(longest)))
	}
	return t, w, q.rules.Wait, nil
}

// giveUp takes a waiter out of its line, unless it has been decided meanwhile. Without a
// cause, its time is up.
func (q *Queue) giveUp(t *tenant, w *waiter, cause error) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	if i := slices.Index(t.line, w); i >= 0 {
		if cause == nil {
			cause = fmt.Errorf("%w after a wait of %v: %s", ErrFull, q.rules.Wait, q.obstacle(t))
		}
		q.decide(t, i, cause)
		q.dispatch()
	}
	return <-w.decided
}

func (q *Queue) decide(t *tenant, i int, err error) {
	t.line[i].decided <- err
	if t.line, q.waiting = slices.Delete(t.line, i, i+1), q.waiting-1; len(t.line) == 0 {
		delete(q.lines, t)
	}
}

// dispatch admits all that it can. Next is always the tenant that would then have the least of
// the host, and nobody passes it. So a large request holds up only those who have more.
func (q *Queue) dispatch() {
	for {
		var next *tenant
		var least float64
		for t := range q.lines {
			share := t.used.plus(t.line[0].need, 1).shareOf(q.rules.Host)
			if q.overQuota(t) == "" && (next == nil || share < least || share == least && t.line[0].arrival < next.line[0].arrival) {
				next, least = t, share
			}
		}
		if next == nil || q.overHost(next.line[0].need) != "" {
			break
		}
		if need := next.line[0].need; next.pace == nil || next.pace.Allow() {
			next.used, q.used = next.used.plus(need, 1), q.used.plus(need, 1)
			q.decide(next, 0, nil)
		}
	}
	if q.waiting > 0 && q.timer == nil {
		q.timer = time.AfterFunc(recheck, func() {
			q.mu.Lock()
			defer q.mu.Unlock()
			q.timer = nil
			q.dispatch()
		})
	}
}

// overQuota and overHost say what keeps the first of a tenant's line waiting, if anything.
func (q *Queue) overQuota(t *tenant) string {
	quota := q.rules.Quota(t.name)
	if quota.Rate == 0 {
		t.pace = nil
	} else if t.pace == nil || t.pace.Limit() != rate.Limit(quota.Rate) {
		t.pace = rate.NewLimiter(rate.Limit(quota.Rate), int(math.Ceil(quota.Rate)))
	}
	return quota.obstacle(t.used.plus(t.line[0].need, 1), t.pace != nil && t.pace.Tokens() < 1)
}

func (q *Queue) overHost(need Amount) string {
	if over := q.used.plus(need, 1).over(q.rules.Host); over != "" {
		return "the server has given out its " + over + ": kill a sandbox, or try again later"
	} else if q.rules.Pressed != nil {
		return q.rules.Pressed()
	}
	return ""
}

// Fits reports whether the host has room for an amount just now, whoever's it is.
func (q *Queue) Fits(need Amount) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.overHost(need) == ""
}

// Room is about how many more sandboxes the host would take, if they were like those that it has.
func (q *Queue) Room() int64 {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.overHost(Amount{Sandboxes: 1}) != "" {
		return 0
	}
	return int64((1 - min(q.used.shareOf(q.rules.Host), 1)) * float64(q.rules.Host.Apart))
}

func (q *Queue) obstacle(t *tenant) string {
	for _, why := range [...]string{q.overQuota(t), q.overHost(t.line[0].need)} {
		if why != "" {
			return why
		}
	}
	return "tenants that have less come first: try again later"
}

// Use is what a tenant has, and how many more it is waiting for.
type Use struct {
	Amount
	Waiting int
}

// Uses returns each tenant's.
func (q *Queue) Uses() map[string]Use {
	q.mu.Lock()
	defer q.mu.Unlock()
	uses := map[string]Use{}
	for name, t := range q.tenants {
		uses[name] = Use{t.used, len(t.line) + t.detained}
	}
	return uses
}

// Forget drops the record of a tenant that has nothing, and waits for nothing.
func (q *Queue) Forget(name string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	delete(q.tenants, name)
}
