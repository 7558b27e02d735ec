// Package budget keeps the accounts of memory and processor time that all the
// commands of one wasm sandbox share. No kernel does that for them.
package budget

import "sync"

// Memory counts the bytes that the host holds for a sandbox.
type Memory struct {
	limit int64

	mu    sync.Mutex
	usage MemoryUsage
}

// MemoryUsage is a reading of a [Memory].
type MemoryUsage struct {
	Used, Peak int64
	// Refusals counts the requests that did not fit.
	Refusals int64
}

// NewMemory returns an account that holds up to limit bytes.
func NewMemory(limit int64) *Memory { return &Memory{limit: limit} }

// Limit returns the most that may be taken.
func (m *Memory) Limit() int64 { return m.limit }

// Take counts n bytes that are about to be allocated, if they fit.
func (m *Memory) Take(n int64) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if n > m.limit-m.usage.Used {
		m.usage.Refusals++
		return false
	}
	m.usage.Used += n
	m.usage.Peak = max(m.usage.Peak, m.usage.Used)
	return true
}

// Give returns n bytes that were taken.
func (m *Memory) Give(n int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.usage.Used -= n
}

// Usage reads the account.
func (m *Memory) Usage() MemoryUsage {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.usage
}
