//go:build linux

package cgroup

import (
	"errors"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"
)

// A setting is one write to a control file.
type setting struct {
	dir, file, value string
	tolerated        error
}

func apply(settings []setting) error {
	for _, s := range settings {
		if err := write(s.dir, s.file, s.value); err != nil && !errors.Is(err, s.tolerated) {
			return err
		}
	}
	return nil
}

// setting returns the write, or none if the group does not use the controller.
func (g *Group) setting(c Controller, leaf, file, value string, tolerated error) []setting {
	if !g.Has(c) {
		return nil
	}
	return []setting{{g.outer[c] + leaf, file, value, tolerated}}
}

// amounts returns the writes that bound memory and processes.
func (g *Group) amounts() (all []setting) {
	set := func(c Controller, leaf, file, value string, tolerated error) {
		all = append(all, g.setting(c, leaf, file, value, tolerated)...)
	}
	inner, outer := number(g.limits.Memory), number(g.limits.Memory+MemoryReserve)
	// A kernel that does not account for swap has no swap files.
	if g.v2 {
		set(Memory, "", "cgroup.subtree_control", "+memory", nil)
		set(Pids, "", "cgroup.subtree_control", "+pids", nil)
		set(CPU, "", "cgroup.subtree_control", "+cpu", nil)
		set(Memory, "", "memory.max", outer, nil)
		set(Memory, "", "memory.swap.max", "0", unix.ENOENT)
		set(Memory, workloadLeaf, "memory.max", inner, nil)
		if !g.limits.Lasting {
			set(Memory, workloadLeaf, "memory.oom.group", "1", nil)
		}
	} else {
		set(Memory, "", "memory.limit_in_bytes", outer, nil)
		set(Memory, "", "memory.memsw.limit_in_bytes", outer, unix.ENOENT)
		set(Memory, workloadLeaf, "memory.limit_in_bytes", inner, nil)
		set(Memory, workloadLeaf, "memory.memsw.limit_in_bytes", inner, unix.ENOENT)
		set(Memory, workloadLeaf, "memory.swappiness", "0", nil)
	}
	const mostPids = 4 << 20 // the kernel refuses more
	reserve := int64(PidsReserve)
	if g.limits.Lasting {
		reserve += commandsReserve
	}
	set(Pids, "", "pids.max", number(min(g.limits.Pids+reserve, mostPids)), nil)
	set(Pids, workloadLeaf, "pids.max", number(g.limits.Pids), nil)
	return all
}

// rates returns the writes that throttle CPU and disks to limits, or that lift
// the throttles if limits is nil.
func (g *Group) rates(limits *Limits) (all []setting) {
	const period = 100_000 // microseconds, the kernel's default
	inner, outer, rate := "-1", "-1", "0"
	if limits != nil {
		inner, outer, rate = number(int64(limits.CPUs*period)), number(int64((limits.CPUs+CPUReserve)*period)), number(limits.IO)
	} else if g.v2 {
		inner, outer, rate = "max", "max", "max"
	}
	for _, group := range [][2]string{{"", outer}, {workloadLeaf, inner}} {
		if g.limits.CPUs == 0 {
			break
		} else if leaf, quota := group[0], group[1]; g.v2 {
			all = append(all, g.setting(CPU, leaf, "cpu.max", quota+" "+number(period), nil)...)
		} else {
			// EINVAL: a group further up has a tighter quota, which holds here too.
			all = append(all, g.setting(CPU, leaf, "cpu.cfs_quota_us", quota, unix.EINVAL)...)
		}
	}
	if !g.Has(IO) {
		return all
	}
	// ENODEV: a device that cannot be throttled, such as a hidden path to another.
	for _, disk := range disks() {
		if g.v2 {
			all = append(all, g.setting(IO, "", "io.max", disk+" rbps="+rate+" wbps="+rate, unix.ENODEV)...)
			continue
		}
		for _, file := range []string{"blkio.throttle.read_bps_device", "blkio.throttle.write_bps_device"} {
			all = append(all, g.setting(IO, "", file, disk+" "+rate, unix.ENODEV)...)
		}
	}
	return all
}

// disks returns the numbers, as MAJOR:MINOR, of the block devices in use.
func disks() (devices []string) {
	dirs, _ := filepath.Glob("/sys/block/*") // fails only on a bad pattern
	for _, dir := range dirs {
		size, _ := readWords(dir, "size")
		if device, err := readWords(dir, "dev"); err == nil && sum(size) > 0 {
			devices = append(devices, device...)
		}
	}
	return devices
}

func number(n int64) string { return strconv.FormatInt(n, 10) }
