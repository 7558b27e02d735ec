//go:build linux

package proctree

import (
	"os"
	"slices"
	"strconv"
	"time"
)

// AwaitStop waits, up to a deadline, for a SIGSTOP that each process has been sent to take
// effect. The kernel gives the signal to one thread, and the others run on until that one has
// had a processor.
func AwaitStop(pids []int, deadline time.Time) {
	pids = slices.Clone(pids)
	for pause := 100 * time.Microsecond; time.Now().Before(deadline); pause = min(2*pause, 20*time.Millisecond) {
		if pids = slices.DeleteFunc(pids, still); len(pids) == 0 {
			return
		}
		time.Sleep(pause)
	}
}

// still reports whether no thread runs, or sleeps where a signal would have woken it. One that
// is deep in the kernel counts as still: the parent of a vfork stays there while its child is stopped.
func still(pid int) bool {
	dir := "/proc/" + strconv.Itoa(pid) + "/task/"
	threads, _ := os.ReadDir(dir) // one that is gone has none
	return !slices.ContainsFunc(threads, func(thread os.DirEntry) bool {
		stat, _ := os.ReadFile(dir + thread.Name() + "/stat")
		p, _ := parseStat(pid, stat)
		return p.awake
	})
}
