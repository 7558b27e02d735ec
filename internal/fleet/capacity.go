//go:build linux

package fleet

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/internal/linux/cgroup"
)

// What is set aside for each sandbox, which is about twice what an idle one takes, and
// the blocks of ids that root has to give out.
const (
	descriptorsEach = 12
	memoryEach      = 8 << 20
	idBlocks        = 4000
)

// Measure returns what the host has, as far as hotcell's own cgroup allows, and how many
// sandboxes fit while they are idle. home is the state directory.
func Measure(own *cgroup.Parent, home string) (c Room, err error) {
	var disk unix.Statfs_t
	var files unix.Rlimit
	var system unix.Sysinfo_t
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &files); err != nil {
		return c, err
	} else if err := unix.Sysinfo(&system); err != nil {
		return c, err
	} else if err := unix.Statfs(home, &disk); err != nil {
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
	lower := func(sandboxes int64, bound string) {
		if sandboxes > 0 && sandboxes < int64(c.Sandboxes) {
			c.Sandboxes, c.Bound = int(sandboxes), bound
		}
	}
	lower(c.Memory/memoryEach, "memory")
	lower(int64(files.Cur)/descriptorsEach, "descriptors, `ulimit -Hn`")
	text, _ := os.ReadFile("/proc/sys/user/max_user_namespaces") // without it, they are no bound
	namespaces, _ := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64)
	lower(namespaces, "user.max_user_namespaces")
	return c, nil
}

// memoryGauge returns a function that says so if the host has less memory available than it
// must. It is not for concurrent use.
func (r *Room) memoryGauge() func() string {
	var read time.Time
	var low string
	return func() string {
		if r.FreeMemory > 0 && time.Since(read) > 100*time.Millisecond {
			if read, low = time.Now(), ""; r.Available() < r.FreeMemory {
				low = "the server is short of memory: try again later"
			}
		}
		return low
	}
}
