//go:build linux

package process

import (
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/internal/guest/agent"
	"github.com/hotcell-sandbox/hotcell/internal/linux/landlock"
	"github.com/hotcell-sandbox/hotcell/internal/linux/proctree"
	"github.com/hotcell-sandbox/hotcell/internal/linux/seccomp"
	"github.com/hotcell-sandbox/hotcell/internal/linux/spawn"
	"github.com/hotcell-sandbox/hotcell/internal/tier/local"
)

// script writes down the whole wall, in the order in which it is built. The agent
// enters the outer ruleset, and puts each command in the inner one.
func (w *wall) script(stdio []any, outer, inner *landlock.Ruleset) *spawn.Script {
	s := new(spawn.Script)
	// Without a controlling terminal, nothing inside can reach the caller's.
	s.Call("start a session", unix.SYS_SETSID)
	// Orphans go to the agent, which so knows when none is left.
	s.Prctl("become a subreaper", unix.PR_SET_CHILD_SUBREAPER, 1)
	s.SetLimit("mark the sandbox's processes", proctree.MarkLimit, uint64(w.Agent.Mark))
	local.NoCoreDumps(s)
	s.Call("set the umask", unix.SYS_UMASK, 0o022)
	s.Call("leave the caller's folder", unix.SYS_CHDIR, "/")

	// The parent makes the cgroups.
	s.Pause()
	fds := w.JoinCgroups(s, stdio)
	w.Agent.Ruleset = len(fds)
	binary := len(fds) + 1
	// By descriptor, since the sandbox's id may be unable to reach the path.
	fds = append(fds, inner.FD, s.Open("open hotcell's own binary", ownBinary, unix.O_PATH, 0))
	if w.lease != nil {
		s.SetGroups()
		s.SetID(w.folder.uid, w.folder.gid)
	}
	s.KeepCaps(0, 0)
	s.Prctl("set no_new_privs", unix.PR_SET_NO_NEW_PRIVS, 1)
	s.Call("enter the Landlock ruleset", unix.SYS_LANDLOCK_RESTRICT_SELF, outer.FD, 0)
	s.Inherit(fds...)
	s.Call("pass descriptors", unix.SYS_FCNTL, binary, unix.F_SETFD, unix.FD_CLOEXEC)

	// The agent must be able to kill when nobody is left to answer a referred call.
	var agentOnly []uint32
	if !w.abi.ScopesSignals() {
		agentOnly = append(agentOnly, unix.SYS_PIDFD_SEND_SIGNAL)
	}
	policy := seccomp.Process(proctree.MarkLimit, w.abi.ScopesSignals())
	if w.plan.Broker != nil {
		policy.ReferTCP()
	}
	s.Seccomp(w.Filters(policy, agentOnly...), seccomp.ListenerFlags())
	// The listener has the lowest free number, and is closed by the exec.
	s.Send("hand over the seccomp listener", 0, len(fds))
	s.ExecFD("hotcell's own binary, which others must be able to read and execute", binary, []string{agent.Name}, w.Agent.Environ())
	return s
}

const ownBinary = "/proc/self/exe"

// launch starts the agent, and the mediator of its calls.
func (w *wall) launch() (*os.File, error) {
	// If the agent dies, its orphans come here. That also keeps hotcell their
	// ancestor, which Yama asks of whoever reads a process's memory.
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return nil, fmt.Errorf("cannot become a subreaper: %w", err)
	}
	outer, err := landlock.NewRuleset(w.abi)
	if err != nil {
		return nil, err
	}
	defer outer.Close()
	inner, err := landlock.NewRuleset(w.abi)
	if err != nil {
		return nil, err
	}
	defer inner.Close()

	launch := local.Launch{
		Script: func(stdio []any) *spawn.Script { return w.script(stdio, outer, inner) },
		// The child has the same rulesets, so they can be filled while it waits.
		WhilePaused: func(int) error { return w.allow(outer, inner) },
	}
	if w.lease != nil {
		launch.UID = w.folder.uid
	}
	channel, err := w.Start(launch)
	if err != nil {
		return nil, err
	}
	listener, err := spawn.Receive(channel)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("cannot take over the seccomp listener: %w", err), channel.Close())
	}
	w.gone = make(chan struct{})
	m := &mediator{listener: seccomp.Listener(listener), folder: w.folder, mark: w.Agent.Mark, agent: w.Pid(), spent: &w.mediated, broker: w.plan.Broker}
	go m.serve(w.gone)
	return channel, nil
}

// endProcesses kills what the death of the agent has left. The kernel says when
// the last process with the sandbox's filter has gone.
func (w *wall) endProcesses() error {
	if w.gone == nil {
		return nil // no agent was started, or it was never answered
	}
	for pause := 2 * time.Millisecond; pause < 30*time.Second; pause *= 2 {
		select {
		case <-w.gone:
			if hasZombie() {
				w.reapOrphans()
			}
			return nil
		case <-time.After(pause):
			w.reapOrphans()
		}
	}
	return errors.New("the sandbox's processes have not ended")
}

func (w *wall) reapOrphans() {
	for _, p := range w.Agent.Mark.Kill(0) {
		_, _ = unix.Wait4(p.Pid, nil, unix.WNOHANG|unix.WALL, nil) // it may not be ours yet
	}
}

// hasZombie reports whether any child of hotcell waits to be reaped.
func hasZombie() bool {
	var info unix.Siginfo
	return unix.Waitid(unix.P_ALL, 0, &info, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT|unix.WALL, nil) == nil && info.Signo != 0
}
