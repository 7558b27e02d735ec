package patch

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/hotcell-sandbox/hotcell/internal/patch/nofollow"
)

// An edit is a path that may differ from the base's, and belongs in the patch if so.
type edit struct {
	path string
	// old is a file, a link or absent.
	old nofollow.Info
	// now is a file or a link, or nil for a deletion.
	now *node
}

// A place is what the walk knows of the folder that it is in.
type place struct {
	// now and before are its scopes in the final tree and in the base.
	now, before scope
	// inBase says that the base has a folder here too.
	inBase bool
	whole  bool
	// blocked says that the base has something here that the patch cannot remove.
	blocked bool
	// moved, unless zero, is when the base's folder, or one above it, was put here.
	moved int64
}

const inTheWay = "the original folder has something in its way that a patch cannot remove, such as an ignored file or an empty folder"

// plan decides on the edits. It reads none of their content.
func (j *job) plan(root *node, outer scope) error {
	j.final.file = j.changedIndex(root)
	top, err := j.base.Stat(".")
	if err != nil {
		return err
	}
	if j.planFolder(root, top, place{before: outer}); j.final.err != nil {
		return j.final.err
	}
	if j.ignores.matcher.GaveUp {
		j.skip(ignoreFile, "some rules were not applied, because they take too long to match", false)
	}
	j.fitBudget()
	slices.SortFunc(j.edits, func(a, b edit) int { return strings.Compare(a.path, b.path) })
	return j.ctx.Err()
}

// planFolder plans what is in the folder n, which itself is in outer.
func (j *job) planFolder(n *node, old nofollow.Info, outer place) {
	inBase := old.Type == nofollow.Folder
	here := place{now: n.scope, inBase: inBase, whole: outer.whole || n.Whole, blocked: outer.blocked, moved: outer.moved}
	if inBase && j.wasMoved(n.Path, old) {
		here.moved = old.Changed
	}
	if inBase {
		defer j.warnOfDeletions(n.Path, old, len(j.edits))
		here.before = j.withBaseList(j.enter(outer.before, n.Path), n.Path)
	}
	if inBase && here.whole {
		names, _ := j.listBase(n.Path)
		for _, name := range names {
			if n.child(name) == nil {
				j.removeName(n.Path, name, here)
			}
		}
	}
	for _, child := range n.children {
		if j.ctx.Err() == nil && !j.isBarred(child, here) {
			j.planNode(child, here)
		}
	}
}

// isBarred reports whether n can have no part in the patch, and notes what that costs.
func (j *job) isBarred(n *node, in place) bool {
	ignored := func() bool { return j.ignored(in.now, n.Path, n.Kind == Folder) }
	switch {
	case n.isBlob() && n.Same, n.Path == ".git", slices.Contains(j.repo.own, n.Path):
	case j.Hidden(n.Path):
		if n.holds((*node).isChanged) {
			j.skip(n.Path, "it is hidden from the workspace, or no part of it", n.holds((*node).isWritten) && !ignored())
		}
	case j.repo.holdsConfig(n.Path):
		// What is in such a folder need not be listed.
		old, _ := j.base.Stat(n.Path)
		if (n.holds((*node).isChanged) || old.Type == nofollow.Absent) && !ignored() {
			if path.Base(n.Path) == ".git" {
				j.skip(n.Path, "a patch cannot hold a repository", false)
			} else {
				j.skip(n.Path, "git refuses a name that could be taken for .git", false)
			}
		}
	default:
		return false
	}
	return true
}

func (j *job) planNode(n *node, in place) {
	var old nofollow.Info
	if in.inBase {
		var err error
		if old, err = j.statBase(n.Path, in); err != nil {
			j.skipUnreadable(n.Path, err)
			return
		}
	}
	switch {
	case n.Kind == Gone:
		j.remove(n.Path, old, in)
	case n.isBlob():
		j.planBlob(n, old, in)
	case old.Type == nofollow.Folder:
		j.planFolder(n, old, in)
	default:
		j.planNewFolder(n, old, in)
	}
}

// planNewFolder plans a folder where the base has none.
func (j *job) planNewFolder(n *node, old nofollow.Info, in place) {
	if n.scope.all && !j.added(n.Path, true) {
		j.remove(n.Path, old, in)
		return
	}
	inside, planned := in, len(j.edits)
	inside.blocked = in.blocked || old.Type != nofollow.Absent && !j.canRemove(n.Path, old)
	j.planFolder(n, old, inside)
	if len(j.edits) > planned && old.Type != nofollow.Absent {
		// Ignored or not, it must make way.
		j.edits = append(j.edits, edit{path: n.Path, old: old})
	} else {
		j.remove(n.Path, old, in)
	}
}

func (j *job) planBlob(n *node, old nofollow.Info, in place) {
	blocked := in.blocked || old.Type == nofollow.Special
	if old.Type == nofollow.Folder {
		blocked, old = !j.remove(n.Path, old, in), nofollow.Info{}
	}
	if j.ignored(in.now, n.Path, false) && (!isBlob(old) || !j.tracked(n.Path, false)) && !j.added(n.Path, false) {
		return
	}
	switch reason := refusal(n.Path, n.Kind == Link || old.Type == nofollow.Link); {
	case reason != "":
		j.skip(n.Path, reason, old.Type == nofollow.Link && n.Kind == File)
	case blocked:
		j.skip(n.Path, inTheWay, true)
	default:
		j.edits = append(j.edits, edit{n.Path, old, n})
	}
}

func isBlob(info nofollow.Info) bool { return info.Type == nofollow.File || info.Type == nofollow.Link }

// needsContent reports whether the source must yet be asked for an edit's file.
func (e edit) needsContent() bool {
	return e.now != nil && e.now.Kind == File && e.now.Size > 0 && e.now.content == nil
}

// fitBudget drops the largest files until the others fit, so that one does not cost all.
func (j *job) fitBudget() {
	var files []*node
	for _, e := range j.edits {
		if e.needsContent() {
			files = append(files, e.now)
		}
	}
	slices.SortStableFunc(files, func(a, b *node) int { return cmp.Compare(a.Size, b.Size) })
	dropped := map[*node]bool{}
	for _, file := range files {
		if file.Size <= j.MaxBytes {
			j.MaxBytes -= file.Size
		} else {
			dropped[file] = true
			j.skip(file.Path, "the changed files are too large in all", true)
		}
	}
	j.edits = slices.DeleteFunc(j.edits, func(e edit) bool { return dropped[e.now] })
}
