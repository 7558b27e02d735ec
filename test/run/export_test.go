//go:build linux

package run_test

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/hotcell-sandbox/hotcell/internal/export"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
	"github.com/hotcell-sandbox/hotcell/test/harness"
)

func TestExportPatterns(t *testing.T) {
	const script = `mkdir -p plots/old; for f in a.txt b.log .hidden 'x[1].txt' plots/p.png plots/q.svg plots/old/r.png; do echo "$f" >"$f"; done`
	harness.EachTier(t, func(t *testing.T, c *harness.Caller) {
		for patterns, want := range map[string]string{
			"a.txt":            "a.txt",
			"/workspace/a.txt": "a.txt",
			"x[1].txt":         "x[1].txt",
			"*.txt a.txt":      "a.txt x[1].txt",
			"plots/*.png":      "plots/p.png",
			"**/*.{png,log}":   "b.log plots/p.png plots/old/r.png",
			"./plots/":         "plots/p.png plots/q.svg plots/old/r.png",
			".":                "a.txt b.log .hidden x[1].txt plots/p.png plots/q.svg plots/old/r.png",
		} {
			harness.Must(t, os.RemoveAll(filepath.Join(c.Dir, "out")))
			var flags []string
			for pattern := range strings.FieldsSeq(patterns) {
				flags = append(flags, "-o", pattern)
			}
			r := c.Sh(script, flags...)
			within(t, r)
			exported(t, c, r, strings.Fields(want)...)
		}
	})
}

func TestExportContent(t *testing.T) {
	data := noise(5*mib + 3)
	harness.EachTier(t, func(t *testing.T, c *harness.Caller) {
		cmd := shell(c, ": >empty; cat >'a b\nc'", "-o", ".")
		cmd.Stdin = strings.NewReader(data)
		exported(t, c, c.Start(cmd)().Expect(t, 0, ""), "empty", "a b\nc")
		harness.Equal(t, "the hash", digest(read(t, c.Dir, "out/a b\nc")), digest(data))

		c.Sh("echo there >caf\xe9", "-o", "caf*", "--out", "new/place").Expect(t, 0, "")
		harness.Equal(t, "the export", read(t, c.Dir, "new/place/caf\xe9"), "there\n")
	})
}

func TestExportAfterABadEnd(t *testing.T) {
	harness.EachTier(t, func(t *testing.T, c *harness.Caller) {
		for _, test := range []struct {
			script, flag string
			outcome      receipt.Outcome
			code         int
		}{
			{"exit 3", "--timeout=1m", receipt.Exited, 3},
			{"kill -KILL $$", "--timeout=1m", receipt.Signaled, 137},
			{"sleep 100", "--timeout=1s", receipt.Timeout, 124},
			{hold(512, 30), "--memory=64m", receipt.Memory, 137},
			{"yes", "--max-output=1k", receipt.Output, 137},
			{"head -c 2m /dev/zero >fill" + byTier(c, "", "; sleep 100"), "--disk=1m", byTier(c, receipt.Exited, receipt.Disk), byTier(c, 1, 137)},
		} {
			r := c.Sh("echo "+test.flag+" "+string(test.outcome)+" >log; "+test.script, "-o", "log", "--best-effort", test.flag)
			ended(t, r, test.outcome, test.code)
			exported(t, c, r, "log")
			harness.Equal(t, "the export", read(t, c.Dir, "out/log"), fmt.Sprintln(test.flag, test.outcome))
		}
	})
}

func TestExportLeavesOut(t *testing.T) {
	deep := strings.Repeat("d/", export.MaxDepth)
	for name, test := range map[string]struct {
		script, why string
		code        int
	}{
		"a link to a file":   {"ln -s /etc/passwd bad", "symbolic link", 0},
		"a link to a folder": {"ln -s /etc bad", "symbolic link", 0},
		"a FIFO":             {"mkfifo bad", "not a regular file", 0},
		"a repository":       {"mkdir -p bad/.git; : >bad/.git/config", "git", 0},
		"a .GIT file":        {"mkdir bad; : >bad/.GIT", "git", 0},
		"a sparse giant":     {"truncate -s 8193k bad", "disk limit", 125},
		"what is too deep":   {"mkdir -p bad/" + deep + "; : >bad/" + deep + "f", "archive", 125},
	} {
		t.Run(name, func(t *testing.T) {
			harness.EachTier(t, func(t *testing.T, c *harness.Caller) {
				r := c.Sh("echo fine >good; "+test.script, "-o", ".", "--disk", "8m", "--best-effort")
				ended(t, r, receipt.Exited, test.code)
				says(t, r, "did not export", "bad", test.why)
				exported(t, c, r, "good")
			})
		})
	}
}

func TestExportDoesNotGoThroughALinkOrIntoAnInput(t *testing.T) {
	harness.EachTier(t, func(t *testing.T, c *harness.Caller) {
		r := c.Sh("ln -s /etc dir", "-o", "dir/passwd")
		says(t, r, "dir")
		exported(t, c, r)

		c.Write("given", "")
		r = c.Sh(": >made", "-i", "given", "-o", ".").Expect(t, 0, "")
		exported(t, c, r, "made")
	})
}

