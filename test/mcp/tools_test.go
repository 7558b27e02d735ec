//go:build linux

package mcp_test

import (
	"context"
	"encoding/base64"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hotcell-sandbox/hotcell/test/harness"
)

const png = "\x89PNG\r\n\x1a\n\x00\x00\x00\rIHDR"

func TestTheToolsAreTheSameEachWay(t *testing.T) {
	eachWay(t, "workspace = 'project'\n[env]\nMODE = 'fast'\n", func(t *testing.T, c *harness.Caller, m *client) {
		checkPatch(t, c, m)
		checkCode(t, m)
		checkCommands(t, m)
		checkFiles(t, c, m)
		checkCancel(m)

		m.ok("reset", nil)
		harness.Equal(t, "what a reset leaves", m.sh("ls; cat kept.txt"), "kept.txt\none\n")
		m.fails("run_code", arguments{"code": "x"}, "NameError")
		harness.Must(t, m.Close())
		if m.server != nil {
			harness.Equal(t, "the number of sandboxes left", len(sandboxes(t, m.server)), 0)
		}
		harness.Equal(t, "the number of receipts", len(c.Receipts()), 2)
		if m.server != nil || !harness.AllShared() { // a shared log has none of a host's own runs
			harness.Contains(t, harness.Story(c.Events()), "lifecycle running", "command started", "file upload", "file download", "file patch", "lifecycle collected")
			c.CheckLog()
		}
	})
}

func checkPatch(t *testing.T, c *harness.Caller, m *client) {
	m.ok("get_patch", nil, "Nothing has changed")
	m.sh("echo two >>kept.txt; echo '*.log' >.gitignore; echo noise >a.log; mkdir -p sub/.git; seq 20000 >long.txt")
	// The workload goes on afterwards, and a file that it keeps changing spoils nothing.
	m.sh("(while [ ! -e /tmp/stop ]; do echo x >>busy.txt; done; touch /tmp/stopped) >/dev/null 2>&1 &")
	m.ok("get_patch", nil, `# left out "sub/.git"`, "bytes are cut here", "save_as")
	m.await("touch /tmp/stop; [ -e /tmp/stopped ]")
	patch := m.saved(c, "fix.patch", m.ok("get_patch", arguments{"save_as": "fix.patch"}))
	if strings.Contains(patch, "noise") {
		t.Error("the patch has a file that git ignores")
	}
	kept := c.Write("copy/kept.txt", "one\n")
	apply := exec.Command(harness.Need(t, "git"), "apply")
	apply.Dir, apply.Stdin = filepath.Dir(kept), strings.NewReader(patch)
	if output, err := apply.CombinedOutput(); err != nil {
		t.Fatalf("git apply: %v: %s", err, output)
	}
	for path, want := range map[string]string{kept: "one\ntwo\n", filepath.Join(c.Dir, "project/kept.txt"): "one\n"} {
		got, _ := os.ReadFile(path)
		harness.Equal(t, path, string(got), want)
	}
}

func checkCode(t *testing.T, m *client) {
	m.python("import os; x = 6", "[No output.]")
	harness.Equal(t, "a cell's text", m.python("print(os.getcwd(), os.environ['MODE'], end=''); x * 7"), "/workspace fast\n42\n")
	if text := m.fails("run_code", arguments{"code": "print('before'); 1 / 0"}, "before\n", "ZeroDivisionError", "division by zero"); strings.Contains(text, "\x1b") {
		t.Errorf("the traceback has colours: %q", text)
	}
	m.fails("run_code", arguments{"code": "import time; time.sleep(100)", "timeout_seconds": 0.1}, "timeout of 100ms")
	m.python("x", "6")
	m.ok("run_code", arguments{"code": "y=5", "language": "Bash"})
	m.ok("run_code", arguments{"code": "echo $((y + 1))", "language": "bash"}, "6")
	m.fails("run_code", arguments{"code": "1", "language": "cobol"}, "cobol", "python, javascript")
	m.python("class Plot:\n    def _repr_png_(self): return b'\\x89PNG\\r\\n\\x1a\\n' + bytes(8)\nPlot()", "<image/png of 16 bytes>")
}

