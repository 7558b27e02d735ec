package fleet

import (
	"context"
	"crypto/rand"
	"maps"
	"runtime"
	"slices"
	"sync/atomic"

	"golang.org/x/time/rate"

	"github.com/hotcell-sandbox/hotcell/internal/audit"
	"github.com/hotcell-sandbox/hotcell/internal/store"
	"github.com/hotcell-sandbox/hotcell/internal/supervisor"
)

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
	// searching does the same for a query of the log, and changing for a change to a secret.
	searching, changing chan struct{}
	// mending holds one for each act of the broker's on its word.
	mending chan struct{}
	// strangers has the refusals of callers who named a sandbox of its, and showed no right to it.
	refusals, strangers audit.Sieve
	storage             storage
	holding             holding
	catalog             catalog
	builds              builds
	// linkKey signs the links for its uploads.
	linkKey string
	// warm is under the catalog's lock.
	warm map[shape]*warmth
	// erased is set once its work has ended for that.
	erased atomic.Bool
	// pending is that of [supervisor.Results].
	pending atomic.Int64
}

func (f *Fleet) tenant(name string) *tenant {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.tenants[name] == nil {
		t := &tenant{name: name, building: make(chan struct{}, runtime.NumCPU()), output: newOutputPace()}
		t.searching, t.changing, t.mending = make(chan struct{}, 1), make(chan struct{}, 1), make(chan struct{}, mostMending)
		t.holding.asking = make(chan struct{}, 1)
		t.catalog.init(f.snapshots.Folder(name))
		t.warm, t.linkKey = map[shape]*warmth{}, rand.Text()
		t.ctx, t.cancel = context.WithCancelCause(f.stopping)
		// Anyone can be refused without a key, for as long as they like.
		t.strangers.Fine = true
		f.tenants[name] = t
	}
	return f.tenants[name]
}

// tenantsNow returns those that the server has met.
func (f *Fleet) tenantsNow() []*tenant {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Collect(maps.Values(f.tenants))
}

// busy counts work of a tenant's that an erasure must wait for, until done is called.
func (f *Fleet) busy(t *tenant) (done func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	t.active++
	return func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		t.active--
		f.changed.Broadcast()
	}
}

// awaitIdle returns once a tenant has no such work.
func (f *Fleet) awaitIdle(t *tenant) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for t.active > 0 {
		f.changed.Wait()
	}
}

// Within returns the context of a tenant's request, which ends if the tenant is erased. A slow
// request could otherwise go on as a new tenant of the same name.
func (f *Fleet) Within(ctx context.Context, tenant string) (context.Context, context.CancelFunc) {
	t := f.tenant(tenant)
	return until(context.WithValue(ctx, tenantKey{}, t), t.ctx)
}

type tenantKey struct{}

// Within returns the context of a request to the sandbox. It does not end with the tenant,
// since the sandbox does.
func (b *Sandbox) Within(ctx context.Context) context.Context {
	return context.WithValue(ctx, tenantKey{}, b.owner)
}

func (f *Fleet) trail(t *tenant) audit.Trail {
	return audit.Trail{Log: f.log, Tenant: t.name, Erased: &t.erased}
}

// until returns a context that also ends with another.
func until(ctx, other context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(other, func() { cancel(context.Cause(other)) })
	return ctx, func() { stop(); cancel(nil) }
}

func takeTurn(ctx context.Context, tokens chan struct{}) (done func(), _ error) {
	select {
	case tokens <- struct{}{}:
		return func() { <-tokens }, nil
	case <-ctx.Done():
		return nil, interrupted(ctx)
	}
}

// interrupted explains work that the server, or its caller, has given up.
func interrupted(ctx context.Context) error {
	return &Refusal{Unavailable, context.Cause(ctx)}
}

// results ties a sandbox to its tenant.
func (f *Fleet) results(config *Config, t *tenant) supervisor.Results {
	return supervisor.Results{
		Tenant: t.name, Reach: config.reach(t.name), Operations: config.Offer.Operations, Erased: &t.erased, Pending: &t.pending,
		Room:   func(bytes int64) (func(), error) { return f.store(t, bytes) },
		Passed: func(bytes int) { f.passed(t, bytes) },
		Turn:   func(ctx context.Context) (func(), error) { return f.turn(ctx, t) },
	}
}

// secretEvent is about the size of the event of a change to a secret.
const secretEvent = 400

// ChangeSecrets runs a tenant's changes to its secrets one at a time, and at the pace of its
// log. Each holds up every writer of the database until it is on disk.
func (f *Fleet) ChangeSecrets(ctx context.Context, tenant string, change func(*store.Store) error) error {
	t := f.tenant(tenant)
	done, err := takeTurn(ctx, t.changing)
	if err != nil {
		return err
	}
	defer done()
	if err := f.trail(t).Ready(ctx); err != nil {
		return err
	}
	f.log.Charge(tenant, secretEvent)
	return change(f.Store)
}

// Refuse records a request that was turned down. The tenant's name is empty if it has shown
// none, and is then taken to be that of the sandbox.
func (f *Fleet) Refuse(ctx context.Context, name, sandbox string, e audit.Event) {
	f.mu.Lock()
	b := f.sandboxes[sandbox]
	f.mu.Unlock()
	// A slow request may be of a tenant that has since been erased.
	t, known := ctx.Value(tenantKey{}).(*tenant)
	if !known {
		t = f.tenant(name)
	}
	trail := f.trail(t)
	if b != nil && (b.Tenant == name || name == "") {
		t, trail = b.owner, b.Trail()
	} else if name != "" && IsID(sandbox) {
		trail.Sandbox = sandbox
	}
	sieve := &t.refusals
	if name == "" {
		sieve = &t.strangers
	}
	e.Kind = audit.KindRefusal
	sieve.Record(trail.For(ctx), e)
}
