//go:build linux

package local

import (
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/internal/linux/cgroup"
	"github.com/hotcell-sandbox/hotcell/internal/linux/proctree"
	"github.com/hotcell-sandbox/hotcell/internal/tier"
)

// stopPatience is short, since a workload that keeps continuing itself uses all of it.
const stopPatience = 2 * time.Second

// Freeze is that of [tier.Wall]. With no cgroup for it, it signals all that the host sees, the agent too.
func (c *Child) Freeze(frozen bool) error {
	if c.group.Has(cgroup.Freezer) {
		return c.group.Freeze(frozen)
	}
	signal := unix.SIGCONT
	if frozen {
		signal = unix.SIGSTOP
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.process != nil && !c.held {
		c.signalAll(signal)
	}
	return nil
}

// Hold is that of [tier.Wall].
func (c *Child) Hold() tier.Held {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.process == nil {
		return tier.Held{}
	}
	c.keepChannel()
	held := tier.Held{By: "the cgroup freezer", Root: c.inside.Root(c.process.Pid)}
	if c.held = true; c.group.FreezeAll(true) != nil {
		held.By, held.Loose = "SIGSTOP", true
		proctree.Stop(func() []int { return c.signalAll(unix.SIGSTOP) }, stopPatience)
	}
	held.Pids = c.members()
	return held
}

// keepChannel hides the channel's end from the agent. If that has been slow to stop, or has been
// continued, it would kill the workload and exit, and the evidence would go with it.
func (c *Child) keepChannel() {
	// Either fails only if the channel is closed already, or no descriptor is left.
	if raw, err := c.channel.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			if kept, err := unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0); err == nil {
				c.kept = os.NewFile(uintptr(kept), "channel")
			}
		})
	}
}

// letDie ends a hold. Nothing runs again, since each is killed before it is thawed.
func (c *Child) letDie() {
	if c.held {
		c.signalAll(unix.SIGKILL)
		_ = c.group.FreezeAll(false) // if they stay frozen, the reaping says so
		_ = c.kept.Close()           // it may be nil
	}
}

// members includes a process that has left the sandbox's namespaces, but not its cgroup.
func (c *Child) members() []int {
	pids := append(c.group.Members(), c.process.Pid)
	processes, _ := c.inside.Processes(c.process.Pid)
	for _, p := range processes {
		pids = append(pids, p.Pid)
	}
	slices.Sort(pids)
	return slices.Compact(pids)
}

// signalAll returns those that it has signaled.
func (c *Child) signalAll(signal unix.Signal) (signaled []int) {
	handles := map[int]int{}
	for _, pid := range c.members() {
		if handle, err := unix.PidfdOpen(pid, 0); err == nil {
			handles[pid] = handle
			defer unix.Close(handle)
		}
	}
	// Listed again now that they are held, in case an id has passed to a stranger.
	for _, pid := range c.members() {
		if handle, ok := handles[pid]; ok && unix.PidfdSendSignal(handle, signal, nil, 0) == nil {
			signaled = append(signaled, pid)
		}
	}
	return signaled
}
