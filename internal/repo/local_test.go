//go:build linux

package repo

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/hotcell-sandbox/hotcell/internal/hostfs"
)

func TestATreeHasNothingAfterOrBesideItsCommit(t *testing.T) {
	w := newWorld(t)
	w.sh(w.source, "echo ANSWER >dir/text; git stash -q; echo ANSWER >untracked")
	// Each would make a later commit an ancestor.
	w.sh(w.source, fmt.Sprintf("git replace --graft %s side; echo %[1]s $(git rev-parse side) >.git/info/grafts", w.base))
	old := syscall.Umask(0o077)
	tree := w.checkout(w.source, "HEAD~1", w.base)
	syscall.Umask(old)
	w.sh(w.source, "rm .git/info/grafts")

	w.wantOnlyBase(tree)
	w.want(tree.Dir, "ls -A | xargs; readlink link; stat -c %a run ../../..", ".git dir link run\n/etc/passwd\n755\n700")
	w.want(tree.Dir, "find . -type d ! -perm 755 -o -type f ! -name run ! -perm 644", "")
	w.want(w.root, "cp -a "+tree.Dir+` copy; cd copy; unset GIT_AUTHOR_NAME GIT_AUTHOR_EMAIL GIT_COMMITTER_NAME GIT_COMMITTER_EMAIL
		git status --porcelain; echo more >>run; git commit -qam mine; git log --format=%s main | xargs`, "mine base first")
}

func TestKindsOfLocalRepository(t *testing.T) {
	w := newWorld(t)
	w.sh(w.root, `git clone -q --bare source a@b; git -C source worktree add -q --detach ../linked main~1
		git clone -q --shared source borrower`)
	for location, revision := range map[string]string{
		w.root + "/a@b": w.base[:8], w.root + "/linked": "", w.root + "/borrower": "v2^", "file://" + w.root + "/a%40b": "main~",
	} {
		w.wantOnlyBase(w.checkout(location, revision, w.base))
	}

	w.sh(w.root, `git clone -q --depth 2 --no-single-branch --no-tags file://$PWD/source shallow
		cd shallow; git rev-parse origin/side >>.git/shallow`)
	t.Chdir(w.root)
	tree := w.checkout("shallow", w.base, w.base)
	w.want(tree.Dir, "git fsck; git log --format=%s; cat .git/shallow", "base\n"+w.base)
}

func TestSHA256(t *testing.T) {
	w := newWorld(t, "--object-format=sha256")
	w.wantOnlyBase(w.checkout(w.serve().url, "main~1", w.base))
}

func TestLocalErrors(t *testing.T) {
	w := newWorld(t)
	w.sh(w.root, "mkdir plain a@b hollow hollow/.git; git init -q empty")
	w.refused(w.root+"/plain", "", "not a git repository")
	w.refused(w.root+"/hollow", "", "not a git repository")
	w.refused(w.root+"/missing", "", "no such file")
	w.refused(w.root+"/a", "b", "write "+w.root+"/a@b@")
	w.refused(w.root+"/empty", "", "has no commit")
	w.refused(w.source+"/dir", "", "inside the repository "+w.source)
	w.refused(w.source, "v3", `unknown revision "v3"`)
	w.refused(w.source, "blob", "unknown revision")
	w.refused(w.source, strings.Repeat("1", 40), "unknown revision")
	w.refused(w.source, "--all", "not a revision")
	t.Setenv(limitVariable, "lots")
	w.refused(w.source, "", limitVariable)
	t.Setenv(limitVariable, "")
	t.Setenv("PATH", w.root)
	w.refused(w.source, "", "install it")
}

