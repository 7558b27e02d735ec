//go:build linux

package container

import (
	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/internal/guest/agent"
	"github.com/hotcell-sandbox/hotcell/internal/linux/capture"
	"github.com/hotcell-sandbox/hotcell/internal/linux/seccomp"
	"github.com/hotcell-sandbox/hotcell/internal/linux/spawn"
	"github.com/hotcell-sandbox/hotcell/internal/tier/local"
)

// noSetuidFixup is the securebit under which a change of id leaves capabilities alone.
const noSetuidFixup = 1 << 2

// script writes down the whole wall, in the order in which it is built. The
// agent is executed last, so not even it runs before every control is in place.
func (w *wall) script(stdio []any) *spawn.Script {
	s := &spawn.Script{Flags: unix.CLONE_NEWUSER | unix.CLONE_NEWPID}
	if w.ids.beneath != nil {
		s.Beneath = w.ids.beneath.approach(w.ids)
	}
	dieWithParent(s)
	// Without a controlling terminal, nothing inside can reach the caller's.
	s.Call("start a session", unix.SYS_SETSID)
	createNamespaces(s)
	s.Call("set the host name", unix.SYS_SETHOSTNAME, "hotcell", len("hotcell"))
	capture.RaiseLoopback(s)
	// The namespace has no way out. What tries to leave is handed to the agent.
	sockets := w.capture.Script(s)
	// Host paths are opened while the child still has the caller's id.
	w.root.openSources(s)

	// The parent writes the id maps and makes the cgroups.
	s.Pause()
	w.Agent.Resolver, w.Agent.Captured = len(stdio), nil
	for i := 1; i < len(sockets); i++ {
		w.Agent.Captured = append(w.Agent.Captured, len(stdio)+i)
	}
	inherited := w.JoinCgroups(s, append(stdio, sockets...))
	// On v2 the agent must see both its own group and the workload's, so it gives
	// each command this namespace itself.
	if w.Agent.Cgroup == "" {
		s.Call("create the cgroup namespace", unix.SYS_UNSHARE, unix.CLONE_NEWCGROUP)
	}
	// The caller may be root inside, and leaving that id would clear the capabilities.
	s.Prctl("keep capabilities", unix.PR_SET_SECUREBITS, noSetuidFixup)
	if w.Agent.OneID = w.ids.single(); !w.Agent.OneID {
		s.SetGroups()
	}
	w.root.build(s)
	s.SetID(w.ids.agent())
	s.Prctl("keep capabilities", unix.PR_SET_SECUREBITS, 0)
	dieWithParent(s) // a change of id clears it

	if w.root.changes != nil {
		w.Agent.Changes, inherited = len(inherited), append(inherited, w.root.changes)
	}
	if w.root.imageChanges != nil {
		w.Agent.ImageChanges, inherited = len(inherited), append(inherited, w.root.imageChanges)
	}
	for _, end := range w.forkedEnds {
		w.Agent.Forked, inherited = append(w.Agent.Forked, len(inherited)), append(inherited, end)
	}
	policy := seccomp.Container
	if w.plan.Parent != nil {
		w.Agent.Parent, inherited, policy = len(inherited), append(inherited, w.plan.Parent.Fd()), seccomp.Parent
	}
	s.Inherit(inherited...)
	local.NoCoreDumps(s)
	s.PassCaps(w.Agent.Caps)
	s.Prctl("set no_new_privs", unix.PR_SET_NO_NEW_PRIVS, 1)
	w.filter = w.Filters(policy())
	s.Seccomp(w.filter, 0)
	if w.root.image != nil && w.ids.single() && w.ids.account.UID == 0 {
		s.Seccomp(seccomp.FlattenOwners(), 0)
	}
	s.Exec(agentPath, []string{agent.Name}, w.Agent.Environ())
	return s
}

// createNamespaces makes the rest of them here and not in the clone, so that the
// parent can do its part meanwhile.
func createNamespaces(s *spawn.Script) {
	s.Call("create namespaces", unix.SYS_UNSHARE, unix.CLONE_NEWNS|unix.CLONE_NEWNET|unix.CLONE_NEWIPC|unix.CLONE_NEWUTS)
	s.Call("make mounts private", unix.SYS_MOUNT, 0, "/", 0, unix.MS_REC|unix.MS_PRIVATE)
}

// dieWithParent ends the sandbox if hotcell is killed: the death of process 1
// takes its whole pid namespace with it. If hotcell is dead already, the agent
// finds its channel closed before it has started anything.
func dieWithParent(s *spawn.Script) {
	s.Prctl("ask to die with hotcell", unix.PR_SET_PDEATHSIG, int(unix.SIGKILL))
}
