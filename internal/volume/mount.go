//go:build linux

package volume

import (
	"time"

	"golang.org/x/sys/unix"
)

// A Mount is one sandbox's use of a volume, which cannot be deleted meanwhile.
type Mount struct {
	volume *Volume
	// over is under the volume's lock.
	over func(error)
}

// Mount begins one.
func (v *Volume) Mount() (*Mount, error) {
	if err := v.lock(); err != nil {
		return nil, err
	}
	defer v.mu.Unlock()
	if err := v.know(); err != nil {
		return nil, err
	} else if v.uncountable {
		return nil, v.errUncountable()
	}
	if len(v.mounts) == 0 {
		v.unwatch = make(chan struct{})
		go v.watch(v.unwatch, v.free())
	}
	m := &Mount{volume: v}
	v.mounts[m] = struct{}{}
	return m, nil
}

// Watch has over called once, in a goroutine, when the volume has grown past a quota.
func (m *Mount) Watch(over func(why error)) {
	m.volume.mu.Lock()
	defer m.volume.mu.Unlock()
	m.over = over
}

// Release ends the mount, once its sandbox has ended. It can be repeated.
func (m *Mount) Release() {
	v := m.volume
	v.mu.Lock()
	defer v.mu.Unlock()
	if _, held := v.mounts[m]; !held {
		return
	}
	if delete(v.mounts, m); len(v.mounts) == 0 {
		close(v.unwatch)
	}
	if v.gone {
		return
	}
	// Or its last writes would be free, and then be blamed on the next sandbox.
	if err := v.count(); err != nil {
		v.counted = time.Time{}
		v.store.Report(err)
	}
}

func (v *Volume) overflow(why error) {
	for m := range v.mounts {
		if m.over != nil {
			go m.over(why)
			m.over = nil
		}
	}
}

// A count walks the whole volume, while a glance only asks the filesystem what is free.
// Another writer can hide growth from a glance, so there is a count now and then anyway.
const (
	glance              = 100 * time.Millisecond
	leastRest, mostRest = 2 * time.Second, 30 * time.Second
)

type space struct{ bytes, entries int64 }

func (v *Volume) free() space {
	var fs unix.Statfs_t
	_ = unix.Statfs(v.dir, &fs) // if it fails, only the counts are left
	return space{int64(fs.Bfree) * fs.Bsize, int64(fs.Ffree)}
}

// watch counts the volume whenever its filesystem has lost more than the volume had room for.
func (v *Volume) watch(stop <-chan struct{}, before space) {
	ticker := time.NewTicker(glance)
	defer ticker.Stop()
	var lost space
	for failing := false; ; {
		select {
		case <-stop:
			return
		case <-ticker.C:
		}
		now := v.free()
		lost = space{lost.bytes + max(before.bytes-now.bytes, 0), lost.entries + max(before.entries-now.entries, 0)}
		if before = now; v.lock() != nil {
			return
		}
		if len(v.mounts) > 0 && v.isDue(lost) {
			err := v.count()
			if lost = (space{}); err != nil && !failing {
				v.store.Report(err)
			}
			failing = err != nil
		}
		v.mu.Unlock()
	}
}

// isDue keeps the counts of a volume to a fifth of one CPU, and of an idle one to about a hundredth.
func (v *Volume) isDue(lost space) bool {
	rested := time.Since(v.counted)
	if rested > min(max(100*v.took, leastRest), mostRest) {
		return true
	}
	return lost != space{} && rested > 4*v.took &&
		(lost.bytes > max(v.room(v.store.Quota(v.Tenant)), 0) || lost.entries > max(MaxEntries-v.entries, 0))
}
