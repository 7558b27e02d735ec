package budget

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// burst is how much unused time a sandbox can save up. It is a cgroup's period.
	burst = 100 * time.Millisecond
	// samplePeriod spaces the readings of a thread's clock, each of which is a system call.
	samplePeriod = time.Millisecond
	// turnLength is how long a thread keeps its seat while none is free.
	turnLength = 5 * time.Millisecond
)

// seats bounds the threads that run in the whole process, and the others queue in order. Go
// ends a process that has 10,000 threads, and its scheduler would make hotcell's own work
// wait behind every busy module. There are spare ones for those that wait on the host's disk.
var seats = sync.OnceValue(func() chan struct{} { return make(chan struct{}, 2*runtime.GOMAXPROCS(0)) })

// CPU meters, throttles and freezes the code of a sandbox. That code runs on a
// [Thread], and must yield often.
type CPU struct {
	rate   float64
	frozen atomic.Bool

	mu      sync.Mutex
	running int
	// thawed is set while frozen, and still until no thread is running either.
	thawed, still chan struct{}
	// paidUntil is when the time used so far will have been earned.
	paidUntil       time.Time
	used, throttled time.Duration
}

// NewCPU returns an account that earns rate seconds a second, or any amount if rate is not above zero.
func NewCPU(rate float64) *CPU { return &CPU{rate: rate} }

// Usage returns the time that threads have run, and have been kept waiting by the rate.
func (c *CPU) Usage() (used, throttled time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.used, c.throttled
}

// Freeze stops each thread at its next yield, and reports whether all had stopped within patience.
func (c *CPU) Freeze(patience time.Duration) bool {
	c.mu.Lock()
	if !c.frozen.Swap(true) {
		c.thawed = make(chan struct{})
	}
	if c.running > 0 && c.still == nil {
		c.still = make(chan struct{})
	}
	still := c.still
	c.mu.Unlock()
	if still == nil {
		return true
	}
	select {
	case <-still:
		return true
	case <-time.After(patience):
		return false
	}
}

// Thaw undoes Freeze.
func (c *CPU) Thaw() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.frozen.Swap(false) {
		close(c.thawed)
		c.thawed = nil
	}
}

// admit waits until the sandbox may run, takes a seat, and counts a thread as running.
func (c *CPU) admit(ctx context.Context) error {
	for ctx.Err() == nil {
		select {
		case seats() <- struct{}{}:
		case <-ctx.Done():
			continue
		}
		c.mu.Lock()
		thawed, debt := c.thawed, time.Until(c.paidUntil)
		if thawed == nil && debt <= 0 {
			c.running++
			c.mu.Unlock()
			return nil
		}
		var paid <-chan time.Time
		if thawed == nil {
			paid, c.throttled = time.After(debt), c.throttled+debt
		}
		c.mu.Unlock()
		<-seats()
		select {
		case <-thawed:
		case <-paid:
		case <-ctx.Done():
		}
	}
	return context.Cause(ctx)
}

// charge counts time that a thread has run, and reports whether the sandbox is now ahead of its rate.
func (c *CPU) charge(spent time.Duration, now time.Time) (ahead bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.used += spent; c.rate <= 0 {
		return false
	}
	if oldest := now.Add(-burst); c.paidUntil.Before(oldest) {
		c.paidUntil = oldest
	}
	c.paidUntil = c.paidUntil.Add(time.Duration(float64(spent) / c.rate))
	return c.paidUntil.After(now)
}

func (c *CPU) leave() {
	<-seats()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.running--; c.running == 0 && c.still != nil {
		close(c.still)
		c.still = nil
	}
}

// A Thread is one goroutine's use of a [CPU]. While it runs, the goroutine is tied to
// a thread of the host, whose clock does not count what others use of a busy machine.
// One that rests holds no thread, so thousands can.
type Thread struct {
	CPU *CPU

	running bool
	// clock is what the host's thread had used when it was sampled.
	clock           time.Duration
	seated, sampled time.Time
	used            time.Duration
}

// Running reports whether the thread is between Run and Rest.
func (t *Thread) Running() bool { return t.running }

// Used returns the time that the thread has run.
func (t *Thread) Used() time.Duration {
	if t.running {
		return t.used + threadClock() - t.clock
	}
	return t.used
}

// Run waits for the sandbox's turn, or fails with the cause of ctx.
func (t *Thread) Run(ctx context.Context) error {
	if err := t.CPU.admit(ctx); err != nil {
		return err
	}
	runtime.LockOSThread()
	t.running, t.clock, t.seated = true, threadClock(), time.Now()
	t.sampled = t.seated
	return nil
}

// Rest comes before anything that may block. It does nothing to a thread that is not running.
func (t *Thread) Rest() {
	if !t.running {
		return
	}
	t.sample()
	t.running = false
	runtime.UnlockOSThread()
	t.CPU.leave()
}

// Yield waits while the sandbox is frozen or ahead of its rate, or others have their
// turn. It fails with the cause of ctx.
func (t *Thread) Yield(ctx context.Context) error {
	if t.running && !t.CPU.frozen.Load() && ctx.Err() == nil && (time.Since(t.sampled) < samplePeriod || !t.sample() && !t.turnIsOver()) {
		return nil
	}
	t.Rest()
	return t.Run(ctx)
}

func (t *Thread) turnIsOver() bool {
	return t.sampled.Sub(t.seated) >= turnLength && len(seats()) == cap(seats())
}

func (t *Thread) sample() (ahead bool) {
	clock := threadClock()
	spent := max(clock-t.clock, 0)
	t.clock, t.sampled, t.used = clock, time.Now(), t.used+spent
	return t.CPU.charge(spent, t.sampled)
}
