//go:build linux

package container

import (
	"fmt"
	"os"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/guest/agent"
	"github.com/hotcell-sandbox/hotcell/internal/guest/bundle"
	"github.com/hotcell-sandbox/hotcell/internal/image"
	"github.com/hotcell-sandbox/hotcell/internal/linux/spawn"
	"github.com/hotcell-sandbox/hotcell/internal/tier"
	"github.com/hotcell-sandbox/hotcell/internal/tier/local"
)

// A jail is a container whose one program is a runtime with a kernel of its own. It holds the
// runtime, and the root that a container would have, which the runtime serves to the sandbox. So
// files are lent and bounded as in a container, and whoever breaks that kernel finds no others.
// The runtime confines itself further, for which it needs the jail's capabilities and every system call.

// Paths in a jail.
const (
	JailRoot = "/rootfs"
	// JailChanges is the upper layer of the workspace, if there is one.
	JailChanges = "/changes"
	// JailConfig is the file that the runtime is given.
	JailConfig = "/config.json"
	// JailSnapshot is the folder of the plan's snapshot, if it has one.
	JailSnapshot = "/snapshot"
	jailRuntime  = "/runtime"
	jailImage    = "/image-changes"
	jailHotcell  = "/hotcell"
)

// Paths in the root that the runtime serves.
const (
	// JailAgent is a link to the agent, by its name.
	JailAgent    = "/run/hotcell/" + agent.Name
	SharedMemory = sharedMemory
	// Door is an empty folder.
	Door = "/run/hotcell/door"
)

// A Runtime is the program of a jail.
type Runtime struct {
	// Path is that of a static executable on the host.
	Path string
	Argv []string
	// Filter, if set, is a seccomp filter to execute it under.
	Filter []byte
	// Limits bound the runtime as a whole, in place of the plan's. Those on files stay the plan's.
	Limits contract.Limits
	// Config returns the content of [JailConfig], given the agent's. The runtime is root in
	// the jail. With OneID set, so is the owner of all that the sandbox has.
	// The runtime must know lent for mount points. The kernel lets one be removed or renamed
	// by a process of another mount namespace.
	Config func(a agent.Config, lent []string) string
}

// A Jail is the wall around a runtime. Its limits and meters are of the runtime as a whole.
type Jail struct {
	*local.Child
	wall *wall
}

// Jail is Prepare for a sandbox whose agent a runtime starts.
func (t Tier) Jail(plan *tier.Plan, runtime *Runtime) (*Jail, error) {
	info, err := os.Stat(runtime.Path)
	if err != nil {
		return nil, err
	}
	w, err := t.prepare(plan, runtime)
	if err != nil {
		return nil, err
	}
	w.root.runtime = &entry{Entry: image.Entry{Kind: image.BindFile, Path: jailRuntime, From: runtime.Path, Private: true}, public: true}
	w.root.runtime.unreadable, w.ids.jail = info.Mode()&0o005 != 0o005, true
	if w.root.jailed = []*entry{w.root.runtime}; plan.Restore != nil {
		own := *w.root.entries[slices.IndexFunc(w.root.entries, func(e *entry) bool { return e.Path == agentPath })]
		own.Path = jailHotcell
		w.root.jailed = append(w.root.jailed, &own, &entry{Entry: image.Entry{Kind: image.BindDir, Path: JailSnapshot, From: plan.Restore.Dir, Private: true}, public: true})
	}
	// The runtime's kernel has devices and processors of its own.
	w.root.entries = slices.DeleteFunc(w.root.entries, func(e *entry) bool {
		return e.Path != os.DevNull && (path.Dir(e.Path) == "/dev" || path.Dir(e.Path) == cpuFolder)
	})
	for _, e := range []image.Entry{{Kind: image.Dir, Path: "/sys"}, {Kind: image.Dir, Path: Door}, {Kind: image.Link, Path: JailAgent, From: agentPath}} {
		w.root.entries = append(w.root.entries, &entry{Entry: e})
	}
	return &Jail{w.Child, w}, nil
}

// Build returns the runtime's stdin and stdout, once it is executing.
func (j *Jail) Build() (*os.File, error) { return j.wall.build() }

// Usage is that of [tier.Wall].
func (j *Jail) Usage() tier.Usage { return j.wall.Usage() }

// FilesInMemory returns the bytes of scratch files that count toward memory.
func (j *Jail) FilesInMemory() int64 { return j.wall.FilesInMemory(j.Pid()) }

// OneID reports whether the sandbox has only the caller's id.
func (j *Jail) OneID() bool { return j.wall.ids.single() }

