//go:build linux

// Package proctree measures a tree of processes through /proc, for hosts that
// give hotcell no cgroup. A reading is a sample: what starts and ends between
// two readings shows only in its parent's CPU time.
package proctree

import (
	"bytes"
	"os"
	"slices"
	"strconv"
	"time"
)

// A Process is what /proc/PID/stat says of one process.
type Process struct {
	Pid, Parent, Group int
	Zombie             bool
	Threads            int64
	// CPUTime includes that of the children it has reaped.
	CPUTime time.Duration
}

// Pids lists the processes that /proc shows.
func Pids() (pids []int, err error) {
	entries, err := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			pids = append(pids, pid)
		}
	}
	return pids, err
}

// Find returns a process, unless it has ended and been reaped.
func Find(pid int) (Process, bool) {
	stat, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	return parseStat(pid, stat)
}

// Tree returns root, and then all its descendants. While the tree holds still, the cost
// follows its size and not the host's.
func Tree(root int) (tree []Process, _ error) {
	// One that is orphaned meanwhile may be listed under two parents.
	seen := map[int]bool{}
	for queue := []int{root}; len(queue) > 0; queue = queue[1:] {
		p, found := Find(queue[0])
		children, whole := childrenOf(queue[0])
		// When a process or a thread ends, its children move to where they may be missed.
		if !found || !whole {
			return searchTree(root)
		} else if !seen[p.Pid] {
			seen[p.Pid], tree, queue = true, append(tree, p), append(queue, children...)
		}
	}
	return tree, nil
}

func childrenOf(pid int) (children []int, whole bool) {
	dir := "/proc/" + strconv.Itoa(pid) + "/task/"
	threads, err := os.ReadDir(dir)
	for i := 0; i < len(threads) && err == nil; i++ {
		var list []byte
		list, err = os.ReadFile(dir + threads[i].Name() + "/children")
		for word := range bytes.FieldsSeq(list) {
			child, _ := strconv.Atoi(string(word))
			children = append(children, child)
		}
	}
	after, _ := os.ReadDir(dir) // if it has ended, they differ
	return children, err == nil && slices.EqualFunc(threads, after, func(a, b os.DirEntry) bool { return a.Name() == b.Name() })
}

func searchTree(root int) ([]Process, error) {
	pids, err := Pids()
	if err != nil {
		return nil, err
	}
	var tree []Process
	children := map[int][]Process{}
	for _, pid := range pids {
		if p, ok := Find(pid); ok && pid == root {
			tree = append(tree, p)
		} else if ok {
			children[p.Parent] = append(children[p.Parent], p)
		}
	}
	for i := 0; i < len(tree); i++ {
		tree = append(tree, children[tree[i].Pid]...)
	}
	return tree, nil
}

func parseStat(pid int, stat []byte) (Process, bool) {
	// The second field is a name that the process chose, with any characters.
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	const first = 3 // proc_pid_stat(5) counts from 1
	const state, parent, group, utime, cstime, threads = 3, 4, 5, 14, 17, 20
	if len(fields) <= threads-first {
		return Process{}, false
	}
	number := func(field int) int64 {
		n, _ := strconv.ParseInt(string(fields[field-first]), 10, 64)
		return n
	}
	p := Process{Pid: pid, Parent: int(number(parent)), Group: int(number(group)), Threads: number(threads)}
	// A leader that ended before its other threads shows as a zombie too.
	p.Zombie = fields[state-first][0] == 'Z' && p.Threads == 1
	const tick = 10 * time.Millisecond // USER_HZ is 100 on amd64 and arm64
	for field := utime; field <= cstime; field++ {
		p.CPUTime += time.Duration(number(field)) * tick
	}
	return p, true
}

// Memory returns the bytes that a process holds of anonymous memory, swapped or
// not, and of shared memory. Of pages in common with others, it counts its share.
func (p Process) Memory() (private, shared int64) {
	dir := "/proc/" + strconv.Itoa(p.Pid)
	if rollup, err := os.ReadFile(dir + "/smaps_rollup"); err == nil {
		return kibibytes(rollup, "Pss_Anon:", "SwapPss:"), kibibytes(rollup, "Pss_Shmem:")
	}
	// A process can hide its maps by becoming non-dumpable, or by ending its first
	// thread. Its status counts common pages in full.
	status := p.status()
	return kibibytes(status, "RssAnon:", "VmSwap:"), kibibytes(status, "RssShmem:")
}

// Anonymous is a quicker [Process.Memory], for the private bytes of a process that shares none.
func (p Process) Anonymous() int64 { return kibibytes(p.status(), "RssAnon:", "VmSwap:") }

// PageTables returns their size. Mappings can make it large with no memory behind them.
func (p Process) PageTables() int64 { return kibibytes(p.status(), "VmPTE:") }

// status returns that of a thread which has not ended, since no other shows the memory.
func (p Process) status() []byte {
	dir, showsMemory := "/proc/"+strconv.Itoa(p.Pid), []byte("\nVmPTE:")
	if status, _ := os.ReadFile(dir + "/status"); bytes.Contains(status, showsMemory) {
		return status
	}
	threads, _ := os.ReadDir(dir + "/task") // a process that has ended holds none
	for _, thread := range threads {
		if status, _ := os.ReadFile(dir + "/task/" + thread.Name() + "/status"); bytes.Contains(status, showsMemory) {
			return status
		}
	}
	return nil
}

// kibibytes adds up the lines "KEY N kB" of the given keys, in bytes.
func kibibytes(text []byte, keys ...string) (total int64) {
	for line := range bytes.Lines(text) {
		for _, key := range keys {
			if fields := bytes.Fields(line); len(fields) == 3 && string(fields[0]) == key {
				n, _ := strconv.ParseInt(string(fields[1]), 10, 64)
				total += n << 10
			}
		}
	}
	return total
}