func checkCommands(t *testing.T, m *client) {
	harness.Equal(t, "a command's text", m.fails("run_command", arguments{"command": "cat; printf 'a\\377' >&2; exit 3"}), "a\uFFFD\n[Exit code 3.]\n")
	if text := m.sh("seq 100000", "1\n2\n3\n", "of 588895 bytes are cut here", "99999\n100000\n"); len(text) > 25<<10 {
		t.Errorf("long output came as %d bytes", len(text))
	}
	m.fails("run_command", arguments{"command": "echo \x00"}, "NUL")
}

func checkFiles(t *testing.T, c *harness.Caller, m *client) {
	m.ok("write_file", arguments{"path": "a b/é.csv", "content": "x\r\ny\r\nz"}, "7 bytes to /workspace/a b/é.csv")
	harness.Equal(t, "a file", m.ok("read_file", arguments{"path": "/workspace/a b/é.csv"}), "x\r\ny\r\nz")
	harness.Equal(t, "some lines", m.ok("read_file", arguments{"path": "long.txt", "first_line": 9999, "last_line": 10000}), "9999\n10000\n")
	m.ok("read_file", arguments{"path": "long.txt"}, "first_line and last_line", "20000\n")
	m.ok("read_file", arguments{"path": "long.txt", "first_line": 30000}, "has 20000 lines")
	m.ok("write_file", arguments{"path": "~/p.png", "content": base64.StdEncoding.EncodeToString([]byte(png)), "base64": true})
	m.ok("read_file", arguments{"path": "~/p.png"}, "<image/png of 16 bytes>")
	harness.Equal(t, "a saved file", m.saved(c, "p.png", m.ok("save_file", arguments{"path": "~/p.png"})), png)
	m.fails("save_file", arguments{"path": "kept.txt", "save_as": "p.png"}, "give another name")
	m.sh("ln -s kept.txt link; printf 'Z\\374rich' >latin.txt")
	m.ok("read_file", arguments{"path": "latin.txt"}, "Z\uFFFDrich", "not UTF-8")
	m.ok("list_files", arguments{"depth": 2}, "\na b/\n", "\na b/é.csv\t7\n", "\nlink\tlink\n")

	m.fails("read_file", arguments{"path": "/usr/bin/env"}, "binary")
	m.fails("read_file", arguments{"path": "absent"}, "absent")
	m.fails("save_file", arguments{"path": "a b"}, "a b")
	m.fails("list_files", arguments{"path": "absent"}, "absent")
	m.fails("write_file", arguments{"path": "/usr/x", "content": ""}, "/usr/x")
	m.fails("write_file", arguments{"path": "x", "content": "*", "base64": true}, "not base64")
}

func checkCancel(m *client) {
	for tool, a := range map[string]arguments{
		"run_code":    {"code": "x = 7\ntry:\n    open('/tmp/run_code', 'w'); time.sleep(100)\nfinally:\n    os.remove('/tmp/run_code')"},
		"run_command": {"command": "setsid sh -c 'echo $$ >/tmp/pid; ln -s /proc/$$/cwd /tmp/run_command; exec sleep 100' & wait"},
	} {
		ctx, cancel := context.WithCancel(m.t.Context())
		go func() { _, _ = m.try(ctx, tool, a) }()
		m.await("[ -e /tmp/" + tool + " ]")
		cancel()
		m.await("[ ! -e /tmp/" + tool + " ]")
	}
	m.python("x", "7")
}

