package fleet

import (
	"context"
	"runtime"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/hotcell-sandbox/hotcell/internal/audit"
)

// The kernel shares the processors among workloads. But to build a wall or to pass output on is
// the server's own work, of which no cgroup knows whose it is. So while another tenant has lately
// run a command, one that has builds waiting rests after each, and its output has a pace.
const (
	lately = time.Second
	// restFactor is the length of a rest, in builds, up to longestRest.
	restFactor, longestRest = 4, 500 * time.Millisecond
	// outputEach is that pace, in bytes a second for each processor, and its burst.
	outputEach = 8 << 20
)

// An activity knows which two tenants last ran commands, and when.
type activity struct {
	mu   sync.Mutex
	last [2]struct {
		tenant string
		at     time.Time
	}
}

func (a *activity) observe(e *audit.Event) {
	if e.Kind != audit.KindCommand && e.Kind != audit.KindCell && e.Kind != audit.KindExit {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.last[0].tenant != e.Tenant {
		a.last[1] = a.last[0]
	}
	a.last[0].tenant, a.last[0].at = e.Tenant, time.Now()
}

func (a *activity) besides(tenant string) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.last[0].tenant == tenant {
		return time.Since(a.last[1].at) < lately
	}
	return time.Since(a.last[0].at) < lately
}

// turn waits until a tenant may build a wall.
func (f *Fleet) turn(ctx context.Context, t *tenant) (done func(), _ error) {
	t.unbuilt.Add(1)
	defer t.unbuilt.Add(-1)
	select {
	case t.building <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	began := time.Now()
	return func() {
		if t.unbuilt.Load() > 0 && f.activity.besides(t.name) {
			time.AfterFunc(min(restFactor*time.Since(began), longestRest), func() { <-t.building })
		} else {
			<-t.building
		}
	}, nil
}

func newOutputPace() *rate.Limiter {
	return rate.NewLimiter(rate.Limit(outputEach*runtime.NumCPU()), outputEach)
}

// passed follows each piece of a tenant's output.
func (f *Fleet) passed(t *tenant, bytes int) {
	if f.activity.besides(t.name) {
		_ = t.output.WaitN(t.ctx, min(bytes, outputEach)) // it fails only once the tenant's work is ending
	}
}
