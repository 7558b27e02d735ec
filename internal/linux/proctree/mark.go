//go:build linux

package proctree

import (
	"hash/fnv"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// A Mark tells the processes of a sandbox that has no pid namespace from all
// others, even once their parents and hotcell have died. It is their value of
// [MarkLimit], which every child inherits, and which a seccomp filter keeps them
// from changing. Zero marks nothing.
type Mark uint64

// MarkLimit is an rlimit that the kernel has not enforced since 2.4.25.
const MarkLimit = unix.RLIMIT_LOCKS

// MarkFor returns the mark of the run with the given id.
func MarkFor(id string) Mark {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(id)) // a hash never fails
	// Far from zero, from "unlimited" and from any limit that a person would set.
	return Mark(hash.Sum64()>>2 | firstOfSandbox)
}

// CommandLimit holds a second mark, which tells one command's processes from another's.
// The kernel has not enforced it since 2.4.30.
const CommandLimit = unix.RLIMIT_RSS

// The marks of commands lie below those of sandboxes.
const firstOfCommand, firstOfSandbox = 1 << 61, 1 << 62

// NewCommandMark returns a mark for [CommandLimit].
func NewCommandMark() Mark { return firstOfCommand + Mark(rand.Uint64N(firstOfCommand)) } //nolint:gosec // It is no secret.

// CommandMarkOf returns the one that a process has, or zero.
func CommandMarkOf(pid int) Mark {
	if m := read(pid, "Max resident set"); m >= firstOfCommand && m < firstOfSandbox {
		return m
	}
	return 0
}

// On reports whether a process or thread has the mark.
func (m Mark) On(pid int) bool {
	if m < firstOfSandbox {
		return m != 0 && m == CommandMarkOf(pid)
	}
	return m == read(pid, "Max file locks")
}

func read(pid int, limit string) Mark {
	// Unless /proc has hidepid, anyone may read this file, while prlimit needs the same id.
	limits, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/limits")
	_, line, _ := strings.Cut(string(limits), "\n"+limit+" ")
	soft, _, _ := strings.Cut(strings.TrimLeft(line, " "), " ")
	value, _ := strconv.ParseUint(soft, 10, 64) // "unlimited" is no mark
	return Mark(value)
}

// Processes returns those that have the mark.
func (m Mark) Processes() (marked []Process, err error) {
	pids, err := Pids()
	for _, pid := range pids {
		if !m.On(pid) {
			continue
		}
		if p, ok := Find(pid); ok {
			marked = append(marked, p)
		}
	}
	return marked, err
}

// Signal signals a process if it has the mark, and reports whether it has. The
// handle is taken before the check, so a process that has inherited a dead one's id
// is never hit.
func (m Mark) Signal(pid int, sig unix.Signal) bool {
	handle, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return false // it has ended
	}
	defer unix.Close(handle)
	if !m.On(pid) {
		return false
	}
	_ = unix.PidfdSendSignal(handle, sig, nil, 0) // as above
	return true
}

// SignalAll signals the marked processes that choose accepts.
func (m Mark) SignalAll(sig unix.Signal, choose func(Process) bool) {
	marked, _ := m.Processes() // whoever needs them gone checks for itself
	for _, p := range marked {
		if choose(p) {
			m.Signal(p.Pid, sig)
		}
	}
}

// Kill kills every marked process but spare, for up to two seconds, and returns
// those that remain, as zombies or otherwise.
//
// A process that keeps forking and exiting is hard to catch alive, so each round
// looks only at what is new, and at the newest first. If the caller is a subreaper
// and reaps nothing meanwhile, each hop also leaves a zombie that counts against
// the limit on processes, and the hopping must stop.
func (m Mark) Kill(spare int) (remaining []Process) {
	settled := map[int]bool{spare: true}
	deadline := time.Now().Add(2 * time.Second)
	for busy := true; busy && time.Now().Before(deadline); {
		busy = false
		pids, _ := Pids() // whoever needs them gone checks for itself
		slices.Sort(pids)
		for _, pid := range slices.Backward(pids) {
			if settled[pid] {
				continue
			}
			// One that has vanished may have been a marked one, with a child.
			marked := m.Signal(pid, unix.SIGKILL)
			p, exists := Find(pid)
			settled[pid], busy = !marked || !exists || p.Zombie, busy || marked || !exists
		}
	}
	remaining, _ = m.Processes()
	return slices.DeleteFunc(remaining, func(p Process) bool { return p.Pid == spare })
}
