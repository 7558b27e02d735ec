//go:build linux

package gvisor

import (
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/contract"
)

// checkUnlinked refuses a save that would end the sandbox. gVisor reads each file that is open
// and has no name into its own memory, holes and all, and then encodes that.
func (w *wall) checkUnlinked() error {
	k, err := findKernel(w.Pid())
	if err != nil {
		return nil //nolint:nilerr // Where hotcell may not look, the save is tried.
	}
	_ = k.file.Close() // it was not used
	room := (w.memory.limit - w.memory.look() + memoryReserve - 2*footprint) / 2
	if size := unlinkedBytes(k.process.Pid); size > max(room, 0) {
		return fmt.Errorf("it has %s of deleted files open, which gVisor has no memory to save: close them, raise its memory limit, or save only its files", contract.Size(size))
	}
	return nil
}

// unlinkedBytes copies descriptors in turn, as [memoryFileOf] does.
func unlinkedBytes(pid int) (total int64) {
	process, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return 0
	}
	defer unix.Close(process)
	status, _ := os.ReadFile(fmt.Sprint("/proc/", pid, "/status")) // one that has ended has no files
	_, rest, _ := strings.Cut(string(status), "\nFDSize:")
	var slots int
	_, _ = fmt.Sscan(rest, &slots) // as above
	seen := map[[2]uint64]bool{}
	for theirs := range slots {
		fd, err := unix.PidfdGetfd(process, theirs, 0)
		if err != nil {
			continue
		}
		var stat unix.Stat_t
		if unix.Fstat(fd, &stat) == nil && stat.Mode&unix.S_IFMT == unix.S_IFREG && stat.Nlink == 0 && !seen[[2]uint64{stat.Dev, stat.Ino}] {
			if name, _ := os.Readlink("/proc/self/fd/" + strconv.Itoa(fd)); !strings.HasPrefix(name, "/memfd:") {
				total, seen[[2]uint64{stat.Dev, stat.Ino}] = total+min(stat.Size, 1<<40), true
			}
		}
		_ = unix.Close(fd) // it was only looked at
	}
	return total
}