// The patch is taken by other means on each tier, and frozen by other means for each user.
func TestAPatchLeavesTheSandboxRunning(t *testing.T) {
	t.Parallel()
	harness.EachTier(t, func(t *testing.T, c *harness.Caller) {
		m := local(t, c, "-w", filepath.Dir(c.Write("project/kept.txt", "one\n")))
		m.python("x = open('kept.txt', 'a').write('two\\n')")
		m.ok("get_patch", nil, " one\n+two\n")
		m.python("import os; os.remove('kept.txt'); x", "4")
		m.ok("get_patch", nil, "deleted file")
		harness.Must(t, m.Close())
		harness.Equal(t, "the files in the last patch", c.Receipts()[0].Patch.Files, 1)
	})
}

// save is not [harness.Caller.Write], whose change of owners makes other files look new too.
func save(t *testing.T, file, text string) { harness.Must(t, os.WriteFile(file, []byte(text), 0o644)) }

func TestAPatchDeletesAFolderThatAnEarlierOneWroteIn(t *testing.T) {
	t.Parallel()
	harness.EachTier(t, func(t *testing.T, c *harness.Caller) {
		project := filepath.Dir(filepath.Dir(c.Write("project/old/kept.txt", "one\n")))
		m := local(t, c, "-w", project)
		m.sh("sleep 0.02; rm -r old; for i in $(seq 12); do echo model >$i.txt; done")
		save(t, project+"/old/applied.txt", "user\n")
		for i := range 12 {
			save(t, fmt.Sprintf("%s/%d.txt", project, i+1), "user\n")
		}
		m.ok("get_patch", nil, "diff --git a/old/kept.txt b/old/kept.txt\ndeleted file", `# left out "old/applied.txt"`)
		harness.Must(t, m.Close())
		harness.Contains(t, m.stderr.String(), "more of the patch's paths have changed")
	})
}

func TestAPatchSparesWhatTheUserDoesMeanwhile(t *testing.T) {
	t.Parallel()
	harness.EachTier(t, func(t *testing.T, c *harness.Caller) {
		project := filepath.Dir(c.Write("project/both.txt", "one\n"))
		c.Write("project/src/moved.txt", "user\n")
		c.Write("project/doc/moved.txt", "user\n")
		m := local(t, c, "-w", project, "--out", filepath.Join(project, "out"))
		m.sh("sleep 0.02; echo model >>both.txt; mkdir taken lib; echo model | tee taken/f lib/f") // The clock of files lags by a tick.
		harness.Must(t, os.Rename(project+"/src", project+"/lib"))
		harness.Must(t, os.Rename(project+"/doc", project+"/manual"))
		save(t, project+"/manual/new.txt", "user\n")
		save(t, project+"/taken", "user\n")
		m.ok("save_file", arguments{"path": "both.txt"})
		save(t, project+"/new.txt", "user\n")
		save(t, project+"/both.txt", "one\nuser\n")
		if patch := m.ok("get_patch", nil, `# "both.txt" has changed in the original folder too`, `# left out "taken/f"`, "+model"); strings.Contains(patch, "deleted file") {
			t.Errorf("the patch deletes the user's files:\n%s", patch)
		}
		harness.Must(t, m.Close())
		harness.Contains(t, m.stderr.String(), `"both.txt" has changed`)
	})
}

func TestAPatchSparesAFolderThatTookTheWorkspacesPlace(t *testing.T) {
	t.Parallel()
	harness.EachTier(t, func(t *testing.T, c *harness.Caller) {
		project, other := filepath.Dir(c.Write("project/gone", "1\n")), filepath.Dir(c.Write("other/gone", "2\n"))
		m := local(t, c, "-w", project)
		m.sh("sleep 0.02; rm gone") // The clock of files lags by a tick.
		harness.Must(t, os.Chmod(project, 0o750))
		m.ok("get_patch", nil, "deleted file")
		harness.Must(t, os.Rename(project, project+".bak"))
		harness.Must(t, os.Rename(other, project))
		if patch := m.ok("get_patch", nil, `left out "gone"`); strings.Contains(patch, "deleted file") {
			t.Errorf("the patch deletes the user's file:\n%s", patch)
		}
	})
}
