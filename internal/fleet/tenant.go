//go:build linux

package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/admission"
	"github.com/hotcell-sandbox/hotcell/internal/audit"
	"github.com/hotcell-sandbox/hotcell/internal/supervisor"
)

// recount is how old a count of a tenant's artifacts may be, for a refusal to rest on it.
const recount = 2 * time.Second

// A tenant is what the fleet keeps of one while the server runs.
type tenant struct {
	name string
	// ctx ends, with the reason as its cause, when all of the tenant's work must.
	ctx    context.Context
	cancel context.CancelCauseFunc
	// active counts its sandboxes and runs, from when they are asked for. It is under the fleet's lock.
	active int
	// building holds a token for each wall being built, so that a burst takes turns.
	building chan struct{}
	// unbuilt counts those that wait for one.
	unbuilt atomic.Int64
	output  *rate.Limiter
	// searching does the same for a query of the log.
	searching chan struct{}
	refusals  audit.Sieve

	storing sync.Mutex
	stored  int64
	counted time.Time
}

func (f *Fleet) tenant(name string) *tenant {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.tenants[name] == nil {
		t := &tenant{name: name, building: make(chan struct{}, runtime.NumCPU()), output: newOutputPace(), searching: make(chan struct{}, 1)}
		t.ctx, t.cancel = context.WithCancelCause(f.stopping)
		// Anyone can be refused without a key, for as long as they like.
		t.refusals.Fine = name == ""
		f.tenants[name] = t
	}
	return f.tenants[name]
}

// Within returns the context of a tenant's request, which ends if the tenant is erased. A slow
// request could otherwise go on as a new tenant of the same name.
func (f *Fleet) Within(ctx context.Context, tenant string) (context.Context, context.CancelFunc) {
	return until(ctx, f.tenant(tenant).ctx)
}

// until returns a context that also ends with another.
func until(ctx, other context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(other, func() { cancel(context.Cause(other)) })
	return ctx, func() { stop(); cancel(nil) }
}

// admit waits for a tenant's turn, and takes what a contract needs until the result is called.
func (f *Fleet) admit(ctx context.Context, t *tenant, c *contract.Contract, need admission.Amount) (_ func(), err error) {
	var release func()
	f.mu.Lock()
	t.active++
	f.mu.Unlock()
	leave := func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		t.active--
		f.changed.Broadcast()
	}
	ctx, cancel := until(ctx, f.admitting)
	defer cancel()
	if err = cmp.Or(context.Cause(t.ctx), context.Cause(ctx), f.Health()); err == nil && (len(c.Export) > 0 || c.Workspace != "" || c.Repo != "") {
		err = f.store(t, 0)
	}
	if err == nil {
		err = audit.Trail{Log: f.log, Tenant: t.name}.Ready(ctx)
	}
	if err == nil {
		release, err = f.queue.Admit(ctx, t.name, need)
	}
	// Much may have changed in the queue.
	if err == nil {
		if err = f.Health(); err == nil {
			return func() { release(); leave() }, nil
		}
		release()
	}
	leave()
	switch {
	case errors.Is(err, admission.ErrFull):
		return nil, &Refusal{Full, err}
	case errors.Is(err, admission.ErrTooLarge):
		return nil, &Refusal{NotOffered, err}
	case t.ctx.Err() != nil:
		return nil, interrupted(t.ctx)
	case ctx.Err() != nil:
		return nil, interrupted(ctx)
	default:
		return nil, err
	}
}

// interrupted explains work that the server, or its caller, has given up.
func interrupted(ctx context.Context) error {
	return &Refusal{Unavailable, context.Cause(ctx)}
}

// results ties a sandbox to its tenant.
func (f *Fleet) results(config *Config, t *tenant) supervisor.Results {
	return supervisor.Results{
		Tenant: t.name, Reach: config.reach(t.name),
		Room:   func(bytes int64) error { return f.store(t, bytes) },
		Passed: func(bytes int) { f.passed(t, bytes) },
		Turn:   func(ctx context.Context) (func(), error) { return f.turn(ctx, t) },
	}
}

// store counts more artifacts toward a tenant's quota. With none, it asks if there is any room.
func (f *Fleet) store(t *tenant, more int64) error {
	quota := f.Config().Policies.Of(t.name).Storage
	t.storing.Lock()
	defer t.storing.Unlock()
	full := func() bool { return t.stored+max(more, 1) > quota }
	if quota > 0 && (t.counted.IsZero() || full() && time.Since(t.counted) > recount) {
		runs, err := f.Artifacts.List(f.stopping, t.name)
		if err != nil {
			return fmt.Errorf("cannot count the tenant's artifacts: %w", err)
		}
		t.stored, t.counted = 0, time.Now()
		for _, run := range runs {
			t.stored += run.Size()
		}
	}
	if quota > 0 && full() {
		return refuse(NotOffered, "the tenant's quota of storage is %s, and %d bytes of artifacts are kept: wait for some to expire, and give runs a shorter retention", contract.Size(quota), t.stored)
	}
	t.stored += more
	return nil
}

// Refuse records a request that was turned down. The tenant is empty if it has shown none,
// and is then taken to be that of the sandbox.
func (f *Fleet) Refuse(ctx context.Context, tenant, sandbox string, e audit.Event) {
	f.mu.Lock()
	b := f.sandboxes[sandbox]
	f.mu.Unlock()
	trail := audit.Trail{Log: f.log, Tenant: tenant}
	if b != nil && (b.Tenant == tenant || tenant == "") {
		trail = b.Trail()
	} else if tenant != "" && IsID(sandbox) {
		trail.Sandbox = sandbox
	}
	e.Kind = audit.KindRefusal
	f.tenant(tenant).refusals.Record(trail.For(ctx), e)
}
