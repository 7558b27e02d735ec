package fleet

import (
	"cmp"
	"context"
	"crypto/rand"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/supervisor"
)

// MostForks bounds the copies of one fork.
const MostForks = 100

// A Snapshot describes one of a tenant's.
type Snapshot struct {
	ID   string   `json:"id"`
	Kind KeptKind `json:"kind"`
	// Names are NAME:TAGs, each of which serves as a template, as the ID does.
	Names []string `json:"names"`
	// Sandbox is the one that was saved, and Template what that rests on.
	Sandbox  string        `json:"sandbox"`
	Template string        `json:"template"`
	Tier     contract.Tier `json:"tier"`
	// Memory is set if it has the processes, and not only the files.
	Memory  bool      `json:"memory"`
	Size    int64     `json:"size"`
	Created time.Time `json:"created"`
	Used    time.Time `json:"used"`
	// Error is set for one that cannot be restored.
	Error string `json:"error,omitempty"`

	Limits contract.Limits `json:"-"`
}

func (k *kept) describe(names []string) Snapshot {
	s := Snapshot{
		ID: k.ID, Kind: k.Kind, Names: append([]string{}, names...), Sandbox: k.Sandbox, Template: k.Lineage.Template, Tier: k.Tier,
		Memory: k.Memory != nil, Size: k.Size(), Created: k.Created, Used: k.lastUse().UTC(), Limits: k.Policy.Limits,
	}
	if k.Err != nil {
		s.Error = k.Err.Error()
	}
	return s
}

// Snapshots returns all of a tenant's, newest first.
func (f *Fleet) Snapshots(ctx context.Context, tenant string) ([]Snapshot, error) {
	t := f.tenant(tenant)
	if err := f.refresh(ctx, t); err != nil {
		return nil, err
	}
	c := &t.catalog
	c.Lock()
	kept, tagged := slices.Collect(maps.Values(c.kept)), c.names.bySnapshot()
	c.Unlock()
	all := make([]Snapshot, len(kept))
	for i, k := range kept {
		all[i] = k.describe(tagged[k.ID])
	}
	slices.SortFunc(all, func(a, b Snapshot) int { return cmp.Or(b.Created.Compare(a.Created), cmp.Compare(a.ID, b.ID)) })
	return all, nil
}

// save returns a closed draft of the sandbox, which goes on running.
func (b *Sandbox) save(ctx context.Context, r record, how supervisor.Saving) (*kept, error) {
	session, err := b.running()
	if err != nil {
		return nil, err
	}
	written, err := b.fleet.reserve(session, how.Memory)
	if err != nil {
		return nil, err
	}
	defer written()
	r.Lineage, r.Env, r.Family = b.lineage, b.env, b.Family
	k, err := b.fleet.draft(b.owner, r)
	if err != nil {
		return nil, err
	}
	if err := session.Save(ctx, k.Snapshot, how); err != nil {
		b.fleet.dropAll(b.owner, []*kept{k})
		return nil, b.explain(b.fleet.unsaved(err))
	}
	return k, nil
}

// Snapshot saves the sandbox, with its memory if that is asked for and its tier can. A name, if
// there is one, is taken from any snapshot that has it.
func (b *Sandbox) Snapshot(ctx context.Context, name string, memory bool) (_ Snapshot, err error) {
	f, t := b.fleet, b.owner
	var naming Naming
	if name != "" {
		if naming, err = f.ParseNaming(b.Tenant, name, nil); err != nil {
			return Snapshot{}, err
		}
	}
	defer f.busy(t)()
	b.copying.Lock()
	defer b.copying.Unlock()
	if err := f.checkStorage(t); err != nil {
		return Snapshot{}, err
	}
	k, err := b.save(ctx, record{Kind: OfSnapshot, Named: name != ""}, supervisor.Saving{Memory: memory})
	if err != nil {
		return Snapshot{}, err
	}
	if err := f.keep(t, k); err != nil {
		f.dropAll(t, []*kept{k})
		return Snapshot{}, err
	} else if name != "" {
		if err := f.name(ctx, t, k, naming); err != nil {
			f.dropUnnamed(t, k)
			return Snapshot{}, err
		}
	}
	f.noteKept(ctx, t, "snapshot-created", k.ID)
	return k.describe(naming.all()), nil
}

// A Copy is the result of one part of a fork.
type Copy struct {
	Sandbox *Sandbox
	Err     error
}

// Fork makes copies of the sandbox as it is at one moment, and reports whether they have its
// processes. Each is admitted like any other sandbox, and may be refused by itself.
func (b *Sandbox) Fork(ctx context.Context, count int, timeout time.Duration) (copies []Copy, memory bool, _ error) {
	f, t := b.fleet, b.owner
	if count < 1 || count > MostForks {
		return nil, false, refuse(Malformed, "a fork makes 1 to %d copies: fork again for more", MostForks)
	}
	defer f.busy(t)()
	// One at a time, since their snapshots count toward no quota.
	b.copying.Lock()
	defer b.copying.Unlock()
	k, err := b.save(ctx, record{Kind: OfSnapshot}, supervisor.Saving{Memory: true, Brief: true})
	if err != nil {
		return nil, false, err
	}
	copies = make([]Copy, count)
	var starting sync.WaitGroup
	for i := range copies {
		starting.Go(func() {
			twin := &Sandbox{Order: b.Order, Tenant: b.Tenant, AccessToken: rand.Text(), TrafficToken: rand.Text(), fleet: f, owner: t, lineage: b.lineage, env: b.env}
			twin.Timeout, twin.Line = timeout, ""
			twin.network, _ = b.NetworkNow()
			if copies[i].Err = twin.start(ctx, &supervisor.Restoring{From: k.Snapshot, Memory: true}, timeout); copies[i].Err == nil {
				copies[i].Sandbox = twin
			}
		})
	}
	starting.Wait()
	// To free its pages takes a while. An erasure waits for that, and a crash leaves it to the next server.
	done := f.busy(t)
	go func() {
		defer done()
		f.dropAll(t, []*kept{k})
	}()
	return copies, k.Memory != nil, nil
}