func TestNothingConfiguredRuns(t *testing.T) {
	w := newWorld(t)
	s := w.serve()
	commit := w.sh(w.source, "echo '*.x filter=own' >.gitattributes; echo x >a.x; git add .; git commit -qm x; git rev-parse HEAD")
	w.sh(w.root, `printf '#!/bin/sh\necho $0 >>%s/ran\n' $PWD >trap; chmod +x trap
		mkdir -p template/hooks git
		for hook in reference-transaction post-checkout post-index-change; do cp trap template/hooks/$hook; done
		cp template/hooks/* source/.git/hooks
		echo '* text eol=crlf' >git/attributes
		for file in .gitconfig source/.git/config; do
			git config -f $file core.hooksPath $PWD/template/hooks; git config -f $file core.fsmonitor $PWD/trap
			git config -f $file filter.own.smudge $PWD/trap; git config -f $file init.templateDir $PWD/template
			git config -f $file core.autocrlf true
		done`)
	for _, name := range []string{"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR"} {
		t.Setenv(name, w.root+"/wrong")
	}
	t.Setenv("GIT_CONFIG_GLOBAL", w.root+"/.gitconfig")
	for _, location := range []string{w.source, s.url} {
		w.want(w.checkout(location, "", commit).Dir, "cat a.x run; git status --porcelain", "x\necho hi")
	}

	// A partial clone would run its uploadpack to get what it lacks.
	w.sh(w.root, `git -C source config uploadpack.allowFilter true
		git clone -q --bare --filter=blob:none file://$PWD/source partial; git -C partial config remote.origin.uploadpack $PWD/trap`)
	w.refused(w.root+"/partial", "", "partial clone")
	// Or an alias, as the helper of a protocol that it has made up.
	for _, protocol := range []string{"none", ""} {
		w.sh(w.root+"/partial", fmt.Sprintf("git config remote.origin.url %s::x; git config alias.remote-%[1]s '!%s/trap'", protocol, w.root))
		w.refused(w.root+"/partial", "", "partial clone")
	}
	if hostfs.Exists(w.root+"/ran") || hostfs.Exists(w.root+"/wrong") {
		t.Error(w.sh(w.root, "ls; cat ran"))
	}
}

func TestHostileTreesAreRefused(t *testing.T) {
	w := newWorld(t)
	w.sh(w.source, `tree() { printf "$@" | git mktree; }
		blob=$(git rev-parse HEAD:run); inner=$(tree '100644 blob %s\tconfig\n' $blob)
		git branch dotgit $(git commit-tree -m x $(tree '040000 tree %s\t.git\n' $inner))
		git branch parent $(git commit-tree -m x $(tree '040000 tree %s\t..\n' $inner))
		for level in 1 2 3; do inner=$(tree '040000 tree %s\t%s\n' $inner a $inner b $inner c $inner d); done
		git branch bomb $(git commit-tree -m x $inner)`)
	w.refused(w.source, "dotgit", "invalid path")
	w.refused(w.source, "parent", "invalid path")
	if left := w.entries("*"); len(left) > 0 {
		t.Errorf("left behind: %q", left)
	}

	dir := t.TempDir()
	_, err := fill(t.Context(), dir, w.source+"/.git", w.sh(w.source, "git rev-parse bomb"), 500)
	if files, _ := os.ReadDir(dir); err == nil || !strings.Contains(err.Error(), "over 500B") || len(files) != 1 {
		t.Errorf("got %v and %d files, want a refusal before the checkout", err, len(files))
	}
}

func TestWhatIsNotFetchedIsSaidOnce(t *testing.T) {
	w := newWorld(t)
	w.checkout(w.source, "", w.later)
	commit := w.sh(w.source, `echo '*.bin filter=lfs' >dir/.gitattributes; git add .
		git update-index --add --cacheinfo 160000,`+w.first+`,sub; git commit -qm x; git rev-parse HEAD`)
	w.want(w.checkout(w.source, "", commit).Dir, "git status --porcelain; ls -A sub", "")
	if len(w.said) != 1 || !strings.Contains(w.said[0], "submodules") || !strings.Contains(w.said[0], "LFS") {
		t.Errorf("got %q", w.said)
	}
}