func TestExportLeavesOutABareRepository(t *testing.T) {
	harness.EachTier(t, func(t *testing.T, c *harness.Caller) {
		r := c.Sh("mkdir objects refs; echo 'ref: refs/heads/main' >HEAD; : >config", "-o", ".").Expect(t, 0, "")
		says(t, r, "did not export", "git")
		harness.Equal(t, "HEAD being exported", slices.Contains(files(t, filepath.Join(c.Dir, "out")), "HEAD"), false)
	})
}

func TestExportModes(t *testing.T) {
	harness.EachTier(t, func(t *testing.T, c *harness.Caller) {
		r := c.Sh("mkdir shut; echo x | tee setuid open shut/locked; chmod 6777 setuid; chmod 666 open; chmod 0 shut/locked shut .", "-o", ".")
		exported(t, c, r.Expect(t, 0, "x\n"), "setuid", "open", "shut/locked")
		for name, owner := range map[string]fs.FileMode{"setuid": 0o700, "open": 0o600, "shut/locked": 0o600} {
			info, err := os.Stat(filepath.Join(c.Dir, "out", name))
			harness.Must(t, err)
			// What others may read or run is for the umask to say.
			harness.Equal(t, "the mode of "+name, info.Mode()&^0o055, owner)
		}
	})
}

func TestExportedSizeIsBoundedInTotal(t *testing.T) {
	harness.EachTier(t, func(t *testing.T, c *harness.Caller) {
		for _, script := range []string{"truncate -s 3m a b c", "head -c 3m /dev/zero >a; ln a b; ln a c"} {
			r := c.Sh(script, "-o", ".", "--disk", "8m", "--best-effort").Expect(t, 125, "")
			says(t, r, `"c"`, "disk limit")
			exported(t, c, r, "a", "b")
			harness.Equal(t, "the hash", r.Receipt.Exports[1].SHA256, digest(strings.Repeat("\x00", 3*mib)))
		}
	})
}

func TestExportOfTooManyFiles(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes over a minute under emulation")
	}
	harness.OnTier(t, harness.Mounted(), func(t *testing.T, c *harness.Caller) {
		r := c.Sh(fmt.Sprintf("seq %d | xargs touch", export.MaxEntries+1), "-o", ".").Expect(t, 125, "")
		says(t, r, strconv.Itoa(export.MaxEntries), "archive")
		harness.Equal(t, "the number of files", len(files(t, filepath.Join(c.Dir, "out"))), export.MaxEntries)
		harness.Equal(t, "the number in the receipt", len(r.Receipt.Exports), export.MaxEntries)
	})
}

func TestExportThatMatchesNothing(t *testing.T) {
	harness.EachTier(t, func(t *testing.T, c *harness.Caller) {
		r := c.Sh(": >here", "-o", "here", "-o", "plots/*.png").Expect(t, 0, "")
		says(t, r, "plots/*.png", "matched no file")
		harness.Contains(t, strings.Join(r.Receipt.Messages, "\n"), "plots/*.png")
		exported(t, c, r, "here")
	})
}

func TestExportReplacesWhatIsThere(t *testing.T) {
	harness.EachTier(t, func(t *testing.T, c *harness.Caller) {
		c.Write("out/file", "an older and longer result")
		target := c.Write("target", "untouched")
		harness.Must(t, os.Symlink(target, filepath.Join(c.Dir, "out/link")))
		exported(t, c, c.Sh("echo new | tee file >link", "-o", ".").Expect(t, 0, ""), "file", "link")
		harness.Equal(t, "the files", host(t, c.Dir, "cat out/file out/link target"), "new\nnew\nuntouched")
	})
}

func TestExportThatCannotBeStoredLeavesNoPart(t *testing.T) {
	harness.EachTier(t, func(t *testing.T, c *harness.Caller) {
		harness.Must(t, os.MkdirAll(filepath.Join(c.Dir, "out/a/taken"), 0o700))
		c.Own(c.Dir)
		r := c.Sh("echo x | tee a >b", "-o", ".").Expect(t, 125, "")
		says(t, r, `cannot write "a"`)
		exported(t, c, r, "b")
	})
}

func TestKillDuringAnExportLeavesNoHalfFile(t *testing.T) {
	harness.EachTier(t, func(t *testing.T, c *harness.Caller) {
		c.Write("out/big", "old")
		out := filepath.Join(c.Dir, "out")
		cmd := shell(c, "truncate -s 1000m big", "-o", "big")
		wait := c.Start(cmd)
		if !eventually(func() bool { return len(files(t, out)) > 1 }) {
			t.Error("the export was never seen under way")
		}
		harness.Must(t, cmd.Process.Kill())
		wait()
		c.Run("true").Expect(t, 0, "")
		harness.Equal(t, "the out folder", host(t, out, "ls -A; head -c 9 big"), "big\nold")
	})
}
