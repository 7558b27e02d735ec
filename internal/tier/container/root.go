//go:build linux

package container

import (
	"path"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/internal/image"
	"github.com/hotcell-sandbox/hotcell/internal/linux/spawn"
)

const (
	agentPath  = "/run/hotcell/agent"
	cgroupPath = "/sys/fs/cgroup"

	noSetuidOrDevices = unix.MS_NOSUID | unix.MS_NODEV
)

// sealed are the folders that stay read-only in an image's writable root.
var sealed = []string{"/dev", "/sys", path.Dir(agentPath)}

// Parts of /proc that show or steer the host, whatever the namespaces.
var (
	readOnlyInProc    = []string{"sys", "sysrq-trigger", "irq", "bus", "fs"}
	hiddenFilesInProc = []string{"kcore", "keys", "key-users", "interrupts", "latency_stats", "sched_debug", "timer_list"}
	hiddenDirsInProc  = []string{"acpi", "asound", "scsi"}
)

// A root is the filesystem that a sandbox sees.
type root struct {
	ids     *ids
	scratch *scratch
	// image, if set, is the root, and workspace the content of dir.
	image, workspace *overlay
	// dir is the working directory.
	dir string
	// parent is set if other sandboxes are built beneath this one.
	parent bool
	// saves is set if its files may be saved.
	saves bool
	// runtime is set if the root is to be served from a jail, and jailed is all that lies beside it there.
	runtime *entry
	jailed  []*entry
	// entries are made after the writable places, so they may lie within those.
	entries []*entry

	// changes is the step that opens the workspace's upper layer, for the agent.
	changes *spawn.Step
	// imageChanges is the same for the image's, if its files may be saved.
	imageChanges *spawn.Step
	// made holds the paths that exist so far.
	made map[string]bool
	// maker is the user and group that new files get.
	maker [2]int
}

// openSources takes a detached, read-only mount of each host path.
func (r *root) openSources(s *spawn.Script) {
	for _, e := range r.sources() {
		if !e.lent {
			what := "lend " + e.From
			e.mount = s.Call(what, unix.SYS_OPEN_TREE, unix.AT_FDCWD, e.From, cloneTree)
			s.Call(what, unix.SYS_MOUNT_SETATTR, e.mount, "", wholeTree, e.attributes(), unix.MOUNT_ATTR_SIZE_VER0)
		}
	}
	r.scratch.open(s)
}

// build replaces the host's filesystem with the sandbox's.
func (r *root) build(s *spawn.Script) {
	s.Call("set the umask", unix.SYS_UMASK, 0)
	r.made, r.maker = map[string]bool{"/": true}, [2]int{-1, -1}
	r.makeAs(s, 0, 0)
	// All is put together at the top of the scratch, which the sandbox never sees.
	r.scratch.enter(s)
	places := r.makePlaces(s)
	r.scratch.mkdir(s, "new", 0o755)
	readOnlyParts := []string{"/"}
	if r.image == nil {
		s.Call("mount the root", unix.SYS_MOUNT, "tmpfs", "new", "tmpfs", noSetuidOrDevices, "mode=755")
	} else {
		r.image.mount(s, r.scratch, "new")
		if readOnlyParts = sealed; r.saves {
			r.imageChanges = r.image.upper(s, "new")
		}
	}
	s.Call("enter the root", unix.SYS_CHDIR, "new")
	// The kernel grants a new /proc only while the host's is still in view.
	realFolder(s, "proc", 0o555)
	s.Call("mount /proc", unix.SYS_MOUNT, "proc", "proc", "proc", noSetuidOrDevices|unix.MS_NOEXEC)
	// A parent's limits would bind all the sandboxes beneath it together.
	if !r.parent {
		nested := "0"
		if r.runtime != nil {
			nested = "2" // a runtime has one for its kernel, and one for its file server
		}
		s.WriteFile("forbid nested user namespaces", "proc/sys/user/max_user_namespaces", nested, 0)
		// They count against hotcell's own user too, who has 128 by default.
		s.WriteFile("limit inotify", "proc/sys/user/max_inotify_instances", "32", 0)
	}
	if r.ids.beneath != nil {
		skipPids(s)
	}
	changeRoot(s)
	// From here on only /proc/self/fd leads to the host, and no link is followed.

	for _, dir := range readOnlyParts {
		if r.mkdir(s, dir, 0o755); r.image != nil {
			s.Call("mount "+dir, unix.SYS_MOUNT, "tmpfs", dir, "tmpfs", noSetuidOrDevices, "mode=755")
		}
	}
	r.mkdir(s, "/dev/pts", 0o755)
	// Terminals come from a pool that the whole host shares.
	s.Call("mount /dev/pts", unix.SYS_MOUNT, "devpts", "/dev/pts", "devpts", unix.MS_NOSUID|unix.MS_NOEXEC, "newinstance,ptmxmode=666,mode=620,max=128")
	for _, e := range append(places, r.entries...) {
		r.make(s, e)
	}
	if r.runtime == nil {
		maskProc(s)
	}

	// The quota is set last, so that all of it is the workload's.
	r.scratch.limit(s)
	for _, dir := range readOnlyParts {
		readOnly(s, dir)
	}
	s.Call("set the umask", unix.SYS_UMASK, 0o022)
}

