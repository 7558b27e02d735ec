//go:build linux

package cache

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/hostfs"
)

type stored struct {
	dir   string
	bytes int64
	// used is zero for one that is not complete.
	used time.Time
}

// Trim removes what is unfinished, and the least recently used until at most maxBytes are left.
// Those in use stay. It returns the bytes that it has freed.
func (c Cache) Trim(maxBytes int64) (freed int64, err error) {
	all, total, err := c.survey()
	slices.SortFunc(all, func(a, b stored) int { return a.used.Compare(b.used) })
	for _, s := range all {
		if total-freed <= maxBytes && !s.used.IsZero() {
			break
		}
		if e, busy := hold(s.dir, hostfs.Exclusive); busy == nil {
			e.Spoil()
			err, freed = errors.Join(err, os.RemoveAll(s.dir)), freed+s.bytes
			e.Close()
		}
	}
	return freed, err
}

func (c Cache) survey() (all []stored, total int64, err error) {
	folders, err := os.ReadDir(c.Dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, 0, nil
	}
	for _, folder := range folders {
		s := stored{dir: filepath.Join(c.Dir, folder.Name())}
		files, _ := os.ReadDir(s.dir) // one that has gone holds nothing
		for _, file := range files {
			info, gone := file.Info()
			if gone != nil {
				continue
			} else if s.bytes += 512 * info.Sys().(*syscall.Stat_t).Blocks; file.Name() == marker {
				s.used = info.ModTime()
			}
		}
		all, total = append(all, s), total+s.bytes
	}
	return all, total, err
}
