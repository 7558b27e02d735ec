package fleet

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/audit"
	"github.com/hotcell-sandbox/hotcell/internal/cluster"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
	"github.com/hotcell-sandbox/hotcell/internal/supervisor"
)

// paused is all of a sandbox that its snapshot does not otherwise hold. It is stored, so fields are only added.
type paused struct {
	Order        Order     `json:"order"`
	Started      time.Time `json:"started"`
	AccessToken  string    `json:"access_token"`
	TrafficToken string    `json:"traffic_token"`
	RunID        string    `json:"run_id,omitempty"`
	Internet     bool      `json:"internet,omitempty"`
	// Headers are those of the order's network, sealed like a secret.
	Headers string `json:"headers,omitempty"`
	// Left is what remains of the limits that are used up.
	Left contract.Limits `json:"left"`
}

// revive puts in the fleet a sandbox that another server, or an earlier one, has paused.
func (f *Fleet) revive(t *tenant, k *kept) {
	p := k.Paused
	b := &Sandbox{
		Order: p.Order, ID: k.Sandbox, Tenant: t.name, Started: p.Started, AccessToken: p.AccessToken, TrafficToken: p.TrafficToken,
		fleet: f, owner: t, lineage: k.Lineage, env: k.Env, limits: k.Policy.Limits, runID: p.RunID,
		saved: k, life: time.Duration(k.Policy.Limits.Timeout), deadline: k.Created, network: p.Order.Network, internet: p.Internet,
	}
	_ = b.unsealHeaders(p) // a resume tries again, and says why not
	b.mu.Lock()
	defer b.mu.Unlock()
	f.mu.Lock()
	f.sandboxes[b.ID] = b
	f.mu.Unlock()
	b.timer = time.AfterFunc(time.Until(b.last()), b.expire)
}

