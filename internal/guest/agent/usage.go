//go:build linux

package agent

import (
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
	"github.com/hotcell-sandbox/hotcell/internal/linux/proctree"
)

// scratchUsage returns what the workload has stored.
func (a *agent) scratchUsage() wire.Usage {
	var fs unix.Statfs_t
	if err := unix.Statfs(a.Scratch, &fs); err != nil {
		return wire.Usage{}
	}
	return wire.Usage{
		Disk:   int64(fs.Blocks-fs.Bfree)*fs.Bsize - a.idle.Disk,
		Inodes: int64(fs.Files-fs.Ffree) - a.idle.Inodes,
	}
}

// countPids returns the workload's processes and threads, where the host cannot count them.
func (a *agent) countPids() int64 {
	if a.pids == 0 {
		return 0
	}
	var text [24]byte
	n, _ := unix.Pread(a.pids, text[:], 0) // without it, the meter shows zero
	count, _ := strconv.ParseInt(strings.TrimSpace(string(text[:max(n, 0)])), 10, 64)
	return count
}

// mostOpenFiles returns the most descriptors that a workload's process holds.
func (a *agent) mostOpenFiles() (most int64) {
	pids, _ := proctree.Pids() // with none, the meter shows zero
	for _, pid := range pids {
		if pid == os.Getpid() || a.Mark != 0 && !a.Mark.On(pid) {
			continue
		}
		process := "/proc/" + strconv.Itoa(pid)
		info, err := os.Stat(process + "/fd")
		if err != nil {
			continue
		}
		// Since Linux 6.2 the folder's size is the count.
		count := info.Size()
		if count == 0 {
			entries, _ := os.ReadDir(process + "/fd")
			count = int64(len(entries))
		}
		most = max(most, count)
	}
	return most
}
