//go:build linux

package fleet

import (
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// What is set aside for each sandbox, which is about twice what an idle one takes, and
// the blocks of ids that root has to give out.
const (
	descriptorsEach = 12
	memoryEach      = 8 << 20
	idBlocks        = 4000
)

// Capacity is what the host has room for.
type Capacity struct {
	// Sandboxes is how many fit while they are idle, and Bound what runs out then.
	Sandboxes int
	Bound     string
	// Memory is the host's, in bytes.
	Memory int64
}

// Measure looks at the host.
func Measure() (c Capacity, err error) {
	var files unix.Rlimit
	var system unix.Sysinfo_t
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &files); err != nil {
		return c, err
	} else if err := unix.Sysinfo(&system); err != nil {
		return c, err
	}
	c = Capacity{Sandboxes: idBlocks, Bound: "ids", Memory: int64(system.Totalram) * int64(system.Unit)}
	lower := func(sandboxes int64, bound string) {
		if sandboxes > 0 && sandboxes < int64(c.Sandboxes) {
			c.Sandboxes, c.Bound = int(sandboxes), bound
		}
	}
	lower(c.Memory/memoryEach, "memory")
	lower(int64(files.Cur)/descriptorsEach, "descriptors, `ulimit -Hn`")
	allowed, _ := os.ReadFile("/proc/sys/user/max_user_namespaces") // without it, they are no bound
	namespaces, _ := strconv.ParseInt(strings.TrimSpace(string(allowed)), 10, 64)
	lower(namespaces, "user.max_user_namespaces")
	return c, nil
}
