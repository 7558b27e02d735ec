//go:build linux

package cgroup

import (
	"math"
	"path/filepath"
)

// MemoryBound returns the tightest limit on the caller's cgroup, or on one above it.
func (p *Parent) MemoryBound() int64 {
	bound := int64(math.MaxInt64)
	// Only a cgroup has these files, so the walk need not know where its mount begins.
	for dir := p.dirs[Memory]; len(dir) > 1; dir = filepath.Dir(dir) {
		for _, file := range [...]string{"memory.max", "memory.limit_in_bytes"} {
			if words, _ := readWords(dir, file); sum(words) > 0 {
				bound = min(bound, sum(words))
			}
		}
	}
	return bound
}
