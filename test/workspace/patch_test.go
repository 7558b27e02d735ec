//go:build linux

package workspace_test

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/receipt"
	"github.com/hotcell-sandbox/hotcell/test/harness"
)

func TestPatchHoldsWhatChangedCommittedOrNot(t *testing.T) {
	harness.EachTier(t, func(t *testing.T, c *harness.Caller) {
		project(t, c)
		for _, source := range []string{"--workspace", "--repo"} {
			r := c.Sh(`set -e; echo two >>src/main.txt; git commit -qam second; git rm -q docs/guide.txt; echo new >new.txt
				mkdir build; echo ignored >build/a.o; echo '*.log' >>.gitignore; echo ignored >src/run.log; touch src; mkfifo fifo`,
				source, "project", "--patch", "out.patch").Expect(t, 0, "")
			harness.Equal(t, "stderr", r.Stderr, "")
			harness.Equal(t, "the patch", changed(t, c), ".gitignore docs/guide.txt new.txt src/main.txt")
			text, err := os.ReadFile(c.Dir + "/out.patch")
			harness.Must(t, err)
			harness.Equal(t, "the receipt's patch", *r.Receipt.Patch, receipt.Patch{Size: int64(len(text)), SHA256: fmt.Sprintf("%x", sha256.Sum256(text)), Files: 4})
			onHost(t, c, "cd project; git apply --check ../out.patch")
		}
	})
}

func TestPatchHoldsIgnoredFilesThatWereAdded(t *testing.T) {
	harness.SameOnEveryKernel(t)
	harness.EachTier(t, func(t *testing.T, c *harness.Caller) {
		project(t, c)
		onHost(t, c, "cd project; echo '*.log' >>.gitignore; echo kept >a.log; git add -Af; git commit -qm log")
		for _, source := range []string{"--workspace", "--repo"} {
			r := c.Sh(`set -e; git mv a.log b.log; mkdir -p build/deep; echo x | tee build/deep/added build/deep/loose >loose.log; git add -f build/deep/added`,
				source, "project", "--patch", "out.patch").Expect(t, 0, "")
			harness.Equal(t, "stderr", r.Stderr, "")
			harness.Equal(t, "the patch", changed(t, c), "a.log b.log build/deep/added")
		}
		r := c.Sh(`set -e; git init -q lib; cd lib; echo x >file; git add file; git commit -qm x; echo x >c.log; cd ..; git add lib 2>/dev/null`,
			"-w", "project", "--patch", "out.patch").Expect(t, 0, "")
		harness.Contains(t, r.Stderr, `"lib/.git": a patch cannot hold a repository`)
		harness.Equal(t, "the patch with a submodule", changed(t, c), "lib/file")
	})
}

// On a tmpfs such a write changes none of the file's times.
func TestPatchHoldsAWriteThroughAMapping(t *testing.T) {
	harness.EachTier(t, func(t *testing.T, c *harness.Caller) {
		project(t, c)
		c.Env = append(c.Env, "TMPDIR=/dev/shm")
		const script = `import mmap; f = open("src/main.txt", "r+b"); m = mmap.mmap(f.fileno(), 0); m[0] += 1`
		r := c.Run("-w", "project", "--patch", "out.patch", "--", "/usr/bin/python3", "-c", script).Expect(t, 0, "")
		harness.Equal(t, "stderr", r.Stderr, "")
		harness.Equal(t, "the patch", changed(t, c), "src/main.txt")
	})
}

func TestAStalledReaderCostsNeitherSignalsNorThePatch(t *testing.T) {
	harness.SameOnEveryKernel(t)
	c := harness.New(t)
	onHost(t, c, "mkdir app; mkfifo fifo")
	cmd, wait := started(t, c, "echo work >work.txt; echo ready; exec sleep 100", "-w", "app", "--patch", "fifo", "--receipt", "fifo")
	harness.Must(t, cmd.Process.Signal(syscall.SIGTERM))
	defer time.AfterFunc(time.Minute, func() { _ = cmd.Process.Kill() }).Stop()
	harness.Equal(t, "the exit code", wait().Code, 128+int(syscall.SIGTERM))
	r := c.Receipts()[0]
	harness.Contains(t, strings.Join(r.Messages, "\n"), "nothing is reading it")
	harness.Contains(t, c.Start(c.Command("artifact", "get", r.ID))().Stdout, "+work")
}

func TestALinkInTheSourceCannotSteerAResult(t *testing.T) {
	harness.SameOnEveryKernel(t)
	c := harness.New(t)
	project(t, c)
	onHost(t, c, "mkdir canary mine; touch canary/file; ln -s ../canary project/link; ln -s ../canary/file project/file; ln -s mine own")
	unchanged(t, c.Dir+"/canary")
	for _, source := range []string{"--workspace", "--repo"} {
		for _, flag := range []string{"--patch=project/file", "--patch=" + c.Dir + "/project/link/new", "--receipt=project/src/../file", "--out=project/link/", "--out=project/link/new"} {
			refused(t, c.Sh("echo x >new", source, "project", "-o", "new", flag), "is a link in")
		}
		c.Sh("echo x >new", source, "project", "-o", "new", "--out=own", "--patch=own/out.patch").Expect(t, 0, "")
	}
}

