//go:build linux

package fleet

import (
	"cmp"
	"context"
	"errors"
	"math"
	"path/filepath"
	"sync"

	"github.com/hotcell-sandbox/hotcell/internal/audit"
	"github.com/hotcell-sandbox/hotcell/internal/image"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
	"github.com/hotcell-sandbox/hotcell/internal/supervisor"
	"github.com/hotcell-sandbox/hotcell/internal/tier"
	"github.com/hotcell-sandbox/hotcell/internal/volume"
)

type volumes struct {
	store *volume.Store
	// turns has the [volumeTurns] of each tenant, by name.
	turns sync.Map
}

func (f *Fleet) openVolumes() (err error) {
	f.volumes.store, err = volume.Open(filepath.Join(f.supervisor.State.Home(), "volumes"), volume.Options{
		Owners: sync.OnceValue(image.Owners), User: image.UserID, Quota: f.volumeQuota,
		Report: func(err error) { f.Logger.Error("a volume needs attention", "error", err) },
	})
	return err
}

func (f *Fleet) volumeBytes(tenant string) int64 {
	if f.volumes.store == nil {
		return 0
	}
	return f.volumes.store.Bytes(tenant)
}

// volumeQuota gives volumes what the rest of a tenant's storage has left.
func (f *Fleet) volumeQuota(name string) volume.Quota {
	policy := f.Config().Policies.Of(name)
	q := volume.Quota{Each: cmp.Or(policy.VolumeSize, math.MaxInt64), Together: math.MaxInt64}
	free, least := f.freeDisk()
	q.Disk = free - least
	if policy.Storage > 0 {
		q.Together = policy.Storage - f.storageUsed(f.tenant(name))
	}
	return q
}

func (f *Fleet) eraseVolumes(tenant string) error {
	// A create that is under way ends first. The next finds that its tenant has.
	t := f.tenant(tenant)
	t.changing <- struct{}{}
	defer func() { <-t.changing }()
	f.volumes.turns.Delete(tenant)
	return f.volumes.store.Erase(tenant)
}

// CreateVolume makes an empty one.
func (f *Fleet) CreateVolume(ctx context.Context, tenant, name string) (v *volume.Volume, _ error) {
	t := f.asking(ctx, tenant)
	done, err := takeTurn(ctx, t.changing)
	if err != nil {
		return nil, err
	}
	defer done()
	if err := f.mayChangeVolumes(ctx, t); err != nil {
		return nil, err
	} else if v, err = f.volumes.store.Create(tenant, name); err != nil {
		return nil, err
	}
	return v, f.trail(t).For(ctx).Commit(audit.Event{Kind: audit.KindAccount, Action: "volume-created", Subject: v.Name})
}

// DeleteVolume removes one, with all that it holds.
func (f *Fleet) DeleteVolume(ctx context.Context, tenant, id string) error {
	t := f.asking(ctx, tenant)
	done, err := takeTurn(ctx, t.changing)
	if err != nil {
		return err
	}
	defer done()
	v, err := f.Volume(tenant, id)
	if err == nil {
		err = f.mayChangeVolumes(ctx, t)
	}
	if err == nil {
		err = f.volumes.store.Delete(v)
	}
	if err != nil {
		return err
	}
	return f.trail(t).For(ctx).Commit(audit.Event{Kind: audit.KindAccount, Action: "volume-deleted", Subject: v.Name})
}

// asking returns the tenant whose request it is, who may since have been erased.
func (f *Fleet) asking(ctx context.Context, name string) *tenant {
	if t, known := ctx.Value(tenantKey{}).(*tenant); known {
		return t
	}
	return f.tenant(name)
}

func (f *Fleet) mayChangeVolumes(ctx context.Context, t *tenant) error {
	if t.ctx.Err() != nil {
		return interrupted(t.ctx)
	} else if f.supervisor.State.Contained() {
		return refuse(Unavailable, "the host is contained, so its volumes are evidence: change them once that has been lifted")
	}
	return f.trail(t).Ready(ctx)
}

// Volumes returns a tenant's, oldest first.
func (f *Fleet) Volumes(tenant string) []*volume.Volume { return f.volumes.store.List(tenant) }

// FindVolume returns the volume with an id, whoever's it is, or nil. The caller must check its token.
func (f *Fleet) FindVolume(id string) *volume.Volume { return f.volumes.store.Find(id) }

// Volume returns one of a tenant's.
func (f *Fleet) Volume(tenant, id string) (*volume.Volume, error) {
	if v := f.FindVolume(id); v != nil && v.Tenant == tenant {
		return v, nil
	}
	return nil, refuse(NotFound, "volume %.100q was not found", id)
}

// mounted is the volumes of one sandbox.
type mounted struct {
	lent   []tier.Volume
	mounts []*volume.Mount
}

// mountVolumes keeps volumes from being deleted until they are released.
func (f *Fleet) mountVolumes(t *tenant, asked []VolumeMount) (*mounted, error) {
	if err := checkMounts(asked); err != nil {
		return nil, err
	}
	m := new(mounted)
	for _, a := range asked {
		if err := m.add(f, t, a); err != nil {
			m.release()
			return nil, err
		}
	}
	return m, nil
}

func (m *mounted) add(f *Fleet, t *tenant, a VolumeMount) error {
	v := f.volumes.store.Named(t.name, a.Name)
	if v == nil {
		return refuse(Malformed, "there is no volume %.200q: create it first", a.Name)
	}
	mount, err := v.Mount()
	if _, refused := errors.AsType[*volume.Error](err); refused {
		return &Refusal{Conflict, err}
	} else if err != nil {
		return err
	}
	m.mounts = append(m.mounts, mount)
	m.lent = append(m.lent, tier.Volume{Name: v.Name, Path: a.Path, Dir: v.Dir(), Size: f.Config().Policies.Of(t.name).VolumeSize})
	return nil
}

// watch ends a session, which has begun, when one of its volumes has grown past a quota.
func (m *mounted) watch(s *supervisor.Session) {
	for _, mount := range m.mounts {
		mount.Watch(func(why error) { s.End(receipt.Disk, why.Error()) })
	}
}

// release counts each volume once more, so it is not for a holder of the fleet's lock.
func (m *mounted) release() {
	for _, mount := range m.mounts {
		mount.Release()
	}
}
