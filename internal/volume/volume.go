//go:build linux

package volume

import (
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"
)

// A Volume is safe for concurrent use.
type Volume struct {
	ID, Name, Tenant string
	// Token is the right to its content.
	Token   string
	Created time.Time

	store *Store
	dir   string
	// bytes is what it holds, and arriving what uploads have brought so far. Neither waits for mu.
	bytes, arriving atomic.Int64

	// mu is held through each count and each change, so that none is counted twice or lost.
	mu      sync.Mutex
	gone    bool
	entries int64
	// counted is zero until this process has, and took is how long that took.
	counted time.Time
	took    time.Duration
	// uncountable is set while the count is known to fall short.
	uncountable bool
	// saved is the size in its record.
	saved  int64
	mounts map[*Mount]struct{}
	// unwatch is closed with the last mount.
	unwatch chan struct{}
}

// Dir returns the folder that a sandbox is lent.
func (v *Volume) Dir() string { return filepath.Join(v.dir, dataName) }

func (v *Volume) incoming() string { return filepath.Join(v.dir, incomingName) }

// lock takes mu, unless the volume has been deleted.
func (v *Volume) lock() error {
	if v.mu.Lock(); v.gone {
		v.mu.Unlock()
		return fail(NotFound, "volume %s has been deleted", v.Name)
	}
	return nil
}
