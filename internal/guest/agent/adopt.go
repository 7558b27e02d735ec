//go:build linux

package agent

import (
	"errors"
	"os"
)

// adopt makes a command of the process that was forked into the sandbox. The kernel has
// made it the agent's child already, as it does with any orphan.
func (a *agent) adopt(id, pid int) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	p := &process{tree: a.ForkedTree, lingering: &a.lingering, exited: make(chan struct{})}
	if len(a.Forked) != len(p.ends) {
		return errors.New("no process has been forked into the sandbox")
	}
	for i, fd := range a.Forked {
		p.ends[i].file = os.NewFile(uintptr(fd), "pipe")
	}
	a.Forked, a.processes[id] = nil, p
	a.reaper.mu.Lock()
	defer a.reaper.mu.Unlock()
	a.reaper.expect(p, pid)
	return nil
}
