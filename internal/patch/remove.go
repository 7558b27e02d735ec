package patch

import "github.com/hotcell-sandbox/hotcell/internal/patch/nofollow"

// remove plans the deletion of what the base has at file. It reports whether git
// apply will then find the path free.
func (j *job) remove(file string, old nofollow.Info, in place) (free bool) {
	if old.Type == nofollow.Absent {
		return true
	}
	if old.Type == nofollow.Folder {
		free, _ = j.removeFolder(file, old, in)
		return free
	}
	// The base's own rules count too, or else a deleted cache that ignored itself
	// would fill the patch with files that git never knew.
	ignored := j.ignored(in.now, file, false) || j.ignored(in.before, file, false)
	if !isBlob(old) || ignored && !j.tracked(file, false) {
		return false
	} else if j.isNewer(old) {
		j.spare(file)
		return false
	}
	if reason := refusal(file, old.Type == nofollow.Link); reason != "" {
		j.skip(file, reason, false)
		return false
	}
	if err := j.checkReadable(file, old); err != nil {
		j.skipUnreadable(file, err)
		return false
	}
	j.edits = append(j.edits, edit{path: file, old: old})
	return true
}

// removeFolder reports whether nothing will be left in dir, and whether nothing was there.
func (j *job) removeFolder(dir string, old nofollow.Info, in place) (cleared, empty bool) {
	here := place{now: j.enter(in.now, dir), before: j.enter(in.before, dir)}
	if (here.now.all || here.before.all) && !j.tracked(dir, true) {
		return false, false
	} else if in.moved != 0 || j.wasMoved(dir, old) {
		j.spare(dir)
		return false, false
	}
	defer j.warnOfDeletions(dir, old, len(j.edits))
	here.before = j.withBaseList(here.before, dir)
	names, cleared := j.listBase(dir)
	for _, name := range names {
		cleared = j.removeName(dir, name, here) && cleared
	}
	return cleared, len(names) == 0
}

// removeName removes something that the sandbox did not list, and reports whether it will vanish.
func (j *job) removeName(dir, name string, in place) bool {
	file := join(dir, name)
	if j.ctx.Err() != nil || j.Hidden(file) || j.repo.holdsConfig(file) {
		return false
	}
	old, err := j.statBase(file, in)
	if err != nil {
		j.skipUnreadable(file, err)
		return false
	}
	if old.Type != nofollow.Folder {
		return j.remove(file, old, in)
	}
	// Git removes a folder only along with its last file.
	cleared, empty := j.removeFolder(file, old, in)
	return cleared && !empty
}

func (j *job) listBase(dir string) (names []string, ok bool) {
	names, err := j.base.List(dir)
	if err != nil {
		j.skipUnreadable(dir, err)
		return nil, false
	}
	if len(names) > 0 && depth(dir) >= MaxDepth {
		j.skip(dir, "what is in it lies too deep", true)
		return nil, false
	}
	return names, true
}

// canRemove reports whether a patch can delete a path that is no folder.
func (j *job) canRemove(file string, old nofollow.Info) bool {
	return isBlob(old) && !j.isNewer(old) && refusal(file, old.Type == nofollow.Link) == "" && j.checkReadable(file, old) == nil
}

// checkReadable tries a file early, since other edits may count on its deletion.
func (j *job) checkReadable(file string, old nofollow.Info) error {
	if old.Type != nofollow.File {
		return nil
	}
	opened, _, err := j.base.File(file)
	if err != nil {
		return err
	}
	return opened.Close()
}

func (j *job) skipUnreadable(file string, err error) {
	j.skip(file, "the original cannot be read: "+err.Error(), true)
}
