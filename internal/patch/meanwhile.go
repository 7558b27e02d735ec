package patch

import (
	"slices"

	"github.com/hotcell-sandbox/hotcell/internal/patch/nofollow"
)

// This file keeps a patch from undoing, unsaid, what others have done to the base meanwhile.

func (j *job) isNewer(old nofollow.Info) bool {
	return !j.Since.IsZero() && old.Changed > j.Since.UnixNano()
}

// statBase describes a path of the base. A move leaves what is in a folder its age, so that
// is taken to be as new as the move.
func (j *job) statBase(path string, in place) (nofollow.Info, error) {
	old, err := j.base.Stat(path)
	old.Changed = max(old.Changed, in.moved)
	return old, err
}

// wasMoved reports whether the base's folder is another than the sandbox got under that name.
func (j *job) wasMoved(dir string, old nofollow.Info) bool {
	switch {
	case !j.isNewer(old):
		return false
	case dir == ".":
		return j.Inode != old.Inode
	case j.Folders != nil:
		return j.Folders[dir] != old.Inode
	}
	// A change of its entries sets both times, and a move only one, as does a chmod.
	return old.Modified != old.Changed
}

// spare notes a deletion that is left out, since the sandbox may never have seen the path.
func (j *job) spare(path string) {
	j.skip(path, "the original folder's is newer than the sandbox, so it is not deleted", false)
}

// warnOfDeletions is for a folder in which deletions may have been planned since there were that
// many edits. By its times alone, one whose entries have changed may have been moved before that.
func (j *job) warnOfDeletions(dir string, old nofollow.Info, planned int) {
	if j.Folders == nil && dir != "." && j.isNewer(old) && slices.ContainsFunc(j.edits[planned:], func(e edit) bool { return e.now == nil }) {
		j.warn(dir)
	}
}

func (j *job) warn(path string) {
	if j.AllStale++; len(j.Stale) < MaxSkips {
		j.Stale = append(j.Stale, path)
	}
}

// isNewerNow is for an edit whose original has been read, which may be long after it was planned.
func (j *job) isNewerNow(e edit) bool {
	if j.Since.IsZero() || e.old.Type == nofollow.Absent {
		return false
	}
	again, err := j.base.Stat(e.path)
	return err != nil || j.isNewer(again) || j.isNewer(e.old)
}
