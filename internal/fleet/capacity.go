//go:build linux

package fleet

import (
	"fmt"
	"os"
	"strconv"
	"strings"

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
