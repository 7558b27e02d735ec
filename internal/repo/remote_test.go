//go:build linux

package repo

import (
	"os"
	"strings"
	"testing"

	"github.com/hotcell-sandbox/hotcell/internal/hostfs"
)

func TestOneFetchServesManyRevisions(t *testing.T) {
	w := newWorld(t)
	s := w.serve()
	w.wantOnlyBase(w.checkout(s.url, "HEAD~1", w.base))
	for revision, commit := range map[string]string{"": w.later, "v1": w.first, w.base[:7]: w.base} {
		w.checkout(s.url, revision, commit)
	}
	if want := "fetching " + s.URL + "/source"; len(w.said) != 1 || w.said[0] != want {
		t.Errorf("got %q, want %q once", w.said, want)
	}
	w.wantNowhere(w.cache, password)

	side, before := w.sh(w.source, "git rev-parse side"), s.requests.Load()
	w.checkout(s.url, side, side)
	if s.requests.Load() != before {
		t.Error("a commit in the mirror needed the server")
	}
	t.Setenv("PATH", "")
	w.checkout(s.url, strings.ToUpper(side), side)
}

func TestNamesAreLookedUpEachTime(t *testing.T) {
	w := newWorld(t)
	s := w.serve()
	w.checkout(s.url, "main", w.later)
	w.sh(w.source, "git reset -q --hard HEAD~1; git tag -am new v1.1; git branch -qD side; git branch side/new")
	w.want(w.checkout(s.url, "main", w.base).Dir, "git describe", "v1.1")
	w.refused(s.url, "side", "unknown revision")
}

func TestCommitsOffEveryBranch(t *testing.T) {
	w := newWorld(t)
	s := w.serve()
	ids := strings.Fields(w.sh(w.source, `git update-ref refs/pull/7/head $(git commit-tree -p HEAD -m pull HEAD^{tree})
		git rev-parse refs/pull/7/head; git commit-tree -p HEAD -m loose HEAD^{tree}`))
	w.checkout(s.url, "pull/7/head", ids[0])
	w.checkout(s.url, ids[1], ids[1])
	for _, revision := range []string{strings.Repeat("1", 40), "11111111", "main~9"} {
		w.refused(s.url, revision, "unknown revision")
	}
}

func TestLoginsAndRemoteErrors(t *testing.T) {
	w := newWorld(t)
	s := w.serve()
	w.sh(w.root, `git init -q empty; printf '#!/bin/sh\ntouch %s/ran\n' $PWD >trap; chmod +x trap; cp trap git-remote-own
		git config -f .gitconfig protocol.allow always; git config -f .gitconfig url.own::x.insteadOf `+s.URL+"/helper")
	t.Setenv("SSH_ASKPASS", w.root+"/trap")
	t.Setenv("GIT_ASKPASS", "")
	w.check(os.Unsetenv("GIT_ASKPASS"))
	t.Setenv("PATH", w.root+":"+w.sh(w.root, "echo $PATH"))
	w.refused(s.URL+"/source", "", "the login failed")
	w.refused(s.URL+"/helper", "", "not allowed")
	if hostfs.Exists(w.root + "/ran") {
		t.Error("a prompt or a remote helper ran")
	}
	w.refused(strings.Replace(s.url, "me:", "you:", 1), "", "the login failed")
	w.refused(s.url+"-not", "", "no git repository there")
	w.refused(strings.Replace(s.url, "/source", "/empty", 1), "", "has no commit")

	t.Setenv("GIT_TOKEN", password)
	w.sh(w.root, `git config -f .gitconfig credential.helper '!f() { echo username=me; echo password=$GIT_TOKEN; }; f'`)
	w.checkout(s.URL+"/source", "v2", w.later)
	s.Close()
	w.refused(s.url, "v2", "cannot be reached")
}

func TestSSHGetsNoTerminal(t *testing.T) {
	w := newWorld(t)
	// This stands in for ssh, and runs the remote command here.
	w.sh(w.root, `printf '#!/bin/sh\ncut -d" " -f6 /proc/$$/stat >%s/session; eval "$2"\n' $PWD >ssh; chmod +x ssh`)
	t.Setenv("GIT_SSH", w.root+"/ssh")
	t.Setenv("GIT_SSH_VARIANT", "simple")
	w.checkout("git@127.0.0.1:"+w.source, "v1", w.first)
	if w.sh(w.root, "cat session") == w.sh(w.root, `cut -d" " -f6 /proc/$$/stat`) {
		t.Error("ssh ran in the caller's session, whose terminal it could open")
	}
}

func TestErrorsLoseTheirCredentials(t *testing.T) {
	said := &gitError{stderr: "warning: x\nfatal: https://to@ken@host/a@b refused p/w\x1b\n"}
	if got, want := explainRemote(said, "https://u:p%2Fw@host").Error(), "git: https://host/a@b refused ***?"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func FuzzRefs(f *testing.F) {
	id := strings.Repeat("a", 40)
	f.Add(id+"\tHEAD\n"+id+"\trefs/tags/v1^{}\n--x\tb\n", "v1")
	f.Add(id+"\tHEAD\n--x\tb\n", "b")
	f.Add(id+"\tHEAD\n", "AAAA")
	f.Fuzz(func(t *testing.T, listing, name string) {
		if id, found := parseRefs(listing).find(name); found && (len(id) < 4 || !isHex(id)) {
			t.Fatalf("a server made %q an argument of git", id)
		}
	})
}

func FuzzSurvey(f *testing.F) {
	f.Add("160000 commit a       -\tsub\x00100644 blob a      12\t.gitattributes\x00", uint(30))
	f.Add(strings.Repeat("040000 tree a       -\ta\x00", 4), uint(1))
	f.Fuzz(func(t *testing.T, listing string, cut uint) {
		s := &survey{entriesLeft: 3, bytesLeft: 100}
		cut %= uint(len(listing) + 1)
		_, _ = s.Write([]byte(listing[:cut])) // The next write repeats an error.
		_, err := s.Write([]byte(listing[cut:]))
		if (err != nil) != s.tooLarge || err == nil && (strings.Count(listing, "\x00") > 3 || s.bytesLeft < 0 || s.bytesLeft > 100) {
			t.Fatalf("got %v and %+v", err, s)
		}
	})
}
