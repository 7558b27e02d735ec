//go:build linux

package container

import (
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/image"
	"github.com/hotcell-sandbox/hotcell/internal/linux/spawn"
)

// sharedMemory is the one place through which every sandbox sees its scratch.
const sharedMemory = "/dev/shm"

// A place is a writable folder, which is kept in the scratch.
type place struct {
	path     string
	mode     int
	uid, gid int
}

// name is that of its folder in the scratch, and of its area in a snapshot.
func (p *place) name() string { return strings.ReplaceAll(p.path[1:], "/", "-") }

// places lists all that can be written, apart from an image's own root.
func (r *root) places() []place {
	all := []place{{path: sharedMemory, mode: 0o1777}}
	if r.image == nil {
		all = append(all, place{path: "/tmp", mode: 0o1777}, place{path: "/var/tmp", mode: 0o1777},
			place{"/home/user", 0o755, image.UserID, image.UserID}, place{path: "/root", mode: 0o755})
	}
	if r.image == nil || r.workspace != nil {
		all = append(all, place{contract.Workspace, 0o755, r.ids.account.UID, r.ids.account.GID})
	}
	return all
}

// makePlaces makes each place, and returns the entries that put them in the root.
func (r *root) makePlaces(s *spawn.Script) (entries []*entry) {
	for _, p := range r.places() {
		source := p.name()
		r.makeAs(s, p.uid, p.gid)
		if r.scratch.mkdir(s, source, p.mode); p.path == contract.Workspace && r.workspace != nil {
			r.workspace.mount(s, r.scratch, source)
			r.changes = r.workspace.upper(s, source)
		}
		mount := s.Call("make "+p.path, unix.SYS_OPEN_TREE, unix.AT_FDCWD, source, cloneTree)
		entries = append(entries, &entry{Entry: image.Entry{Kind: image.BindDir, Path: p.path}, mount: mount})
	}
	r.makeAs(s, 0, 0)
	return entries
}

// inPlace reports whether a path lies in one of the places, or in the working directory.
func (r *root) inPlace(name string) bool {
	return strings.HasPrefix(name, r.dir+"/") || slices.ContainsFunc(r.places(), func(p place) bool { return strings.HasPrefix(name, p.path+"/") })
}

func isSealed(dir string) bool {
	return slices.ContainsFunc(sealed, func(top string) bool { return strings.HasPrefix(dir+"/", top+"/") })
}
