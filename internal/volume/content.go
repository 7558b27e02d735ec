//go:build linux

package volume

import (
	"cmp"
	"fmt"
	"io"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/internal/linux/owners"
)

// An Entry describes a file, with its owners as a sandbox sees them.
type Entry struct {
	Name string `json:"name"`
	Path Path   `json:"path"`
	// Type is file, directory, symlink or unknown.
	Type     string    `json:"type"`
	Size     int64     `json:"size"`
	Mode     uint32    `json:"mode"`
	UID      uint32    `json:"uid"`
	GID      uint32    `json:"gid"`
	Accessed time.Time `json:"atime"`
	Modified time.Time `json:"mtime"`
	Changed  time.Time `json:"ctime"`
	Target   string    `json:"target,omitempty"`
}

// Metadata is what to set of a file. What is nil stays, or has its default.
type Metadata struct {
	UID  *uint32 `json:"uid"`
	GID  *uint32 `json:"gid"`
	Mode *uint32 `json:"mode"`
}

// The modes of what is new.
const fileMode, folderMode = 0o644, 0o755

func (m Metadata) check(s owners.Scheme) error {
	// Under root's scheme it would be a setuid file of the host's.
	if m.Mode != nil && *m.Mode&^0o1777 != 0 {
		return fail(Invalid, "mode %d is %#[1]o in octal: give permissions in decimal, with no setuid or setgid bit", *m.Mode)
	}
	uid, gid := int(*cmp.Or(m.UID, new(uint32))), int(*cmp.Or(m.GID, new(uint32)))
	if max(uid, gid) >= owners.Count || s.Kind != owners.Flat && !s.Holds(uid, gid) {
		return fail(Invalid, "a sandbox of this server has no id %d: choose a lower one", max(uid, gid))
	}
	return nil
}

// Stat describes a path. A link at its end is not followed.
func (v *Volume) Stat(p Path) (Entry, error) {
	return only(v.run(request{Op: opStat, Path: p}, nil))
}

// List describes what is in a folder, and in its folders down to a depth.
func (v *Volume) List(p Path, depth int) ([]Entry, error) {
	if depth < 1 || depth > MaxDepth {
		return nil, fail(Invalid, "depth must be a number from 1 to %d", MaxDepth)
	}
	r, err := v.run(request{Op: opList, Path: p, Depth: depth}, nil)
	return r.Entries, err
}

// Read sends a regular file, up to the size that it had when it was opened.
func (v *Volume) Read(p Path, out io.Writer) error {
	_, err := v.run(request{Op: opRead, Path: p}, out)
	return err
}

// MakeDir makes a folder. With parents it makes those too, and the folder may be there.
func (v *Volume) MakeDir(p Path, m Metadata, parents bool) (Entry, error) {
	return only(v.change(request{Op: opMakeDir, Path: p, Metadata: m, Force: parents}))
}

// Update changes owners and mode. A link at the end of the path is not followed.
func (v *Volume) Update(p Path, m Metadata) (Entry, error) {
	return only(v.change(request{Op: opUpdate, Path: p, Metadata: m}))
}

// Remove removes a file or a link, or a folder with all that is in it.
func (v *Volume) Remove(p Path) error {
	if p == "/" {
		return fail(Invalid, "the top of a volume cannot be removed: remove what is in it, or delete the volume")
	}
	_, err := v.change(request{Op: opRemove, Path: p})
	return err
}

func only(r result, err error) (Entry, error) {
	if err != nil {
		return Entry{}, err
	}
	return r.Entries[0], nil
}

// change runs a request, and counts what it has added or freed, even if it failed halfway.
func (v *Volume) change(q request) (result, error) {
	if err := q.check(v.store.Owners()); err != nil {
		return result{}, err
	} else if err := v.lock(); err != nil {
		return result{}, err
	}
	defer v.mu.Unlock()
	if err := v.know(); err != nil {
		return result{}, err
	} else if v.uncountable && (q.Op == opPlace || q.Op == opMakeDir) {
		return result{}, v.errUncountable()
	}
	q.Spare = MaxEntries - v.entries
	r, err := v.run(q, nil)
	if v.adjust(r.MoreBytes, r.MoreEntries); r.Recount {
		err = cmp.Or(err, v.count())
	}
	return r, err
}

func (v *Volume) run(q request, out io.Writer) (result, error) {
	scheme := v.store.Owners()
	q.Dir, q.User, q.Flat = v.Dir(), uint32(v.store.User), scheme.Kind == owners.Flat
	r, err := job.Send(scheme, q, cmp.Or(out, io.Discard))
	if err != nil || r.Errno == 0 {
		return r, err
	}
	return r, v.explain(q.Path, r.Errno)
}

// explain names no path of the host.
func (v *Volume) explain(p Path, errno unix.Errno) error {
	switch errno {
	case unix.ENOENT:
		return fail(NotFound, "%.200q, or a folder on the way to it, is not in volume %s", p, v.Name)
	case unix.EEXIST:
		return fail(Conflict, "%.200q is there already: set force, or remove it first", p)
	case unix.EISDIR:
		return fail(Conflict, "%.200q is a folder: name a file", p)
	case unix.ENOTDIR:
		return fail(Conflict, "%.200q, or something on the way to it, is not a folder", p)
	case unix.ENOTEMPTY, unix.EAGAIN:
		return fail(Conflict, "a sandbox is busy with %.200q: try again", p)
	case errSpecial:
		return fail(Invalid, "%.200q is not a regular file, so it cannot be read", p)
	case errLinkMode:
		return fail(Invalid, "%.200q is a link, which has no mode: name its target", p)
	case errOutside:
		return fail(Denied, "%.200q goes through a link that is absolute or leaves the volume: name its target", p)
	case errLongListing:
		return fail(Invalid, "a listing may have %d entries and %d MiB of names: ask for less depth, or list %.200q in a sandbox", MaxListed, maxListedBytes>>20, p)
	case errNoEntries:
		return v.errEntries()
	case unix.ELOOP, unix.ENAMETOOLONG:
		return fail(Invalid, "%.200q cannot be reached: %v", p, errno)
	case unix.EACCES, unix.EPERM:
		return fail(Denied, "the mode of %.200q, or of a folder on the way to it, forbids that: change it first", p)
	case unix.ENOSPC, unix.EDQUOT:
		return fail(NoRoom, "the server's disk is full: tell its operator")
	default:
		return fmt.Errorf("%.200q in volume %s: %w", p, v.Name, errno)
	}
}
