//go:build linux

package fleet

import (
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/linux/cgroup"
	"github.com/hotcell-sandbox/hotcell/internal/supervisor"
	"github.com/hotcell-sandbox/hotcell/internal/tier"
)

// What is set aside for each sandbox, which is about twice what an idle one takes, and
// the blocks of ids that root has to give out.
const (
	descriptorsEach = 12
	memoryEach      = 8 << 20
	idBlocks        = 4000
)

// The same for a sandbox in the server's own process, with an interpreter started. It holds
// the lock on its record, and a Go program dies when it can map no more.
const (
	descriptorsInProcess = 3
	memoryInProcess      = 2 << 20
	mappingsInProcess    = 8
)

// Measure returns what the host has, as far as hotcell's own cgroup allows, and how many
// sandboxes fit while they are idle.
func Measure(own *cgroup.Parent, s *supervisor.Supervisor) (c Room, err error) {
	var disk unix.Statfs_t
	var files unix.Rlimit
	var system unix.Sysinfo_t
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &files); err != nil {
		return c, err
	} else if err := unix.Sysinfo(&system); err != nil {
		return c, err
	} else if err := unix.Statfs(s.State.Home(), &disk); err != nil {
		return c, err
	}
	allowed, _ := own.MemoryRoom()
	c = Room{Sandboxes: idBlocks, Bound: "ids", Memory: min(int64(system.Totalram)*int64(system.Unit), allowed)}
	c.Disk, c.Available = int64(disk.Blocks)*disk.Bsize, func() int64 {
		_, free := own.MemoryRoom()
		var kibibytes int64
		text, _ := os.ReadFile("/proc/meminfo") // without it, only the cgroup is a bound
		_, line, _ := strings.Cut(string(text), "MemAvailable:")
		if _, err := fmt.Sscan(line, &kibibytes); err != nil {
			return free
		}
		return min(free, kibibytes<<10)
	}
	const descriptors = "descriptors, `ulimit -Hn`"
	lower := func(most *int, by *string, sandboxes int64, bound string) {
		if sandboxes > 0 && sandboxes < int64(*most) {
			*most, *by = int(sandboxes), bound
		}
	}
	lower(&c.Sandboxes, &c.Bound, c.Memory/memoryEach, "memory")
	lower(&c.Sandboxes, &c.Bound, int64(files.Cur)/descriptorsEach, descriptors)
	lower(&c.Sandboxes, &c.Bound, sysctl("user/max_user_namespaces"), "user.max_user_namespaces")

	c.InAll, c.InAllBound = int(c.Memory/memoryInProcess), "memory"
	lower(&c.InAll, &c.InAllBound, int64(files.Cur)/descriptorsInProcess, descriptors)
	lower(&c.InAll, &c.InAllBound, sysctl("vm/max_map_count")/mappingsInProcess, "vm.max_map_count")
	c.InAll, c.Tiers = max(c.InAll, c.Sandboxes), map[contract.Tier]tier.Traits{}
	for _, walls := range s.Tiers {
		c.Tiers[walls.Name()] = walls.Traits()
	}
	return c, nil
}

// sysctl returns zero, which is no bound, for one that cannot be read.
func sysctl(name string) int64 {
	text, _ := os.ReadFile("/proc/sys/" + name)
	value, _ := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64)
	return value
}
