//go:build linux

package container

import (
	"errors"
	"fmt"
	"math"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/internal/linux/proctree"
	"github.com/hotcell-sandbox/hotcell/internal/linux/spawn"
	"github.com/hotcell-sandbox/hotcell/internal/tier"
)

// Admit implements [tier.Nested].
func (w *wall) Admit(parent tier.Forker) (pid int, err error) {
	defer w.forked.close()
	// The user namespace comes before the rest, since it gives the right to enter them.
	namespaces := []string{"pid", "user", "mnt", "net", "ipc", "uts"}
	if w.Agent.Cgroup == "" {
		namespaces = append(namespaces, "cgroup")
	}
	var opened descriptors
	defer opened.close()
	for _, name := range namespaces {
		err = errors.Join(err, opened.open(w.namespace(name), unix.O_RDONLY))
	}
	for _, file := range w.JoinFiles() {
		err = errors.Join(err, opened.open(file, unix.O_WRONLY))
	}
	if err == nil {
		pid, err = parent.Fork(append(opened, w.forked...), func(s *spawn.Script, first int) {
			w.entry(s, first, first+len(namespaces), first+len(opened))
		})
	}
	if err != nil {
		return 0, fmt.Errorf("%w: %w", tier.ErrParent, err)
	}
	return pid, nil
}

// entry writes down the way in, given where three runs of descriptors begin. It takes a process
// to where the launcher left the agent, and on from there as the agent would take a command. The
// fork comes last, so what is forked never holds more than the workload does.
func (w *wall) entry(s *spawn.Script, namespaces, cgroups, stdio int) {
	const what = "enter the sandbox's namespaces"
	s.Call(what, unix.SYS_SETNS, namespaces, unix.CLONE_NEWPID)
	for fd := cgroups; fd < stdio; fd++ {
		s.Call("join the workload's cgroup", unix.SYS_WRITE, fd, "0", 1)
	}
	for fd := namespaces + 1; fd < cgroups; fd++ {
		s.Call(what, unix.SYS_SETNS, fd, 0)
	}
	if w.Agent.Cgroup != "" {
		s.Call("create the cgroup namespace", unix.SYS_UNSHARE, unix.CLONE_NEWCGROUP)
	}
	for fd := range 3 {
		s.Call("pass descriptors", unix.SYS_DUP3, stdio+fd, fd, 0)
	}
	s.Call("close other descriptors", unix.SYS_CLOSE_RANGE, 3, math.MaxUint32, 0)
	s.Call("start a session", unix.SYS_SETSID)
	s.KeepCaps(^spawn.Caps(0), w.Agent.Caps)
	s.Seccomp(w.filter, 0)

	const agentThreads = 5 // as many as it has once it has started
	w.Agent.Restrict(s, w.ids.account.UID == 0, w.Agent.ForkedTree, func() uint64 { return agentThreads })
	if w.Agent.Filter != nil {
		s.Seccomp(w.Agent.Filter, 0)
	}
}

// skipPids keeps the sandbox's processes from having the id that the parent has in its own
// namespace. Libraries notice a fork by a change of id, and only then reseed.
func skipPids(s *spawn.Script) {
	const what, last = "skip the first process ids", "99"
	// A kernel without checkpoint and restore has no such file.
	file := s.Open(what, "proc/sys/kernel/ns_last_pid", unix.O_WRONLY, 0)
	file.Tolerate(unix.ENOENT)
	s.Call(what, unix.SYS_WRITE, file, last, len(last)).Tolerate(unix.EBADF)
}

// makePipes makes the stdio of the process that is to be forked, and returns the agent's ends.
func (w *wall) makePipes() (ends descriptors, err error) {
	w.Agent.ForkedTree = proctree.NewCommandMark()
	for fd := range 3 {
		var pipe [2]int
		if err := unix.Pipe2(pipe[:], unix.O_CLOEXEC); err != nil {
			return ends, err
		}
		agents, theirs := pipe[0], pipe[1]
		if fd == 0 {
			agents, theirs = theirs, agents
		}
		ends, w.forked = append(ends, agents), append(w.forked, theirs)
		// Or the process could not open /dev/stdout. Only who may trace it can reach that.
		if err := errors.Join(unix.Fchmod(theirs, 0o666), unix.SetNonblock(agents, true)); err != nil {
			return ends, err
		}
	}
	return ends, nil
}

type descriptors []int

func (d *descriptors) open(path string, flags int) error {
	fd, err := unix.Open(path, flags|unix.O_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("cannot open %s: %w", path, err)
	}
	*d = append(*d, fd)
	return nil
}

func (d *descriptors) close() {
	for _, fd := range *d {
		_ = unix.Close(fd)
	}
	*d = nil
}
