package fleet

import (
	"context"
	"crypto/rand"
	"maps"
	"strings"
	"time"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/admission"
	"github.com/hotcell-sandbox/hotcell/internal/audit"
	"github.com/hotcell-sandbox/hotcell/internal/egress"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
	"github.com/hotcell-sandbox/hotcell/internal/store"
	"github.com/hotcell-sandbox/hotcell/internal/supervisor"
)

// The bounds on a sandbox's metadata.
const (
	mostMetadata     = 256
	maxMetadataBytes = 64 << 10
)

// idLength is that of a sandbox's id, in lower-case letters and digits. It cannot be
// guessed, since on loopback it is all that a request to a port needs.
const idLength = 26

func newID() string { return strings.ToLower(rand.Text()[:idLength]) }

// IsID reports whether text has the form of a sandbox's id.
func IsID(text string) bool {
	return len(text) == idLength && strings.Trim(text, "abcdefghijklmnopqrstuvwxyz0123456789") == ""
}

// The ports by which E2B's clients ask for commands and files, and for the interpreter.
const (
	CommandPort     = 49983
	InterpreterPort = 49999
)

// An Order asks for a sandbox.
type Order struct {
	Template string
	// Tier, if set, must agree with a template that names one.
	Tier     contract.Tier
	Timeout  time.Duration
	Metadata map[string]string
	Env      map[string]string
	Network  Network
	Inbound  Inbound
	// AutoPause pauses it at its deadline, and AutoResume wakes it for a request.
	AutoPause, AutoResume bool
}

// Inbound says how requests reach a sandbox's ports.
type Inbound struct {
	// Private demands the traffic token on loopback too.
	Private bool
	// Host, if set, replaces the request's. ${PORT} stands for the port.
	Host     string
	TLSPorts []uint16
}

func (o *Order) check() error {
	size := 0
	for key, value := range o.Metadata {
		size += len(key) + len(value)
	}
	if len(o.Metadata) > mostMetadata || size > maxMetadataBytes {
		return refuse(Malformed, "metadata may have %d keys and %d KiB: keep the rest elsewhere", mostMetadata, maxMetadataBytes>>10)
	}
	if err := supervisor.CheckTemplate(contract.Contract{Tier: o.Tier, Env: o.Env}); err != nil {
		return &Refusal{Malformed, err}
	}
	return nil
}

// Create makes a sandbox for a tenant, once there is room for it.
func (f *Fleet) Create(ctx context.Context, tenant string, order Order) (*Sandbox, error) {
	asked := time.Now()
	if err := order.check(); err != nil {
		return nil, err
	}
	t := f.tenant(tenant)
	ctx, cancel := until(ctx, t.ctx)
	defer cancel()
	var of shape
	var c contract.Contract
	var grant egress.Grant
	release, err := f.admit(ctx, t, func(config *Config) (_ *contract.Contract, need admission.Amount, err error) {
		if of, c, need, err = config.shape(tenant, order.Template, order.Tier); err == nil {
			grant, err = f.grant(config, tenant, of.tier, &order.Network)
		}
		return &c, need, err
	})
	if err != nil {
		return nil, err
	}
	session, err := f.obtain(ctx, of, &c)
	if err != nil {
		release()
		return nil, err
	}
	b := &Sandbox{
		Session: session, ID: session.Name(), Tenant: tenant, Started: time.Now(), AccessToken: rand.Text(), TrafficToken: rand.Text(),
		Order: order, fleet: f, owner: t, network: order.Network, internet: grant.Internet,
	}
	b.Template, b.Tier, b.Env = of.template, of.tier, nil
	caller := audit.CallerOf(ctx)
	if err = session.Grant(grant); err != nil {
		err = &Refusal{Unenforceable, err}
	} else {
		err = f.Store.BeginRun(context.WithoutCancel(ctx), store.Run{ID: session.ID(), Tenant: tenant, Sandbox: b.ID, Template: b.Template, RunID: caller.Run, Started: b.Started})
	}
	if err != nil {
		f.drop(session)
		release()
		return nil, err
	}
	b.begin(caller, order.Env, release)
	if grant.Internet || len(grant.Allow) > 0 {
		b.recordGrant(ctx, &grant)
	}
	f.Metrics.Started(time.Since(asked))
	return b, nil
}

// begin puts the sandbox in the fleet, until it ends.
func (b *Sandbox) begin(caller audit.Caller, callers map[string]string, release func()) {
	f, t, env := b.fleet, b.owner, map[string]string{"E2B_SANDBOX": "true", "E2B_SANDBOX_ID": b.ID, "E2B_TEMPLATE_ID": b.Template}
	maps.Copy(env, callers)
	// Held so that the end, however soon, finds all of this done.
	b.mu.Lock()
	defer b.mu.Unlock()
	var unhook func() bool
	b.Begin(caller, env, func(r *receipt.Receipt, reason string) {
		b.mu.Lock()
		b.timer.Stop()
		unhook()
		b.mu.Unlock()
		f.record(r, reason)
		f.mu.Lock()
		delete(f.sandboxes, b.ID)
		f.mu.Unlock()
		f.leave(b.Tier)
		release()
	})
	b.timer = time.AfterFunc(time.Hour, b.expire)
	b.setDeadline(b.Timeout)
	unhook = context.AfterFunc(t.ctx, func() { b.End(receipt.Canceled, context.Cause(t.ctx).Error()) })
	f.mu.Lock()
	defer f.mu.Unlock()
	f.sandboxes[b.ID] = b
}
