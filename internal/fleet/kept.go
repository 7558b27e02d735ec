package fleet

import (
	"context"
	"encoding/json"
	"errors"
	"syscall"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/audit"
	"github.com/hotcell-sandbox/hotcell/internal/snapshot"
	"github.com/hotcell-sandbox/hotcell/internal/supervisor"
)

// openCatalogs finds what earlier servers have kept.
func (f *Fleet) openCatalogs() error {
	if err := f.emptyCache(); err != nil {
		return err
	} else if f.sharing != nil {
		tenants, err := f.Store.KeptTenants(f.stopping)
		for _, name := range tenants {
			f.tenant(name) // so that its snapshots expire. They are read at their first use.
		}
		return err
	}
	tenants, err := f.snapshots.Tenants()
	var all []*snapshot.Snapshot
	for _, name := range tenants {
		found, unread := f.snapshots.Load(name)
		if err = errors.Join(err, unread); len(found) == 0 {
			continue
		}
		t := f.tenant(name)
		f.dropAll(t, t.catalog.load(found))
		all = append(all, found...)
	}
	if err != nil {
		return err
	}
	return f.snapshots.PruneAgents(all)
}

// reviveAll brings back the sandboxes that earlier servers have paused. A replica adopts each when it is wanted.
func (f *Fleet) reviveAll() error {
	if f.Replica.Shares {
		return nil
	}
	for _, t := range f.tenantsNow() {
		if err := f.refresh(f.stopping, t); err != nil {
			return err
		}
		var paused []*kept
		t.catalog.Lock()
		for _, k := range t.catalog.kept {
			if k.Err != nil {
				f.Logger.Error("cannot read a snapshot", "tenant", t.name, "snapshot", k.ID, "error", k.Err)
			} else if k.isResumable() {
				paused = append(paused, k)
			}
		}
		t.catalog.Unlock()
		for _, k := range paused {
			f.revive(t, k)
		}
	}
	return nil
}

// reserve keeps many snapshots at once from filling the disk. It holds until written is called. While
// others are being written it waits for them, since they count both here and on the disk.
func (f *Fleet) reserve(session *supervisor.Session, memory bool) (written func(), _ error) {
	weight := session.Weight(memory)
	if f.isShortOf(weight) {
		f.trimCache(0)
	}
	for {
		free, least := f.freeDisk()
		switch others := f.drafting.Load(); {
		case free-weight < least:
			return nil, refuse(Unavailable, "the server's disk has no room for the sandbox just now: try again later")
		case free-weight-others >= least && f.drafting.CompareAndSwap(others, others+weight):
			return func() { f.drafting.Add(-weight) }, nil
		}
		time.Sleep(20 * time.Millisecond)
	}
}

// draft begins a snapshot, if there may be room for one.
func (f *Fleet) draft(t *tenant, r record) (*kept, error) {
	t.catalog.Lock()
	count := len(t.catalog.kept)
	t.catalog.Unlock()
	if free, least := f.freeDisk(); free < least {
		return nil, refuse(Unavailable, "the server's disk is nearly full: try again later")
	} else if count >= mostKept {
		return nil, refuse(NotOffered, "a tenant may keep %d snapshots, builds and paused sandboxes: delete some", mostKept)
	}
	n, err := f.snapshots.Begin(t.name)
	if err != nil {
		return nil, f.unsaved(err)
	}
	n.Owner, err = json.Marshal(r)
	return &kept{Snapshot: n, record: r}, err
}

// keep commits a draft within the tenant's quota, and adds it to the catalog.
func (f *Fleet) keep(t *tenant, k *kept) error {
	done, err := f.store(t, k.Size())
	if err != nil {
		return err
	}
	defer done()
	if err := k.Commit(); err != nil {
		return f.unsaved(err)
	} else if f.sharing != nil {
		return f.publish(t, k)
	}
	t.catalog.Lock()
	defer t.catalog.Unlock()
	t.catalog.kept[k.ID] = k
	return nil
}

