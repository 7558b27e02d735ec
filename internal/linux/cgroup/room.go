//go:build linux

package cgroup

import (
	"path/filepath"
)

// MemoryRoom returns the tightest limit on the caller's cgroup or on one above it, and the
// least that any has left. The pages of files count as free, since the kernel can drop them.
func (p *Parent) MemoryRoom() (limit, free int64) {
	limitFile, usedFile, cache := "memory.limit_in_bytes", "memory.usage_in_bytes", []string{"total_active_file", "total_inactive_file"}
	if p.V2 {
		limitFile, usedFile, cache = "memory.max", "memory.current", []string{"active_file", "inactive_file"}
	}
	// v1 writes no limit as a number just under the largest.
	const none = 1 << 62
	limit, free = none, none
	// Only a cgroup has these files, so the walk need not know where its mount begins.
	for dir := p.dirs[Memory]; len(dir) > 1; dir = filepath.Dir(dir) {
		read := func(file string, keys ...string) int64 {
			words, _ := readWords(dir, file)
			return sum(words, keys...)
		}
		if most := read(limitFile); most > 0 && most < none {
			limit, free = min(limit, most), min(free, most-read(usedFile)+read("memory.stat", cache...))
		}
	}
	return limit, free
}