// Destroy is that of [tier.Wall].
func (j *Jail) Destroy() error { return j.wall.Destroy() }

// jailScript is [wall.script] for a jail.
func (w *wall) jailScript(stdio []any) *spawn.Script {
	s := &spawn.Script{Flags: unix.CLONE_NEWUSER | unix.CLONE_NEWPID}
	dieWithParent(s)
	s.Call("start a session", unix.SYS_SETSID)
	createNamespaces(s)
	w.root.openSources(s)

	s.Pause()
	w.JoinWorkload(s)
	s.Call("create the cgroup namespace", unix.SYS_UNSHARE, unix.CLONE_NEWCGROUP)
	s.Prctl("keep capabilities", unix.PR_SET_SECUREBITS, noSetuidFixup)
	if w.Agent.OneID = w.ids.single(); !w.Agent.OneID {
		s.SetGroups()
	}
	w.root.build(s)
	w.root.enclose(s, w.runtime.Config(w.Agent, w.root.movable()))
	s.SetID(0, 0)
	s.Prctl("keep capabilities", unix.PR_SET_SECUREBITS, 0)
	dieWithParent(s)

	s.Inherit(stdio...)
	local.NoCoreDumps(s)
	w.Agent.Pin(s)
	s.Prctl("set no_new_privs", unix.PR_SET_NO_NEW_PRIVS, 1)
	if w.runtime.Filter != nil {
		s.Seccomp(w.runtime.Filter, 0)
	}
	if w.plan.Restore == nil {
		s.Exec(jailRuntime, w.runtime.Argv, nil)
	} else {
		// The files come first, since a kernel that is restored opens them again.
		first := bundle.Job{Areas: w.Facts().Areas, Root: JailRoot, From: JailSnapshot + "/" + tier.FilesPart, Then: append([]string{jailRuntime}, w.runtime.Argv...)}
		s.Exec(jailHotcell, first.Argv(), nil)
	}
	return s
}

// movable returns the read-only mounts that lie in writable folders, each before those beneath it.
func (r *root) movable() (paths []string) {
	if r.image != nil {
		paths = append(paths, path.Dir(agentPath))
	}
	for _, e := range r.entries {
		if e.isBind() && !e.volume && (r.inPlace(e.Path) || r.image != nil && !isSealed(e.Path)) {
			paths = append(paths, e.Path)
		}
	}
	slices.Sort(paths)
	return paths
}

// enclose moves the root that has been built to [JailRoot], within a new one.
func (r *root) enclose(s *spawn.Script, config string) {
	const what, top = "build the jail", Door
	place := func(mount any, at string) {
		s.Call(what, unix.SYS_MOVE_MOUNT, mount, "", unix.AT_FDCWD, at[1:], unix.MOVE_MOUNT_F_EMPTY_PATH)
	}
	// The runtime needs /proc, and must not serve it.
	proc := s.Call(what, unix.SYS_OPEN_TREE, unix.AT_FDCWD, "/proc", cloneTree)
	s.Call(what, unix.SYS_UMOUNT2, "/proc", unix.MNT_DETACH)
	null := s.Call(what, unix.SYS_OPEN_TREE, unix.AT_FDCWD, os.DevNull, cloneTree)
	whole := s.Call(what, unix.SYS_OPEN_TREE, unix.AT_FDCWD, "/", cloneTree)

	r.makeAs(s, 0, 0)
	// Room for the configuration, and for the runtime's copies of it.
	s.Call(what, unix.SYS_MOUNT, "tmpfs", top, "tmpfs", noSetuidOrDevices|unix.MS_NOEXEC, fmt.Sprintf("mode=755,nr_inodes=64,size=%d", 1<<20+4*len(config)))
	s.Call(what, unix.SYS_CHDIR, top)
	for _, dir := range []string{JailRoot, JailChanges, jailImage, JailSnapshot, "/proc", "/dev", "/tmp"} {
		s.Call(what, unix.SYS_MKDIRAT, unix.AT_FDCWD, dir[1:], 0o755)
	}
	for name, content := range map[string]string{JailConfig: config, os.DevNull: ""} {
		s.WriteFile(what, name[1:], content, unix.O_CREAT)
	}
	place(whole, JailRoot)
	place(proc, "/proc")
	place(null, os.DevNull)
	for _, e := range r.jailed {
		if e.Kind == image.BindFile {
			s.WriteFile(what, e.Path[1:], "", unix.O_CREAT)
		}
		place(e.mount, e.Path)
	}
	for at, upper := range map[string]*spawn.Step{JailChanges: r.changes, jailImage: r.imageChanges} {
		if upper != nil {
			place(upper, at)
		}
	}
	changeRoot(s)
}