// unsaved explains a snapshot that failed. It is never a conflict, which E2B's clients take for a pause that was made.
func (f *Fleet) unsaved(err error) error {
	refusal, refused := errors.AsType[*Refusal](err)
	switch errno, _ := errors.AsType[syscall.Errno](err); {
	case refused:
		return refusal
	case errno == syscall.ENOSPC || errno == syscall.EDQUOT || errno == syscall.EIO:
		f.Logger.Error("cannot save a sandbox", "error", err)
		return refuse(Unavailable, "%v, since the server cannot write just now (%v): try again later", supervisor.ErrUnsaved, errno)
	case errors.Is(err, supervisor.ErrUnsaved):
		return &Refusal{Unenforceable, err}
	default:
		return err
	}
}

// use returns the tenant's own snapshot or template of a name, or nil. It stays until done is called.
func (f *Fleet) use(ctx context.Context, t *tenant, name string) (k *kept, done func(), _ error) {
	// These are never a tenant's, so the usual create asks the database nothing.
	if own, _ := splitName(t.name, name); own != "" && own != Base && own != Interpreter {
		if err := f.refresh(ctx, t); err != nil {
			return nil, func() {}, err
		}
	}
	t.catalog.Lock()
	defer t.catalog.Unlock()
	if k = t.catalog.find(t.name, name); k == nil {
		return nil, func() {}, nil
	}
	return k, f.hold(t, k), nil
}

// hold is called with the catalog's lock.
func (f *Fleet) hold(t *tenant, k *kept) (done func()) {
	k.users++
	return func() {
		t.catalog.Lock()
		k.users--
		last := k.dropped && k.users == 0
		if t.catalog.Unlock(); last {
			f.dropAll(t, []*kept{k})
		}
	}
}

// dropKept removes a snapshot or a draft, once no restore is reading it.
func (f *Fleet) dropKept(t *tenant, k *kept) error {
	t.catalog.Lock()
	delete(t.catalog.kept, k.ID)
	k.dropped = true
	unused := k.users == 0
	if k.hasRow {
		t.catalog.inHand[k.ID] = k
	}
	if t.catalog.Unlock(); k.hasRow {
		return f.withdraw(t, k, unused)
	} else if !unused {
		return nil
	}
	defer t.storage.forget()
	return k.Remove()
}

// dropAll is for a caller who can do nothing about a failure.
func (f *Fleet) dropAll(t *tenant, all []*kept) {
	for _, k := range all {
		if err := f.dropKept(t, k); err != nil {
			f.Logger.Error("cannot remove a snapshot", "tenant", t.name, "snapshot", k.ID, "error", err)
		}
	}
}

// dropUnnamed leaves one that is not known to have no name, since a naming that failed may have been
// committed. If it has none, it goes with its server.
func (f *Fleet) dropUnnamed(t *tenant, k *kept) {
	if f.refresh(context.Background(), t) == nil && names(f.Names(t.name)).bySnapshot()[k.ID] == nil {
		f.dropAll(t, []*kept{k})
	}
}

// expireSnapshots removes those that have not been used for a while. A template that was built lasts.
func (f *Fleet) expireSnapshots(t *tenant, retention time.Duration) {
	all, _ := f.Snapshots(f.stopping, t.name) // a failure has been logged
	f.expireStrayPauses(t, retention)
	for _, k := range all {
		if k.Kind == OfSnapshot && retention > 0 && time.Since(k.Used) > retention {
			if err := f.deleteSnapshot(context.Background(), t, k.ID, "snapshot-expired"); err != nil && !isNotFound(err) {
				f.Logger.Error("cannot remove a snapshot", "tenant", t.name, "snapshot", k.ID, "error", err)
			}
		}
	}
}

func isNotFound(err error) bool {
	refusal, refused := errors.AsType[*Refusal](err)
	return refused && refusal.Kind == NotFound
}

func (f *Fleet) noteKept(ctx context.Context, t *tenant, action, subject string) {
	f.trail(t).For(ctx).Record(audit.Event{Kind: audit.KindAccount, Action: action, Subject: subject})
}