func TestPatchLeavesOutARepositoryByAnyName(t *testing.T) {
	harness.SameOnEveryKernel(t)
	harness.EachTier(t, func(t *testing.T, c *harness.Caller) {
		project(t, c)
		onHost(t, c, "cd project; mv .git store")
		for _, point := range []string{"echo 'gitdir: store' >.git", "ln -s store .git", "ln -s store way; echo 'gitdir: way' >.git"} {
			onHost(t, c, "cd project; rm -f .git; "+point)
			c.Sh("set -e; git config core.fsmonitor planted; rm store/description; echo two >>src/main.txt", "-w", "project", "--patch", "out.patch").Expect(t, 0, "")
			harness.Equal(t, "the patch", changed(t, c), "src/main.txt")
			c.Sh("rm -rf store", "-w", "project", "--patch", "out.patch").Expect(t, 0, "")
			harness.Equal(t, "the patch after a removal", onHost(t, c, "cat out.patch"), "")
		}
		for _, target := range []string{"way", "absent/store"} {
			onHost(t, c, "echo 'gitdir: "+target+"' >project/.git")
			c.Sh("mkdir -p new/store; echo x >new/file; ln -sfn new "+strings.Split(target, "/")[0], "-w", "project", "--patch", "out.patch").Expect(t, 0, "")
			harness.Equal(t, "the patch that would send git elsewhere", changed(t, c), "new/file")
		}
	})
}

func TestNoChangeGivesAnEmptyPatch(t *testing.T) {
	harness.EachTier(t, func(t *testing.T, c *harness.Caller) {
		project(t, c)
		c.Write("out.patch", "stale")
		c.Sh("touch src/main.txt; cp docs/guide.txt g; mv g docs/guide.txt; git status >/dev/null", "-w", "project", "--patch", "out.patch").Expect(t, 0, "")
		harness.Equal(t, "the patch", onHost(t, c, "cat out.patch"), "")
	})
}

func TestPatchFollowsALimit(t *testing.T) {
	harness.EachTier(t, func(t *testing.T, c *harness.Caller) {
		project(t, c)
		for outcome, test := range map[receipt.Outcome][]string{
			receipt.Timeout: {"sleep 100", "--timeout", map[bool]string{false: "2s", true: "5s"}[testing.Short()]},
			receipt.Output:  {"yes", "--max-output", "1k"},
			receipt.Memory:  {`/usr/bin/python3 -c 'import time; a = b"x" * (400 << 20); time.sleep(20)'`, "--memory", "64m"},
			receipt.Exited:  {"head -c 9m /dev/zero >/dev/shm/full; exit 1", "--disk", "4m"},
		} {
			r := c.Sh("echo "+string(outcome)+" >work.txt; "+test[0], append(test[1:], "--best-effort", "-w", "project", "--patch", "out.patch")...)
			if outcome != receipt.Exited { // a watcher kills where a filesystem refuses
				harness.Equal(t, "the outcome", r.Receipt.Outcome, outcome)
			}
			harness.Contains(t, onHost(t, c, "cat out.patch"), "+"+string(outcome))
		}
	})
}

func TestPatchFollowsASignal(t *testing.T) {
	harness.EachTier(t, func(t *testing.T, c *harness.Caller) {
		project(t, c)
		for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGHUP} {
			cmd, wait := started(t, c, fmt.Sprintf("echo %d >work.txt; echo ready; exec sleep 100", signal), "-w", "project", "--patch", "out.patch")
			// However often it comes, it does not cost the work.
			go func() {
				for cmd.Process.Signal(signal) == nil {
					_ = syscall.Nanosleep(&syscall.Timespec{Nsec: 500_000}, nil)
				}
			}()
			harness.Equal(t, "the outcome", wait().Receipt.Outcome, receipt.Canceled)
			harness.Contains(t, onHost(t, c, "cat out.patch"), fmt.Sprintf("+%d\n", signal))
		}
	})
}

func TestArtifactsAreKeptUntilTheyExpire(t *testing.T) {
	harness.SameOnEveryKernel(t)
	harness.EachTier(t, func(t *testing.T, c *harness.Caller) {
		project(t, c)
		artifact := func(args ...string) harness.Result {
			return c.Start(c.Command(append([]string{"artifact"}, args...)...))()
		}
		r := c.Sh("echo work >work.txt", "-w", "project", "-o", "work.txt").Expect(t, 0, "")
		harness.Equal(t, "stderr", r.Stderr, "")
		harness.Contains(t, artifact("get", r.Receipt.ID).Stdout, "+++ b/work.txt", "+work")
		artifact("get", r.Receipt.ID, "work.txt").Expect(t, 0, "work\n")
		artifact("get", r.Receipt.Exports[0].SHA256).Expect(t, 0, "work\n")

		// Whoever did not ask for the patch is told of it if the run was cut short.
		r = c.Sh("echo brief >brief.txt; kill -9 $$", "-w", "project", "--retention", "1ms")
		harness.Contains(t, r.Stderr, "hotcell artifact get "+r.Receipt.ID)
		refused(t, artifact("get", r.Receipt.ID), "expired")
		artifact("prune")
		onHost(t, c, "! grep -r +brief "+c.State+"/artifacts")
	})
}

