// Package owners says how the owners that a sandbox sees are kept on the host's
// disk, and works on files that only those owners could otherwise touch.
package owners

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
)

// Count is how many ids a sandbox has at most, from 0 up.
const Count = 1 << 16

// A Scheme is one way to keep owners on disk.
type Scheme struct {
	Kind Kind
	// UIDs and GIDs are the maps of a [Subordinate] scheme.
	UIDs, GIDs Map
}

// A Kind is a family of schemes.
type Kind int

// The kinds.
const (
	// Flat files all belong to the caller, whose id is the only one to be had.
	Flat Kind = iota
	// Literal files have the very ids that a sandbox sees. It is root's, who shows
	// them through an id-mapped mount.
	Literal
	// Subordinate files have the ids that a user namespace's maps give them.
	Subordinate
)

// Name differs between any two schemes, and is safe in a file name.
func (s Scheme) Name() string {
	switch s.Kind {
	case Literal:
		return "literal"
	case Subordinate:
		return "sub-" + strings.Join(strings.Fields(s.UIDs.String()+s.GIDs.String()), "-")
	default:
		return "flat"
	}
}

// Holds reports whether a file can be given to this user and group inside.
func (s Scheme) Holds(uid, gid int) bool {
	switch s.Kind {
	case Literal:
		return 0 <= min(uid, gid) && max(uid, gid) < Count
	case Subordinate:
		return s.UIDs.holds(uid) && s.GIDs.holds(gid)
	default:
		return false
	}
}

// A Map is a uid_map or gid_map.
type Map []Range

// A Range is one line of a [Map].
type Range struct{ Inside, Outside, Count int }

func (m Map) String() string {
	var text strings.Builder
	for _, r := range m {
		fmt.Fprintln(&text, r.Inside, r.Outside, r.Count)
	}
	return text.String()
}

// Inside returns what an id of the host is mapped from, or -1.
func (m Map) Inside(outside int) int {
	for _, r := range m {
		if r.Outside <= outside && outside < r.Outside+r.Count {
			return r.Inside + outside - r.Outside
		}
	}
	return -1
}

// Identity returns the map of a namespace, beneath one with this map, that has the same ids.
func (m Map) Identity() (same Map) {
	for _, r := range m {
		same = append(same, Range{r.Inside, r.Inside, r.Count})
	}
	return same
}

func (m Map) holds(id int) bool {
	for _, r := range m {
		if r.Inside <= id && id < r.Inside+r.Count {
			return true
		}
	}
	return false
}

// WriteMaps gives the new user namespace of a process maps that the caller may
// write unaided.
func WriteMaps(pid int, uids, gids Map) error {
	dir := "/proc/" + strconv.Itoa(pid)
	return errors.Join(os.WriteFile(dir+"/uid_map", []byte(uids.String()), 0), os.WriteFile(dir+"/gid_map", []byte(gids.String()), 0))
}

// WriteOwnID gives such a namespace one user and one group, which are the caller's.
func WriteOwnID(pid, uid, gid int) error {
	// Without privilege, a group map may be written only once this is denied.
	if err := os.WriteFile("/proc/"+strconv.Itoa(pid)+"/setgroups", []byte("deny"), 0); err != nil {
		return err
	}
	return WriteMaps(pid, Map{{uid, os.Geteuid(), 1}}, Map{{gid, os.Getegid(), 1}})
}