func (b *Sandbox) unsealHeaders(p *paused) error {
	var headers map[string]map[string]string
	if p.Headers == "" {
		return nil
	} else if err := b.fleet.Store.Unseal(context.Background(), b.Tenant, b.ID, p.Headers, &headers); err != nil {
		b.fleet.Logger.Error("cannot read a paused sandbox's headers", "sandbox", b.ID, "error", err)
		return refuse(Unavailable, "the headers of the sandbox's rules cannot be read: have the operator restore the key of the secrets")
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.network.Headers = headers
	return nil
}

// Pause stops the sandbox and lifts its deadline. It returns once a snapshot that outlasts the server
// is on disk. Where that has the memory, or none is wanted, the sandbox gives up all else that it holds.
func (b *Sandbox) Pause(ctx context.Context, memory bool) error {
	defer b.act()()
	return b.pause(ctx, memory)
}

func (b *Sandbox) pause(ctx context.Context, memory bool) error {
	f, t := b.fleet, b.owner
	session, err := b.running()
	if err != nil {
		return err
	} else if !session.Traits().SavesFiles && memory {
		return b.freeze(session)
	}
	defer f.busy(t)()
	p := &paused{Order: b.Order, Started: b.Started, AccessToken: b.AccessToken, TrafficToken: b.TrafficToken, RunID: b.runID, Left: session.Left()}
	if p.Order.Network, p.Internet = b.NetworkNow(); len(p.Order.Network.Headers) > 0 {
		p.Headers, err = f.Store.Seal(context.WithoutCancel(ctx), t.name, b.ID, p.Order.Network.Headers)
		p.Order.Network.Headers = nil
	}
	if err = cmp.Or(err, f.checkStorage(t)); err != nil {
		return err
	}
	written, err := f.reserve(session, memory)
	if err != nil {
		return err
	}
	defer written()
	k, err := f.draft(t, record{Kind: OfPause, Lineage: b.lineage, Env: b.env, Family: b.Family, Paused: p})
	if err != nil {
		return err
	}
	err = session.Save(ctx, k.Snapshot, supervisor.Saving{Memory: memory, Pause: func() error { return f.keep(t, k) }})
	b.mu.Lock()
	if err == nil && b.gone {
		err = supervisor.ErrGone
	} else if err == nil {
		b.saved = k
		b.liftDeadline()
	}
	if b.mu.Unlock(); err != nil {
		f.dropAll(t, []*kept{k})
		return b.explain(f.unsaved(err))
	} else if !memory || k.Memory != nil || f.admitting.Err() != nil {
		session.Retire()
	}
	return nil
}

// freeze is a pause that lasts only as long as the server does.
func (b *Sandbox) freeze(session *supervisor.Session) error {
	if err := session.Pause(); err != nil {
		return b.explain(err)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.liftDeadline()
	return nil
}

// liftDeadline is called with the lock held.
func (b *Sandbox) liftDeadline() {
	b.deadline = time.Now()
	b.timer.Reset(time.Until(b.last()))
}

// autoPause loses nothing if the sandbox cannot be saved. The turn is held.
func (b *Sandbox) autoPause() error {
	err := b.pause(context.Background(), !b.AutoPauseFiles)
	if session, gone := b.running(); err != nil && gone == nil {
		b.fleet.Logger.Warn("a sandbox was frozen at its deadline, and will not outlast the server", "sandbox", b.ID, "error", err)
		return b.freeze(session)
	}
	return err
}

// Connect resumes the sandbox if it is paused, which it reports, and sees that it has at least
// timeout left. Without memory, one that is paused starts anew with its files.
func (b *Sandbox) Connect(ctx context.Context, timeout time.Duration, memory bool) (resumed bool, err error) {
	defer b.act()()
	if err := b.State(); !errors.Is(err, supervisor.ErrPaused) {
		return false, b.extend(timeout)
	} else if err := b.Trail().Ready(ctx); err != nil {
		return false, err
	}
	b.mu.Lock()
	session, k := b.session, b.saved
	b.mu.Unlock()
	switch {
	case k == nil && !memory:
		return false, refuse(Conflict, "sandbox %s was only frozen, so it has no files to start anew from: resume it with its memory", b.ID)
	case session != nil && memory && errors.Is(session.State(), supervisor.ErrPaused):
		return true, b.thaw(session, timeout)
	case session != nil:
		session.Retire()
	}
	if k == nil {
		return false, notFound(b.ID)
	} else if err := b.unsealHeaders(k.Paused); err != nil {
		return false, err
	}
	b.owner.catalog.Lock()
	defer b.fleet.hold(b.owner, k)()
	b.owner.catalog.Unlock()
	err = b.start(movable(ctx, true), &supervisor.Restoring{From: k.Snapshot, Memory: memory, Resumed: true, Left: k.Paused.Left}, timeout)
	if to, elsewhere := errors.AsType[*cluster.Elsewhere](err); elsewhere {
		return false, b.handOver(k, to)
	}
	return err == nil, withoutMemory(err, "connect with memory set to false")
}

// thaw removes the snapshot first, or a crash would bring back a sandbox that had gone on.
func (b *Sandbox) thaw(session *supervisor.Session, timeout time.Duration) error {
	if unspend, err := b.spendPause(); err != nil {
		unspend()
		return err
	} else if err := b.dropSaved(); err != nil && b.fleet.sharing == nil { // one that is spent can go later
		return err
	} else if _, err := session.Resume(); err != nil {
		return b.explain(err)
	}
	return b.setTimeout(timeout)
}

func (b *Sandbox) dropSaved() error {
	b.mu.Lock()
	k := b.saved
	b.saved = nil
	if b.mu.Unlock(); k == nil {
		return nil
	} else if k.hasRow {
		return b.fleet.dropKept(b.owner, k)
	}
	// At once, even if a restore is reading it.
	return errors.Join(k.Remove(), b.fleet.dropKept(b.owner, k))
}

// wakeFor is the least time that a sandbox has once a request has woken it.
const wakeFor = 5 * time.Minute

// Wake readies the sandbox for a request, and returns its session unless it is not running. The only
// error is that of [Sandbox.Moved].
func (b *Sandbox) Wake(ctx context.Context) (*supervisor.Session, error) {
	if errors.Is(b.State(), supervisor.ErrPaused) && b.AutoResume {
		if _, err := b.Connect(ctx, max(b.Timeout, wakeFor), true); err != nil && b.Moved() == nil {
			b.fleet.Refuse(ctx, b.Tenant, b.ID, audit.Event{Action: "resume", Reason: err.Error()})
		}
	}
	session, _ := b.running() // nil tells
	return session, b.Moved()
}

// shutDown is for a session whose server, or whose tenant, is ending. One that would be paused at its deadline is paused now.
func (b *Sandbox) shutDown(session *supervisor.Session) {
	if b.AutoPause && b.fleet.stopping.Err() != nil && !b.fleet.isCutOff() {
		b.turn.Lock()
		defer b.turn.Unlock()
		if b.State() == nil {
			_ = b.autoPause() // it has said why
		}
	}
	session.End(receipt.Canceled, context.Cause(b.owner.ctx).Error())
}

// retireIfSaved is for a server that has begun to close, which need not wait for what is on disk.
func (b *Sandbox) retireIfSaved() {
	b.turn.Lock()
	defer b.turn.Unlock()
	b.mu.Lock()
	session, k := b.session, b.saved
	if b.mu.Unlock(); session != nil && k != nil {
		session.Retire()
	}
}