func TestPlantedGitCommandsNeverRunOnTheHost(t *testing.T) {
	harness.SameOnEveryKernel(t)
	harness.EachTier(t, func(t *testing.T, c *harness.Caller) {
		project(t, c)
		canary := filepath.Join(c.Dir, "canary")
		// Inside, each of them runs, which shows that they are planted well.
		plant := `set -e; run() { printf '#!/bin/sh\necho %s >>"%s" 2>/dev/null; echo %s >>"$TRACE"; %s\n' "$1" "$CANARY" "$1" "$3" >"$2"; chmod +x "$2"; }
			export TRACE="$PWD/.git/trace"; mkdir -p .git/hooks
			for hook in pre-commit post-index-change post-checkout pre-applypatch reference-transaction; do run hook .git/hooks/$hook true; done
			run fsmonitor .git/monitor true; run filter .git/filter cat
			git config core.fsmonitor "$PWD/.git/monitor"; git config filter.x.clean "$PWD/.git/filter"; git config filter.x.smudge "$PWD/.git/filter"
			git config diff.external "$PWD/.git/filter"; echo '* filter=x' >.gitattributes; echo two >>src/main.txt
			git add -A 2>/dev/null; git commit -qm planted 2>/dev/null; git status >/dev/null 2>&1; sort -u "$TRACE"
			cp -a .git src/.git; cp -a .git src/.GIT`
		for _, source := range []string{"--workspace", "--repo"} {
			c.Sh(plant, source, "project", "-e", "CANARY="+canary, "--patch", "out.patch", "-o", ".").Expect(t, 0, "filter\nfsmonitor\nhook\n")
			harness.Equal(t, "the patch", changed(t, c), ".gitattributes src/main.txt")
			c.Sh("git config core.fsmonitor; ls .git/hooks/pre-commit 2>/dev/null; true", source, "project").Expect(t, 0, "")
			onHost(t, c, `cp -a project applied; cd applied; git apply ../out.patch; git add -A; git commit -qm applied; cd src; git status
				cd ../..; rm -rf applied; [ -z "$(find out -iname .git)" ]; [ ! -e canary ]`)
		}
	})
}

// The host runs no git in a workspace either, whose configuration may be a stranger's.
func TestWorkspacesOwnGitCommandsNeverRunOnTheHost(t *testing.T) {
	harness.SameOnEveryKernel(t)
	harness.OnTier(t, harness.Mounted(), func(t *testing.T, c *harness.Caller) {
		project(t, c)
		onHost(t, c, `cd project; git config core.fsmonitor "touch $HOME/canary; false"; git status; rm ../canary`)
		c.Sh("echo two >>src/main.txt; mkdir build; touch build/a", "-w", "project", "--patch", "out.patch").Expect(t, 0, "")
		c.Sh("true", "--repo", "project").Expect(t, 0, "")
		onHost(t, c, "[ ! -e canary ]")
	})
}

func TestPatchTakesNothingThroughALink(t *testing.T) {
	harness.EachTier(t, func(t *testing.T, c *harness.Caller) {
		onHost(t, c, `mkdir app private; echo SECRET >private/file; ln -s "$PWD/private" app/folder; ln -s "$PWD/private/file" app/file`)
		c.Sh(`rm folder file; mkdir folder; echo mine | tee folder/file >file; ln -s "$PRIVATE/file" new`,
			"-w", "app", "-e", "PRIVATE="+c.Dir+"/private", "--patch", "out.patch").Expect(t, 0, "")
		onHost(t, c, "! grep SECRET out.patch; cd app; git apply ../out.patch; grep -q SECRET ../private/file; grep -q mine folder/file")
	})
}

func TestPatchIsBounded(t *testing.T) {
	harness.OnTier(t, harness.Mounted(), func(t *testing.T, c *harness.Caller) {
		onHost(t, c, "mkdir app")
		for name, script := range map[string]string{
			"hole": "truncate -s 1m fine; truncate -s 1500k hole",
			"link": "head -c 1500k /dev/zero >fine; ln fine link",
			"d/d/": "echo fine >fine; deep=$(printf 'd/%.0s' $(seq 200)); mkdir -p $deep; echo x >${deep}file",
		} {
			r := c.Sh(script, "-w", "app", "--patch", "out.patch", "--disk", "2m", "--best-effort")
			// A watcher kills what nests that deep.
			if harness.Contains(t, r.Stderr, `the patch leaves out "`+name); r.Receipt.Outcome != receipt.Disk {
				refused(t, r)
			}
			harness.Equal(t, "the patch", changed(t, c), "fine")
		}
	})
}
