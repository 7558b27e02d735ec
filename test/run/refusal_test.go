//go:build linux

package run_test

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/test/harness"
)

func TestBadInputIsRefused(t *testing.T) {
	harness.EachTier(t, func(t *testing.T, c *harness.Caller) {
		c.Write("file", "")
		c.Write("other", "")
		c.Write("typo.toml", "[limits]\nmemroy = \"1g\"\n")
		c.Write("typo.json", "{\n\n\"exprot\": []}")
		c.Write("broken.toml", "\ncommand = [")
		harness.Must(t, syscall.Mkfifo(filepath.Join(c.Dir, "fifo"), 0o644))
		// Each line must hold the cause, and the fix where there is one to give.
		for flags, parts := range map[string][]string{
			"--no-such-flag":             {"--no-such-flag", "--help"},
			"-f typo.toml":               {"typo.toml", "line 2", "memroy", `"limits.memory"`},
			"-f typo.json":               {"typo.json", "line 3", "exprot", `"export"`},
			"-f broken.toml":             {"broken.toml", "line 2"},
			"-f absent.toml":             {"absent.toml"},
			"--memory lots":              {"--memory", "lots", "512"},
			"--memory 512":               {"memory", "6MiB"},
			"--memory=-1g":               {"memory", "-1g"},
			"--timeout soon":             {"--timeout", "soon", "30s"},
			"--pids 0":                   {"pids"},
			"--disk none":                {"disk", "none"},
			"-i absent.csv":              {"absent.csv", "does not exist", "check the path"},
			"-i fifo":                    {"fifo", "not a regular file", "stdin"},
			"-i file:../up":              {"../up", "workspace"},
			"-i file:/proc/x":            {"/proc"},
			"-i file:same -i other:same": {"same"},
			"-o /etc/passwd":             {"/etc/passwd", "workspace"},
			"-o ../up":                   {"../up", "workspace"},
			"-o x --out file":            {"file", "--out"},
			"--receipt absent/r.json":    {"absent/r.json", "--receipt"},
			"-e NAME":                    {"NAME=VALUE"},
			"--user admin":               {"admin", "root"},
			"--tier jail":                {"jail", "container"},
			"--tool no-such-tool":        {"no-such-tool", "PATH"},
		} {
			t.Run(flags, func(t *testing.T) { refused(t, c.Sh("echo ran", strings.Fields(flags)...), parts...) })
		}
		if c.UID != 0 || c.Tier == contract.Process {
			refused(t, c.Sh("echo ran", "--disk", "2g"), "disk", byTier(c, "raise --memory", "--best-effort"))
		}
		refused(t, c.Run(), "command")
		harness.Equal(t, "the number of files in the state directory", len(leftBy(t, c)), 0)
		if story := harness.Story(c.Events()); story == "" || strings.ReplaceAll(story, "refusal run, ", "") != "" {
			t.Errorf("the log has %s", story)
		}
	})
}

func TestUnreadableInputIsRefused(t *testing.T) {
	harness.EachTier(t, func(t *testing.T, c *harness.Caller) {
		harness.Must(t, os.Chmod(c.Write("shut", "data"), 0))
		if c.UID == 0 {
			t.Skip("nothing is unreadable to root")
		}
		refused(t, c.Run("-i", "shut", "cat", "shut"), "shut", "permission denied", "make it readable")
	})
}

func TestUnusableStateDirectoryIsRefused(t *testing.T) {
	harness.EachTier(t, func(t *testing.T, c *harness.Caller) {
		c.Env = []string{"HOTCELL_HOME=" + c.Write("file", "")}
		refused(t, c.Sh("echo ran"), "state directory", "HOTCELL_HOME")
	})
}

func TestStateDirectoryOfAnotherUserIsRefused(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can give a folder away")
	}
	harness.Each(t, func(t *testing.T, c *harness.Caller) {
		host(t, c.Dir, `mkdir -p "$1/runs" "$1/receipts"; chown -R 12345:"$2" "$1"; chmod -R 770 "$1"`, c.State, strconv.Itoa(c.UID))
		refused(t, c.Sh("echo ran"), "state directory", "another user", "HOTCELL_HOME")
	})
}

func TestOpenFilesAboveTheHardLimitIsRefused(t *testing.T) {
	harness.EachTier(t, func(t *testing.T, c *harness.Caller) {
		run := func(flags ...string) harness.Result {
			return c.Start(after("ulimit -n 500", shell(c, "ulimit -n", flags...)))()
		}
		refused(t, run("--open-files", "501"), "open-files", "500", "ulimit -Hn")
		run("--open-files", "500").Expect(t, 0, "500\n")
		harness.Equal(t, "the default in the receipt", run().Expect(t, 0, "500\n").Receipt.Limits["open-files"].Value, "500")
	})
}
