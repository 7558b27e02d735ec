//go:build linux

package gvisor

import (
	"errors"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/internal/linux/proctree"
)

// A kernel is gVisor's process of that job, and the file from which it gives out all memory.
// It is how memory is metered where there is no cgroup.
type kernel struct {
	process proctree.Process
	file    *os.File
	// tables is the size of all the page tables, which is costly to add up again before due.
	tables int64
	due    time.Time
}

func findKernel(runsc int) (kernel, error) {
	processes, err := proctree.Tree(runsc)
	for _, p := range processes {
		if p.Parent != runsc {
			continue
		}
		if file := memoryFileOf(p.Pid); file != nil {
			return kernel{process: p, file: file}, nil
		}
	}
	return kernel{}, errors.Join(errors.New("cannot find gVisor's memory, to watch it: give hotcell a cgroup, or the right to trace its own children"), err)
}

// memoryFileOf copies descriptors in turn. /proc lists them only to the process's own user,
// which may be a subordinate one.
func memoryFileOf(pid int) *os.File {
	process, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return nil
	}
	defer unix.Close(process)
	// It comes soon after those that runsc hands down.
	const mostMissing = 64
	for theirs, missing := 0, 0; missing < mostMissing; theirs++ {
		fd, err := unix.PidfdGetfd(process, theirs, 0)
		if err != nil {
			missing++
			continue
		}
		if name, _ := os.Readlink("/proc/self/fd/" + strconv.Itoa(fd)); strings.HasPrefix(name, "/memfd:runsc-memory") {
			return os.NewFile(uintptr(fd), name)
		}
		_, missing = unix.Close(fd), 0
	}
	return nil
}

// memory counts the file whole, since gVisor's processes may have only a part of it mapped.
func (k *kernel) memory() int64 {
	if began := time.Now(); began.After(k.due) {
		processes, _ := proctree.Tree(k.process.Pid) // one that has ended has none
		k.tables = 0
		for _, p := range processes {
			k.tables += p.PageTables()
		}
		k.due = time.Now().Add(min(20*time.Since(began), time.Second))
	}
	var stat unix.Stat_t
	_ = unix.Fstat(int(k.file.Fd()), &stat) // it fails only on a closed file
	return stat.Blocks*512 + k.process.Anonymous() + k.tables
}
