// Package budget keeps the accounts of memory and processor time that all the
// commands of one wasm sandbox share. No kernel does that for them.
package budget

import "sync"

// Memory counts the bytes that the host holds for a sandbox.
type Memory struct {
	limit int64
	// pool, if set, is charged too.
	pool *Memory

	mu    sync.Mutex
	usage MemoryUsage
}

// MemoryUsage is a reading of a [Memory].
type MemoryUsage struct {
	Used, Peak int64
	// Refusals counts the requests that did not fit.
	Refusals int64
	// Starved is set if the latest of those was within the limit, and the pool refused it.
	Starved bool
}

// NewMemory returns an account that holds up to limit bytes.
func NewMemory(limit int64) *Memory { return &Memory{limit: limit} }

// Within has a new account draw on a pool that others share. A nil one is no bound.
func (m *Memory) Within(pool *Memory) *Memory {
	m.pool = pool
	return m
}

// Leave gives the pool back whatever is still held, so that no slip outlasts its sandbox.
func (m *Memory) Leave() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.pool != nil {
		m.pool.Give(m.usage.Used)
		m.pool = nil
	}
}

// Limit returns the most that may be taken.
func (m *Memory) Limit() int64 { return m.limit }

// Take counts n bytes that are about to be allocated, if they fit.
func (m *Memory) Take(n int64) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if n > m.limit-m.usage.Used {
		m.usage.Refusals++
		m.usage.Starved = false
		return false
	} else if m.pool != nil && !m.pool.Take(n) {
		m.usage.Refusals++
		m.usage.Starved = true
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
	if m.usage.Used -= n; m.pool != nil {
		m.pool.Give(n)
	}
}

// Usage reads the account.
func (m *Memory) Usage() MemoryUsage {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.usage
}
