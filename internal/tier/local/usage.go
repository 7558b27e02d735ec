//go:build linux

package local

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/internal/linux/cgroup"
	"github.com/hotcell-sandbox/hotcell/internal/linux/proctree"
	"github.com/hotcell-sandbox/hotcell/internal/tier"
)

// Inside is how the host looks into a sandbox where no cgroup does it.
type Inside interface {
	// Processes returns all of the sandbox's, given the agent's id on the host.
	Processes(agent int) ([]proctree.Process, error)
	// FilesInMemory returns the bytes of scratch files that count toward memory.
	FilesInMemory(agent int) int64
	// Root returns the path on the host of what is / inside.
	Root(agent int) string
}

// Usage is that of [tier.Wall].
func (c *Child) Usage() tier.Usage {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.process == nil && c.final != nil {
		return *c.final
	}
	u := c.cgroupUsage()
	if c.process == nil || c.metered() {
		return u
	}
	sampled := c.sample()
	if !c.group.Has(cgroup.Memory) {
		u.Memory = sampled.Memory
		u.OutOfMemory = u.Memory > int64(c.limits.Memory)
	}
	if !c.group.Has(cgroup.Pids) {
		// The agent's threads count toward the rlimit, and it gains a few as it works.
		const gained = 3
		u.Pids, u.ForkRefused = sampled.Pids, sampled.Pids >= max(int64(c.limits.Pids)-gained, 2)
	}
	if !c.group.Has(cgroup.CPUTime) {
		u.CPUTime = sampled.CPUTime
	}
	return u
}

func (c *Child) metered() bool {
	return c.group.Has(cgroup.Memory) && c.group.Has(cgroup.Pids) && c.group.Has(cgroup.CPUTime)
}

// sample reads from /proc what no cgroup meters.
func (c *Child) sample() (sampled tier.Reading) {
	processes, _ := c.inside.Processes(c.process.Pid)
	var shared int64
	for _, p := range processes {
		if sampled.CPUTime += p.CPUTime; p.Pid != c.process.Pid {
			// A runtime's processes share their memory in ways that /proc counts twice.
			if sampled.Pids += p.Threads; c.asWorkload {
				continue
			}
			private, mapped := p.Memory()
			sampled.Memory, shared = sampled.Memory+private+p.PageTables(), shared+mapped
		}
	}
	// A scratch file that is mapped shows as both.
	sampled.Memory += max(shared, c.inside.FilesInMemory(c.process.Pid))
	return sampled
}

// Now is that of [tier.Wall].
func (c *Child) Now() tier.Reading {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := tier.Reading(c.group.Now())
	if c.process != nil && !c.metered() {
		sampled := c.sample()
		now.Memory, now.Pids, now.CPUTime = cmp.Or(now.Memory, sampled.Memory), cmp.Or(now.Pids, sampled.Pids), cmp.Or(now.CPUTime, sampled.CPUTime)
	}
	return now
}

// Shed is that of [tier.Wall].
func (c *Child) Shed() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.process == nil {
		return
	}
	var largest int
	var most int64
	processes, _ := c.inside.Processes(c.process.Pid)
	for _, p := range processes {
		if private, shared := p.Memory(); p.Pid != c.process.Pid && private+shared > most {
			largest, most = p.Pid, private+shared
		}
	}
	handle, err := unix.PidfdOpen(largest, 0)
	if err != nil {
		return // it has ended
	}
	defer unix.Close(handle)
	// Looked for again now that it is held, in case its id has passed to a stranger.
	if processes, _ = c.inside.Processes(c.process.Pid); slices.ContainsFunc(processes, func(p proctree.Process) bool { return p.Pid == largest }) {
		_ = unix.PidfdSendSignal(handle, unix.SIGKILL, nil, 0) // as above
	}
}

func (c *Child) cgroupUsage() tier.Usage {
	u := c.group.Usage()
	return tier.Usage{
		Memory: u.Memory, OutOfMemory: u.OutOfMemory, Starved: u.Starved, Pids: u.Pids, ForkRefused: u.ForkRefused,
		CPUTime: u.CPUTime, Throttled: u.Throttled, IOBytes: u.IOBytes,
	}
}

// finalUsage reads the meters of a sandbox whose agent has been reaped.
func (c *Child) finalUsage(resources *unix.Rusage) *tier.Usage {
	u := c.cgroupUsage()
	if !c.group.Has(cgroup.CPUTime) {
		u.CPUTime = time.Duration(resources.Utime.Nano() + resources.Stime.Nano())
	}
	return &u
}

// Settle is that of [tier.Wall].
func (c *Child) Settle() error {
	alive, err := c.group.Populated()
	if len(c.group.WorkloadDirs()) == 0 {
		var processes []proctree.Process
		processes, err = c.inside.Processes(c.process.Pid)
		alive = len(processes) > 1
	}
	if alive && err == nil {
		return errors.New("the agent left a process of the workload alive")
	}
	return err
}
