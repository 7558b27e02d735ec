//go:build linux

package volume

import (
	"fmt"
	"time"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/linux/scratch"
)

// MaxEntries is how many files, folders and links a volume may hold.
const MaxEntries = 200_000

// mostCounted bounds the work of a count.
const mostCounted = 5 * MaxEntries

// A Quota is in bytes of the disk.
type Quota struct {
	// Each bounds one volume, and Together all of a tenant's.
	Each, Together int64
	// Disk, unless it is zero, is what the host can spare for one upload.
	Disk int64
}

// Bytes returns what a tenant's volumes hold, as last counted. It never waits for the disk.
func (s *Store) Bytes(tenant string) (total int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, v := range s.byTenant[tenant] {
		total += v.held()
	}
	return total
}

func (v *Volume) held() int64 { return v.bytes.Load() + v.arriving.Load() }

// room returns how many more bytes fit, which is negative past a quota.
func (v *Volume) room(q Quota) int64 {
	return min(q.Each-v.held(), q.Together-v.store.Bytes(v.Tenant))
}

// errBytes names the quota that has the least room.
func (v *Volume) errBytes(q Quota) error {
	if q.Each-v.held() <= q.Together-v.store.Bytes(v.Tenant) {
		return fail(NoRoom, "volume %s may hold %s: remove some of its files, or ask the operator for a larger quota.volume-size", v.Name, contract.Size(q.Each))
	}
	return fail(NoRoom, "volume %s has reached the tenant's quota of storage: remove some files, or ask the operator for more", v.Name)
}

func (v *Volume) errEntries() error {
	return fail(NoRoom, "volume %s may hold %d files and folders: remove some", v.Name, MaxEntries)
}

func (v *Volume) errUncountable() error {
	return fail(NoRoom, "volume %s has over %d entries, or folders over %d deep, so it cannot be measured: remove those through the API", v.Name, mostCounted, scratch.MaxDepth)
}

// count measures the volume, and tells its mounts if it has grown past a quota. So one
// that is over already can be emptied. The lock is held, here and below.
func (v *Volume) count() error {
	began := time.Now()
	now, err := v.store.Owners().Measure(v.Dir(), mostCounted)
	if err != nil {
		return fmt.Errorf("cannot measure volume %s: %w", v.Name, err)
	}
	moreBytes, moreEntries := now.Bytes-v.bytes.Load(), now.Inodes-v.entries
	v.adjust(moreBytes, moreEntries)
	v.counted, v.took, v.uncountable = time.Now(), time.Since(began), now.TooDeep || now.Inodes > mostCounted
	if len(v.mounts) == 0 {
		return nil
	}
	// An upload is refused for itself, and is no reason to end a sandbox.
	switch q := v.store.Quota(v.Tenant); {
	case v.uncountable:
		v.overflow(v.errUncountable())
	case moreEntries > 0 && v.entries > MaxEntries:
		v.overflow(v.errEntries())
	case moreBytes > 0 && v.room(q)+v.arriving.Load() < 0:
		v.overflow(v.errBytes(q))
	}
	return nil
}

// know counts the volume if this process has not.
func (v *Volume) know() error {
	if v.counted.IsZero() {
		return v.count()
	}
	return nil
}

// drift is how far the size in a record may be from the count.
const drift = 1 << 20

func (v *Volume) adjust(bytes, entries int64) {
	// A workload may have written what is now removed since the last count.
	size := max(v.bytes.Load()+bytes, 0)
	v.bytes.Store(size)
	if v.entries = max(v.entries+entries, 0); max(size-v.saved, v.saved-size) < drift {
		return
	}
	v.saved = size
	if err := (record{version, v.ID, v.Name, v.Token, size, v.Created}).save(v.dir); err != nil {
		v.store.Report(fmt.Errorf("cannot note the size of volume %s: %w", v.ID, err))
	}
}
