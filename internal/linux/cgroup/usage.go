//go:build linux

package cgroup

import "time"

// Usage is what a group's meters show. One that the kernel lacks shows zero.
type Usage struct {
	// Memory and Pids are the workload's peaks, or its current use on a kernel
	// that keeps none. Memory includes the page cache.
	Memory, Pids int64
	// OutOfMemory means that the kernel has killed for want of memory, and Starved
	// that the want was that of a group further up, or of the whole host.
	OutOfMemory, Starved bool
	ForkRefused          bool
	CPUTime              time.Duration
	Throttled            time.Duration
	IOBytes              int64
}

// Usage reads the meters.
func (g *Group) Usage() Usage {
	u := Usage{
		Pids:        g.peak(Pids, "pids.peak", "pids.current"),
		ForkRefused: g.meter(Pids, workloadLeaf, "pids.events", "max") > 0,
	}
	if g.v2 {
		u.Memory = g.peak(Memory, "memory.peak", "memory.current")
		u.OutOfMemory = g.meter(Memory, workloadLeaf, "memory.events", "oom_kill") > 0
		u.Starved = u.OutOfMemory && g.meter(Memory, workloadLeaf, "memory.events", "oom") == 0
		u.CPUTime = time.Duration(g.meter(CPUTime, "", "cpu.stat", "usage_usec")) * time.Microsecond
		u.Throttled = time.Duration(g.meter(CPU, workloadLeaf, "cpu.stat", "throttled_usec")) * time.Microsecond
		u.IOBytes = g.meter(IO, "", "io.stat", "rbytes", "wbytes")
		return u
	}
	u.Memory = g.meter(Memory, workloadLeaf, "memory.max_usage_in_bytes")
	control := g.words(Memory, workloadLeaf, "memory.oom_control")
	// A group inherits oom_kill_disable, and then hangs under_oom in place of a kill.
	atLimit := u.Memory >= g.limits.Memory/10*9
	u.OutOfMemory = sum(control, "oom_kill") > 0 || atLimit && sum(control, "under_oom") > 0
	u.Starved = u.OutOfMemory && !atLimit
	u.CPUTime = time.Duration(g.meter(CPUTime, "", "cpuacct.usage"))
	u.Throttled = time.Duration(g.meter(CPU, workloadLeaf, "cpu.stat", "throttled_time"))
	u.IOBytes = g.meter(IO, "", "blkio.throttle.io_service_bytes", "Read", "Write")
	return u
}

// A Reading is what the workload is using at one moment.
type Reading struct {
	// Memory leaves out Cache, which is the pages of files on disk.
	Memory, Cache, Pids int64
	// OOMKills counts the processes killed so far for want of memory.
	OOMKills int64
	CPUTime  time.Duration
}

// Now reads the meters. One that the kernel lacks shows zero.
func (g *Group) Now() Reading {
	used, events, cpuTime := "memory.usage_in_bytes", "memory.oom_control", g.meter(CPUTime, "", "cpuacct.usage")
	if g.v2 {
		used, events, cpuTime = "memory.current", "memory.events", 1000*g.meter(CPUTime, "", "cpu.stat", "usage_usec")
	}
	cache := g.meter(Memory, workloadLeaf, "memory.stat", "active_file", "inactive_file")
	return Reading{
		Memory: max(g.meter(Memory, workloadLeaf, used)-cache, 0), Cache: cache, Pids: g.meter(Pids, workloadLeaf, "pids.current"),
		OOMKills: g.meter(Memory, workloadLeaf, events, "oom_kill"), CPUTime: time.Duration(cpuTime),
	}
}

// Populated reports whether any process of the workload is left. It is false
// for a group that has no cgroups.
func (g *Group) Populated() (bool, error) {
	for _, dir := range g.WorkloadDirs() {
		if members, err := readWords(dir, "cgroup.procs"); err != nil || len(members) > 0 {
			return true, err
		}
	}
	return false, nil
}

func (g *Group) peak(c Controller, peakFile, currentFile string) int64 {
	if n := g.meter(c, workloadLeaf, peakFile); n > 0 {
		return n
	}
	return g.meter(c, workloadLeaf, currentFile)
}

func (g *Group) meter(c Controller, leaf, file string, keys ...string) int64 {
	return sum(g.words(c, leaf, file), keys...)
}

func (g *Group) words(c Controller, leaf, file string) []string {
	if !g.Has(c) {
		return nil
	}
	words, _ := readWords(g.outer[c]+leaf, file)
	return words
}
