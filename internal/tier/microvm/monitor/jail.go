//go:build linux

package monitor

import (
	"path"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/internal/linux/owners"
	"github.com/hotcell-sandbox/hotcell/internal/linux/spawn"
	"github.com/hotcell-sandbox/hotcell/internal/tier/local"
)

// A program is what a jail executes.
type program struct {
	argv, env []string
	// files are all that it sees.
	files []file
	// group, if set, is a group of the host by which it may open a device.
	group int
	// stdin, if set, is a file of the jail to open read-only. more follow the console as descriptors.
	stdin  string
	more   []any
	filter []byte
}

// The monitor's ids within its user namespace, where there is no root.
const monitorID, deviceGroup = 1000, 1001

// confine executes a program in namespaces of its own, with no capability and no network.
func (j *Jail) confine(p *program) error {
	script := func(stdio []any) *spawn.Script {
		s := j.isolate(unix.CLONE_NEWUSER)
		// Host paths are opened while the child still has the caller's id.
		mounts := openFiles(s, p.files)
		s.Pause()
		j.joinCgroups(s)
		if j.lease != nil && p.group != 0 {
			s.SetGroups(deviceGroup)
		} else if j.lease != nil {
			s.SetGroups()
		}
		s.SetID(monitorID, monitorID)
		dieWithParent(s) // a change of id clears it

		// Any folder would do to hold the new root for a moment.
		s.Call("mount the jail", unix.SYS_MOUNT, "tmpfs", "/dev", "tmpfs", inert|unix.MS_NOEXEC, "mode=755")
		s.Call("enter the jail", unix.SYS_CHDIR, "/dev")
		placeFiles(s, p.files, mounts)
		s.Call("change the root", unix.SYS_PIVOT_ROOT, ".", ".")
		s.Call("detach the host's root", unix.SYS_UMOUNT2, ".", unix.MNT_DETACH)
		s.Call("make the jail read-only", unix.SYS_MOUNT_SETATTR, unix.AT_FDCWD, "/", 0, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}, unix.MOUNT_ATTR_SIZE_VER0)

		stdin := stdio[0]
		if p.stdin != "" {
			stdin = s.Open("open "+p.stdin, p.stdin, unix.O_RDONLY, 0)
		}
		s.Inherit(append([]any{stdin, stdio[1], stdio[1]}, p.more...)...)
		j.restrict(s)
		s.KeepCaps(^spawn.Caps(0), 0)
		s.Seccomp(p.filter, 0)
		s.Exec(p.argv[0], p.argv, p.env)
		return s
	}
	if j.lease == nil {
		defer owners.Turn()()
	}
	return j.start(p.files, local.Launch{Script: script, WhilePaused: func(pid int) error { return j.writeMaps(pid, p.group) }})
}

const inert = unix.MS_NOSUID | unix.MS_NODEV

// isolate begins a script whose child has every namespace of its own, and dies with hotcell.
func (*Jail) isolate(more uintptr) *spawn.Script {
	s := &spawn.Script{Flags: more | unix.CLONE_NEWPID}
	dieWithParent(s)
	s.Call("start a session", unix.SYS_SETSID)
	s.Call("create namespaces", unix.SYS_UNSHARE, unix.CLONE_NEWNS|unix.CLONE_NEWNET|unix.CLONE_NEWIPC|unix.CLONE_NEWUTS)
	s.Call("make mounts private", unix.SYS_MOUNT, 0, "/", 0, unix.MS_REC|unix.MS_PRIVATE)
	s.Call("set the umask", unix.SYS_UMASK, 0o022)
	return s
}

func dieWithParent(s *spawn.Script) {
	s.Prctl("ask to die with hotcell", unix.PR_SET_PDEATHSIG, int(unix.SIGKILL))
}

func (j *Jail) joinCgroups(s *spawn.Script) {
	j.JoinWorkload(s)
	s.Call("create the cgroup namespace", unix.SYS_UNSHARE, unix.CLONE_NEWCGROUP)
}

func (j *Jail) restrict(s *spawn.Script) {
	local.NoCoreDumps(s)
	s.SetLimit("bound the monitor's files", unix.RLIMIT_FSIZE, uint64(j.largestFile))
	if threads := j.Agent.Processes; threads > 0 { // no cgroup counts them
		s.SetLimit("bound the monitor's threads", unix.RLIMIT_NPROC, threads)
	}
	j.Agent.Pin(s)
	s.Prctl("set no_new_privs", unix.PR_SET_NO_NEW_PRIVS, 1)
}

// writeMaps gives root's monitor ids that own nothing on the host, and anyone else's their own.
func (j *Jail) writeMaps(pid, group int) error {
	if j.lease == nil {
		return owners.WriteOwnID(pid, monitorID, monitorID)
	}
	uid, gid := j.owner()
	gids := owners.Map{{Inside: monitorID, Outside: gid, Count: 1}}
	if group != 0 {
		gids = append(gids, owners.Range{Inside: deviceGroup, Outside: group, Count: 1})
	}
	return owners.WriteMaps(pid, owners.Map{{Inside: monitorID, Outside: uid, Count: 1}}, gids)
}

// openFiles takes a detached mount of each. Only KVM's is a device.
func openFiles(s *spawn.Script, files []file) (mounts []*spawn.Step) {
	for _, f := range files {
		attributes := &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_NOSUID, Propagation: unix.MS_PRIVATE}
		if !f.writable {
			attributes.Attr_set |= unix.MOUNT_ATTR_RDONLY
		}
		if f.from != kvm {
			attributes.Attr_set |= unix.MOUNT_ATTR_NODEV
		}
		mount := s.Call("lend "+f.from, unix.SYS_OPEN_TREE, unix.AT_FDCWD, f.from, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
		s.Call("lend "+f.from, unix.SYS_MOUNT_SETATTR, mount, "", unix.AT_EMPTY_PATH, attributes, unix.MOUNT_ATTR_SIZE_VER0)
		mounts = append(mounts, mount)
	}
	return mounts
}

// placeFiles mounts each beneath the current folder.
func placeFiles(s *spawn.Script, files []file, mounts []*spawn.Step) {
	made := map[string]bool{}
	for i, f := range files {
		makeFolders(s, path.Dir(f.at[1:]), made)
		s.Call("place "+f.at, unix.SYS_MKNODAT, unix.AT_FDCWD, f.at[1:], unix.S_IFREG|0o444)
		s.Call("place "+f.at, unix.SYS_MOVE_MOUNT, mounts[i], "", unix.AT_FDCWD, f.at[1:], unix.MOVE_MOUNT_F_EMPTY_PATH)
	}
}

func makeFolders(s *spawn.Script, dir string, made map[string]bool) {
	if dir != "." && !made[dir] {
		makeFolders(s, path.Dir(dir), made)
		s.Call("make "+dir, unix.SYS_MKDIRAT, unix.AT_FDCWD, dir, 0o755)
		made[dir] = true
	}
}
