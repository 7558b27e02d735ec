//go:build linux

package agent

import (
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
	"github.com/hotcell-sandbox/hotcell/internal/linux/proctree"
	"github.com/hotcell-sandbox/hotcell/internal/linux/spawn"
)

// execute confines a new process, with fds as its stdio, and ends with exec.
func (a *agent) execute(p *process, command *wire.Command, fds []int, exec func(*spawn.Script)) error {
	var s spawn.Script
	if a.Cgroup != "" {
		dir, err := unix.Open(a.Cgroup, unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
		if err != nil {
			return fmt.Errorf("open the workload's cgroup: %w", err)
		}
		defer unix.Close(dir)
		if s.Cgroup = dir; a.Caps&(1<<unix.CAP_SYS_ADMIN) != 0 {
			s.Flags = unix.CLONE_NEWCGROUP
		}
	}
	// A lone thread that moves itself takes none of the kernel's global locks.
	for _, tasks := range a.Tasks {
		s.Call("join the workload's cgroup", unix.SYS_WRITE, tasks, "0", 1)
	}
	if a.Setup != nil {
		// gVisor gives no other word that a child has executed its program.
		if s.Flags |= unix.CLONE_VFORK; a.Setup.Renaming != nil {
			a.rename(&s)
		}
	}
	if a.Ruleset != 0 {
		a.enterRuleset(&s, p, fds[0])
	}
	// Before any path that the workload could steer through /proc/self/fd.
	if a.Parent == 0 {
		s.Inherit(fds[0], fds[1], fds[2])
	} else {
		s.Inherit(fds[0], fds[1], fds[2], a.Parent)
	}
	s.Call("start a session", unix.SYS_SETSID)
	if p.terminal {
		s.Call("take the terminal", unix.SYS_IOCTL, 0, unix.TIOCSCTTY, 0)
	}
	a.Restrict(&s, command.Root, p.tree, ownThreads)
	s.Call(entering(command), unix.SYS_CHDIR, command.Dir)
	if a.Filter != nil {
		s.Seccomp(a.Filter, 0)
	}
	exec(&s)
	return a.reaper.start(p, &s)
}

// Restrict appends the limits, the account and the capabilities of a command, for a process
// that is otherwise as the agent. threads counts the agent's own.
func (a *Config) Restrict(s *spawn.Script, root bool, tree proctree.Mark, threads func() uint64) {
	a.limit(s, root, threads)
	if tree != 0 {
		// EPERM: the host has set this limit. The process's group is then all that is found.
		s.SetLimit("mark the command's processes", proctree.CommandLimit, uint64(tree)).Tolerate(unix.EPERM)
	}
	held, keep := a.Caps, spawn.Caps(0)
	if root {
		keep = a.Caps & RootCaps
	}
	if a.Setup != nil && a.Setup.Renaming != nil {
		held = ^spawn.Caps(0) // as in any new user namespace
	}
	// First, since an agent that is root loses the right to with its id.
	if a.Parent == 0 {
		s.BoundCaps(held, keep)
	}
	if !a.OneID {
		uid, gid, groups := a.account(root)
		s.SetGroups(groups...)
		s.SetID(uid, gid)
		// A change of id may reset this, and the memory is still the agent's.
		s.Prctl("stay non-dumpable", unix.PR_SET_DUMPABLE, 0)
	}
	if a.Parent != 0 {
		s.PassCaps(1 << unix.CAP_SYS_ADMIN)
	} else {
		s.SetCaps(keep)
	}
}

func (a *Config) account(root bool) (uid, gid int, groups []int) {
	if root {
		return 0, 0, nil
	}
	return a.UID, a.GID, a.Groups
}

func ownThreads() uint64 {
	threads := unix.Stat_t{Nlink: 2}
	_ = unix.Stat("/proc/self/task", &threads) // without it, the limit is a little tighter
	return uint64(threads.Nlink) - 2           //nolint:unconvert // Its type varies.
}

func entering(command *wire.Command) string { return "enter " + command.Dir }

// enterRuleset puts the process in a Landlock domain within the agent's, which
// also keeps it from tracing the agent. It gains the right to its own terminal,
// and to some of its own files in /proc, though not to those of its children.
func (a *agent) enterRuleset(s *spawn.Script, p *process, stdin int) {
	const what = "enter the Landlock ruleset"
	if p.terminal {
		s.Call(what, unix.SYS_LANDLOCK_ADD_RULE, a.Ruleset, unix.LANDLOCK_RULE_PATH_BENEATH, &unix.LandlockPathBeneathAttr{
			Allowed_access: unix.LANDLOCK_ACCESS_FS_READ_FILE | unix.LANDLOCK_ACCESS_FS_WRITE_FILE, Parent_fd: int32(stdin),
		})
	}
	// A rule names its file by number, so each is put at a known one.
	const known = 0
	// Not the whole folder, which also shows the host's sockets and mounts.
	names := []string{"auxv", "cmdline", "comm", "environ", "limits", "maps", "stat", "statm", "status", "fd"}
	// A rule is never removed, and each later start copies them all.
	const mostWithRules = 1000
	if p.own || a.withRules.Add(1) > mostWithRules {
		names = nil
	}
	for _, name := range names {
		rule := &unix.LandlockPathBeneathAttr{Allowed_access: unix.LANDLOCK_ACCESS_FS_READ_FILE, Parent_fd: known}
		if name == "fd" {
			rule.Allowed_access = unix.LANDLOCK_ACCESS_FS_READ_DIR
		}
		s.Call(what, unix.SYS_DUP3, s.Open(what, "/proc/self/"+name, unix.O_PATH, 0), known, 0)
		s.Call(what, unix.SYS_LANDLOCK_ADD_RULE, a.Ruleset, unix.LANDLOCK_RULE_PATH_BENEATH, rule)
	}
	s.Call(what, unix.SYS_LANDLOCK_RESTRICT_SELF, a.Ruleset, 0)
}

func (a *Config) limit(s *spawn.Script, root bool, threads func() uint64) {
	processes := a.Processes
	switch {
	case processes == 0:
	case a.OneID, a.Setup != nil && root:
		// The kernel counts by user, so the agent's threads count too.
		processes += threads()
	case a.Setup != nil:
		// gVisor goes on counting this process as the agent's. What is left may be none.
		s.SetLimit("set an rlimit", unix.RLIMIT_NPROC, processes-1)
		processes = 0
	}
	for resource, limit := range map[int]uint64{unix.RLIMIT_NOFILE: a.OpenFiles, unix.RLIMIT_NPROC: processes, unix.RLIMIT_FSIZE: a.FileSize} {
		// A lower ceiling on the caller only tightens a limit.
		var own unix.Rlimit
		if limit > 0 && unix.Getrlimit(resource, &own) == nil {
			limit = min(limit, own.Max)
		}
		if limit > 0 {
			s.SetLimit("set an rlimit", resource, limit)
		}
	}
	a.Pin(s)
}

// Pin appends the choice of processors, if there is one.
func (a *Config) Pin(s *spawn.Script) {
	if a.CPUs != nil {
		set := new(unix.CPUSet)
		for _, cpu := range a.CPUs {
			set.Set(cpu)
		}
		s.Call("choose processors", unix.SYS_SCHED_SETAFFINITY, 0, unsafe.Sizeof(*set), set)
	}
}
