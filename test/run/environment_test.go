//go:build linux

package run_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/test/harness"
)

func TestUserHasANameAndAHome(t *testing.T) {
	const program = `import os, pathlib, pwd
me = pwd.getpwuid(os.getuid())
(pathlib.Path.home() / "note").write_text("kept")
print(me.pw_name, os.getuid() == 0, me.pw_dir == os.environ["HOME"], os.getcwd())`
	harness.OnTier(t, harness.Mounted(), func(t *testing.T, c *harness.Caller) {
		c.Run(python, "-c", program).Expect(t, 0, "user False True /workspace\n")
		c.Run("--user", "root", python, "-c", program).Expect(t, 0, "root True True /workspace\n")
	})
}

func TestRootInsideReadsInputsAndExports(t *testing.T) {
	harness.OnTier(t, harness.Mounted(), func(t *testing.T, c *harness.Caller) {
		c.Write("private", "data")
		r := c.Sh("umask 077; cp private copy && id -u", "--user", "root", "-i", "private", "-o", "copy").Expect(t, 0, "0\n")
		exported(t, c, r, "copy")
		harness.Equal(t, "the user in the receipt", r.Receipt.Contract.User, contract.Root)
		harness.Equal(t, "the export's owner", host(t, c.Dir, "stat -c %u out/copy"), fmt.Sprintln(c.UID))
	})
}

func TestMultiprocessing(t *testing.T) {
	harness.EachTier(t, func(t *testing.T, c *harness.Caller) {
		c.Run(python, "-c", "import multiprocessing as m\nwith m.Pool(2) as p: print(p.map(abs, [-1, -2]))").Expect(t, 0, "[1, 2]\n")
	})
}

func TestWorkspaceStartsEmpty(t *testing.T) {
	harness.EachTier(t, func(t *testing.T, c *harness.Caller) {
		for range 2 {
			c.Sh("ls -A; touch left").Expect(t, 0, "")
		}
		harness.Equal(t, "the caller's folder", host(t, c.Dir, "ls -A"), "")
	})
}

func TestModesAndTimesOfOwnFiles(t *testing.T) {
	const script = `set -e; mkdir -p a/sub x; echo 1 >a/sub/f; ln -s sub/f a/link; ln a/sub/f a/hard
		chmod 751 a/sub/f; chmod -R o-rx a; touch -d @1000000000 a/sub/f a/sub; touch -h -d @1100000000 a/link
		cp -a a copy; tar cf "${TMPDIR:-/tmp}/a.tar" a; tar xpf "${TMPDIR:-/tmp}/a.tar" -C x; mv x/a "$HOME/moved"
		for dir in a copy "$HOME/moved"; do (cd "$dir"; echo $(stat -c '%a %Y' sub sub/f link) $(stat -c %h hard)); done`
	harness.EachTier(t, func(t *testing.T, c *harness.Caller) {
		within(t, c.Sh(script).Expect(t, 0, strings.Repeat("750 1000000000 750 1000000000 777 1100000000 2\n", 3)))
	})
}

func TestSignalsToOwnChildrenAndGroups(t *testing.T) {
	const program = `import os, signal, subprocess
def start(group):
    return subprocess.Popen(["sleep", "100"], process_group=group)
child, leader = start(None), start(0)
member = start(leader.pid)
os.kill(child.pid, 0)
os.kill(child.pid, signal.SIGKILL)
os.killpg(leader.pid, signal.SIGTERM)
print(child.wait(), leader.wait(), member.wait())
child = start(None)
signal.signal(signal.SIGUSR1, lambda *_: None)
os.kill(0, signal.SIGUSR1)
print(child.wait())`
	harness.EachTier(t, func(t *testing.T, c *harness.Caller) {
		within(t, c.Run(python, "-c", program).Expect(t, 0, "-9 -15 -15\n-10\n"))
	})
}
