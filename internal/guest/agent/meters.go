//go:build linux

package agent

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
)

// meters returns those that the host cannot read for itself.
func (a *agent) meters() *wire.Meters {
	switch {
	case a.remote != nil:
		return a.remote.Meters()
	case a.Machine:
		return CgroupMeters(a.Cgroup)
	default:
		return nil
	}
}

// CgroupMeters reads a v2 cgroup. A meter that the kernel lacks shows zero.
func CgroupMeters(dir string) *wire.Meters {
	cache := meter(dir, "memory.stat", "active_file", "inactive_file")
	return &wire.Meters{
		Memory: meter(dir, "memory.current") - cache, Cache: cache, PeakMemory: meter(dir, "memory.peak"), OOMKills: meter(dir, "memory.events", "oom_kill"),
		Pids: meter(dir, "pids.current"), PeakPids: meter(dir, "pids.peak"), ForksRefused: meter(dir, "pids.events", "max"),
		IOBytes: meter(dir, "io.stat", "rbytes", "wbytes"), CPUTime: time.Duration(meter(dir, "cpu.stat", "usage_usec")) * time.Microsecond,
	}
}

// meter adds up the numbers that follow any of keys, or with none returns the only one.
func meter(dir, file string, keys ...string) (total int64) {
	var page [4096]byte
	fd, err := unix.Open(dir+"/"+file, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0
	}
	defer unix.Close(fd)
	size, _ := unix.Read(fd, page[:]) // without it there are no words
	wanted := len(keys) == 0
	for word := range strings.FieldsSeq(strings.ReplaceAll(string(page[:max(size, 0)]), "=", " ")) {
		if wanted {
			n, _ := strconv.ParseInt(word, 10, 64) // what is no number adds nothing
			total += n
		}
		wanted = slices.Contains(keys, word)
	}
	return total
}
