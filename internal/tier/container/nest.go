//go:build linux

package container

import (
	"errors"
	"fmt"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/internal/linux/owners"
	"github.com/hotcell-sandbox/hotcell/internal/linux/spawn"
	"github.com/hotcell-sandbox/hotcell/internal/tier"
)

// A process can fork only into namespaces that lie beneath its own. This file builds a
// sandbox's user and pid namespaces beneath a parent's, and fork.go lets the process in.

// Forks implements [tier.Forking].
func (Tier) Forks() {}

// checkParent refuses a parent that could trace a launcher, as with one id it can, unless its code
// is the host's own. A launcher shares hotcell's memory.
func (w *wall) checkParent() error {
	if w.plan.Parent != nil && w.ids.single() && !w.plan.Image.IsHostsOwn() {
		return errors.New("with one id, only the host image is preloaded, and with no tool: install uidmap, and give hotcell's user a range in /etc/subuid and /etc/subgid")
	}
	return nil
}

// A nest is what the sandboxes beneath a parent need of it.
type nest struct {
	user, pid, mounts *os.File
}

// planParent readies a wall whose command will fork into others.
func (w *wall) planParent() {
	w.ids.parent, w.root.parent = true, true
	w.Agent.Caps |= 1 << unix.CAP_SYS_ADMIN
	// What it forks could not raise these again.
	w.Agent.Processes, w.Agent.FileSize = 0, 0
}

func (w *wall) openNest() (err error) {
	w.nest = new(nest)
	for name, file := range map[string]**os.File{"user": &w.nest.user, "pid": &w.nest.pid, "mnt": &w.nest.mounts} {
		if *file, err = os.Open(w.namespace(name)); err != nil {
			break
		}
	}
	return err
}

func (w *wall) namespace(name string) string { return "/proc/" + strconv.Itoa(w.Pid()) + "/ns/" + name }

func (n *nest) close() {
	if n != nil {
		_, _, _ = n.user.Close(), n.pid.Close(), n.mounts.Close() // nil and closed files are fine
	}
}

// Seal implements [tier.Parent].
func (w *wall) Seal() error {
	s := new(spawn.Script)
	enter(s, w.nest.user, unix.CLONE_NEWUSER)
	enter(s, w.nest.mounts, unix.CLONE_NEWNS)
	s.Call("make the parent's files read-only", unix.SYS_MOUNT_SETATTR, unix.AT_FDCWD, "/", unix.AT_RECURSIVE,
		&unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}, unix.MOUNT_ATTR_SIZE_VER0)
	return s.Run()
}

const entering = "enter the parent's namespaces"

func enter(s *spawn.Script, namespace *os.File, kind int) {
	s.Call(entering, unix.SYS_SETNS, namespace.Fd(), kind)
}

// planBeneath readies a wall to be built in a parent's nest.
func (w *wall) planBeneath(parent *wall) error {
	w.ids.beneath = parent.nest
	if w.plan.Image.Layers == nil {
		w.ids.scheme = parent.ids.scheme // the parent has found out whether the helpers work
	} else if w.ids.scheme.Name() != parent.ids.scheme.Name() {
		return fmt.Errorf("%w: what the sandbox is lent needs other ids than the parent has", tier.ErrParent)
	}
	return nil
}

// approach writes down a sandbox's way into a nest. Its namespaces are made under its agent's id:
// the parent's command could trace a launcher whose namespace its own id owned, and a v1 cgroup's
// file moves only the processes of the id that opened it. Files are still found as the caller.
func (n *nest) approach(m *ids) *spawn.Script {
	s := new(spawn.Script)
	become := func(uid, gid, callerUID, callerGID int) {
		s.Prctl(entering, unix.PR_SET_SECUREBITS, noSetuidFixup)
		s.SetID(uid, gid)
		s.Call(entering, unix.SYS_SETFSUID, callerUID)
		s.Call(entering, unix.SYS_SETFSGID, callerGID)
	}
	uid, gid := m.agent()
	if lease := m.lease; lease != nil {
		become(lease.First+uid, lease.First+gid, os.Geteuid(), os.Getegid())
	}
	enter(s, n.user, unix.CLONE_NEWUSER)
	if scheme := &m.scheme; scheme.Kind == owners.Subordinate {
		become(uid, gid, scheme.UIDs.Inside(os.Geteuid()), scheme.GIDs.Inside(os.Getegid()))
	}
	enter(s, n.pid, unix.CLONE_NEWPID)
	return s
}

// writeMaps gives a sandbox in the nest its maps, which only a process of the parent's
// user namespace may do.
func (n *nest) writeMaps(pid int, m *ids) error {
	uids, gids := oneID(m.account.UID, m.account.UID), oneID(m.account.GID, m.account.GID)
	switch m.scheme.Kind {
	case owners.Literal:
		uids = owners.Map{{Inside: 0, Outside: m.lease.First, Count: owners.Count}}
		gids = uids
	case owners.Subordinate:
		uids, gids = m.scheme.UIDs.Identity(), m.scheme.GIDs.Identity()
		// The change of id has made the maps the files of the host's root. See [owners.Turn].
		if err := unix.Prctl(unix.PR_SET_DUMPABLE, 1, 0, 0, 0); err != nil {
			return err
		}
	}
	s, dir := new(spawn.Script), "/proc/"+strconv.Itoa(pid)
	enter(s, n.user, unix.CLONE_NEWUSER)
	s.WriteFile(entering, dir+"/uid_map", uids.String(), 0)
	s.WriteFile(entering, dir+"/gid_map", gids.String(), 0)
	return s.Run()
}

// withPool adds to a parent's block the rest of the ids that are leased, each as itself, since
// a sandbox beneath it can have only ids that it has.
func withPool(block owners.Range) (m owners.Map) {
	first, end := owners.Pool()
	for _, r := range [][2]int{{first, block.Outside}, {block.Outside + block.Count, end}} {
		if r[0] < r[1] {
			m = append(m, owners.Range{Inside: r[0], Outside: r[0], Count: r[1] - r[0]})
		}
	}
	return append(m, block)
}

// blameParent marks a launch that failed on its way into the nest, or whose parent has ended.
func (w *wall) blameParent(err error) error {
	step, _ := errors.AsType[*spawn.Error](err)
	if w.ids.beneath != nil && step != nil && (step.What == entering || step.What == spawn.Creating) {
		return fmt.Errorf("%w: %w", tier.ErrParent, err)
	}
	return explain(err)
}