// changeRoot makes the current folder the root, and the old one unreachable.
func changeRoot(s *spawn.Script) {
	s.Call("change the root", unix.SYS_PIVOT_ROOT, ".", ".")
	s.Call("detach the host's root", unix.SYS_UMOUNT2, ".", unix.MNT_DETACH)
	s.Call("enter the root", unix.SYS_CHDIR, "/")
}

func (r *root) make(s *spawn.Script, e *entry) {
	what := "make " + e.Path
	switch e.Kind {
	case image.Dir, image.BindDir:
		r.mkdir(s, e.Path, 0o755)
	case image.TempDir:
		r.mkdir(s, e.Path, 0o1777)
	case image.OwnDir:
		r.prepare(s, e.Path, 0)
		r.makeAs(s, r.ids.account.UID, r.ids.account.GID)
		realFolder(s, e.Path, 0o755)
	case image.Link:
		r.clear(s, e)
		s.Call(what, unix.SYS_SYMLINKAT, e.From, unix.AT_FDCWD, e.Path)
	case image.File:
		r.clear(s, e)
		s.WriteFile(what, e.Path, e.From, unix.O_CREAT|unix.O_EXCL)
	case image.BindFile:
		r.prepare(s, e.Path, 0)
		s.Call(what, unix.SYS_MKNODAT, unix.AT_FDCWD, e.Path, unix.S_IFREG|0o444).Tolerate(unix.EEXIST)
	}
	if e.isBind() {
		s.Call("mount "+e.Path, unix.SYS_MOVE_MOUNT, e.mount, "", unix.AT_FDCWD, e.Path, unix.MOVE_MOUNT_F_EMPTY_PATH)
	}
	for _, name := range e.hide {
		cover(s, "/dev/null", e.Path+"/"+name)
	}
}

// clear makes way for a file or link, where an image has one of its own.
func (r *root) clear(s *spawn.Script, e *entry) {
	if r.prepare(s, e.Path, len(e.From)); r.image != nil {
		s.Call("replace "+e.Path, unix.SYS_UNLINKAT, unix.AT_FDCWD, e.Path).Tolerate(unix.ENOENT)
	}
}

func (r *root) mkdir(s *spawn.Script, dir string, mode int) {
	if r.made[dir] {
		return
	}
	if r.prepare(s, dir, 0); r.image != nil || r.inPlace(dir) {
		realFolder(s, dir, mode)
	} else {
		// EEXIST: it is part of one of the host's own folders, which is mounted already.
		s.Call("make "+dir, unix.SYS_MKDIRAT, unix.AT_FDCWD, dir, mode).Tolerate(unix.EEXIST)
	}
}

// realFolder makes a folder unless it is there, and fails if a link is. An image or
// a workspace could otherwise steer the launcher with one.
func realFolder(s *spawn.Script, dir string, mode int) {
	what := "make the folder " + path.Join("/", dir)
	s.Call(what, unix.SYS_MKDIRAT, unix.AT_FDCWD, dir, mode).Tolerate(unix.EEXIST)
	s.Call(what, unix.SYS_CLOSE, s.Open(what, dir, unix.O_PATH|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0))
}

// prepare makes the parents of a new path of some size, and chooses its owner.
func (r *root) prepare(s *spawn.Script, name string, size int) {
	r.mkdir(s, path.Dir(name), 0o755)
	r.made[name] = true
	inPlace := r.inPlace(name)
	if inPlace || r.image != nil && !isSealed(path.Dir(name)) {
		r.scratch.allow(size)
	}
	if inPlace {
		r.makeAs(s, r.ids.account.UID, r.ids.account.GID)
	} else {
		r.makeAs(s, 0, 0)
	}
}

// makeAs chooses the owner of what is made next. What is there already keeps its own.
func (r *root) makeAs(s *spawn.Script, uid, gid int) {
	if maker := [2]int{uid, gid}; maker != r.maker && !r.ids.single() {
		s.Call("choose an owner", unix.SYS_SETFSUID, uid)
		s.Call("choose an owner", unix.SYS_SETFSGID, gid)
		r.maker = maker
	}
}

func maskProc(s *spawn.Script) {
	for _, name := range readOnlyInProc {
		cover(s, "/proc/"+name, "/proc/"+name)
		readOnly(s, "/proc/"+name).Tolerate(unix.ENOENT)
	}
	for _, name := range hiddenFilesInProc {
		cover(s, "/dev/null", "/proc/"+name)
	}
	for _, name := range hiddenDirsInProc {
		s.Call("hide /proc/"+name, unix.SYS_MOUNT, "tmpfs", "/proc/"+name, "tmpfs", unix.MS_RDONLY|noSetuidOrDevices).Tolerate(unix.ENOENT)
	}
}

// cover binds source over target, if there is a target.
func cover(s *spawn.Script, source, target string) {
	s.Call("cover "+target, unix.SYS_MOUNT, source, target, 0, unix.MS_BIND).Tolerate(unix.ENOENT)
}

func readOnly(s *spawn.Script, mount string) *spawn.Step {
	attributes := &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}
	return s.Call("make "+mount+" read-only", unix.SYS_MOUNT_SETATTR, unix.AT_FDCWD, mount, 0, attributes, unix.MOUNT_ATTR_SIZE_VER0)
}
