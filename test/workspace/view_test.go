//go:build linux

package workspace_test

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/test/harness"
)

func TestViewIsPrivateAndWritable(t *testing.T) {
	harness.EachTier(t, func(t *testing.T, c *harness.Caller) {
		project(t, c)
		unchanged(t, c.Dir+"/project")
		r := c.Sh(`set -e; git status --porcelain; echo two >>src/main.txt; chmod 755 src/main.txt; rm -r docs; mkdir docs
			git commit -qam second; git log --format=%s; ls docs`, "-w", "project", "-o", "src").Expect(t, 0, "second\nfirst\n")
		harness.Equal(t, "stderr", r.Stderr, "")
		harness.Equal(t, "the export", onHost(t, c, "cat out/src/main.txt"), "one\ntwo\n")
		harness.Equal(t, "the receipt's source", r.Receipt.Workspace.Source, c.Dir+"/project")
		c.Sh("cat src/main.txt docs/guide.txt", "-w", "project", "-o", "docs").Expect(t, 0, "one\nguide\n")
		harness.Equal(t, "an export that never changed", onHost(t, c, "cat out/docs/guide.txt"), "guide\n")
		noScratchIsLeft(t, c)
	})
}

func TestRootCanWriteTheView(t *testing.T) {
	harness.OnTier(t, harness.Mounted(), func(t *testing.T, c *harness.Caller) {
		project(t, c)
		unchanged(t, c.Dir+"/project")
		c.Sh("echo two >>src/main.txt; git status --porcelain", "-w", "project", "--user", "root").Expect(t, 0, " M src/main.txt\n")
	})
}

func TestEmptyWorkspaceStaysEmpty(t *testing.T) {
	harness.EachTier(t, func(t *testing.T, c *harness.Caller) {
		onHost(t, c, "mkdir empty")
		unchanged(t, c.Dir+"/empty")
		c.Sh("ls -A", "-w", "empty", "--exclude", ".env").Expect(t, 0, "")
		cmd, wait := started(t, c, "touch made; echo ready; sleep 100", "-w", "empty")
		harness.Equal(t, "the folder during a run", onHost(t, c, "ls -A empty"), "")
		harness.Must(t, cmd.Process.Kill())
		wait()
		harness.Equal(t, "the folder after a kill", onHost(t, c, "ls -A empty"), "")
		c.Sh("ls -A", "-w", "empty").Expect(t, 0, "")
		noScratchIsLeft(t, c)
	})
}

func TestExcludeHides(t *testing.T) {
	harness.EachTier(t, func(t *testing.T, c *harness.Caller) {
		project(t, c)
		onHost(t, c, `cd project; mkdir -p src/deep keys src/keys; for f in .env src/deep/.env src/a.pem keys/k 'x[1]'; do echo SECRET >"$f"; done
			echo seen >src/keys/k; ln -s .env link`)
		flags := []string{"-w", "project", "--exclude", ".env", "--exclude", "*.pem", "--exclude", "/keys", "--exclude", "x[1]", "--patch", "out.patch"}
		r := c.Sh(`grep -rs SECRET .; cat link 2>/dev/null; mkdir keys; ls keys; cat src/keys/k
			mv src moved; grep -rs SECRET .; echo mine >.env`, flags...).Expect(t, 0, "seen\n")
		harness.Contains(t, r.Stderr, `the patch leaves out ".env"`)
		harness.Equal(t, "the patch", changed(t, c), "moved/keys/k moved/main.txt src/keys/k src/main.txt")
		onHost(t, c, "! grep SECRET out.patch; cd project; git apply ../out.patch; grep -q SECRET src/a.pem")
	})
}

func TestVisibleEnvFileGetsAWarning(t *testing.T) {
	harness.SameOnEveryKernel(t)
	harness.EachTier(t, func(t *testing.T, c *harness.Caller) {
		c.Write("app/server/.env", "TOKEN=1")
		harness.Contains(t, c.Sh("true", "-w", "app").Expect(t, 0, "").Stderr, "server/.env", "--exclude .env")
		harness.Equal(t, "stderr", c.Sh("true", "-w", "app", "--exclude", ".env").Stderr, "")
	})
}

func TestStateDirectoryIsHidden(t *testing.T) {
	harness.EachTier(t, func(t *testing.T, c *harness.Caller) {
		c.Write("file", "")
		c.State = filepath.Join(c.Dir, "state")
		c.Sh("true", "-e", "EARLIER=secret").Expect(t, 0, "")
		c.Sh("ls -A", "-w", ".").Expect(t, 0, "file\n")
		// The scratch may then be a folder in the workspace.
		c.Sh("ls -A", "-w", ".", "--disk", "2g", "--best-effort").Expect(t, 0, "file\n")
		noScratchIsLeft(t, c)
	})
}

func TestHostEndpointsInTheViewLeadNowhere(t *testing.T) {
	harness.EachTier(t, func(t *testing.T, c *harness.Caller) {
		dir := filepath.Dir(c.Write("app/file", ""))
		listener, err := net.Listen("unix", dir+"/socket")
		harness.Must(t, err)
		defer listener.Close()
		harness.Must(t, unix.Mkfifo(dir+"/fifo", 0o666))
		fifo, err := unix.Open(dir+"/fifo", unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
		harness.Must(t, err)
		defer unix.Close(fifo)
		c.Own(dir)
		const script = `
import os, socket
for reach in (lambda: socket.socket(socket.AF_UNIX).connect("socket"), lambda: os.open("fifo", os.O_WRONLY | os.O_NONBLOCK)):
    try:
        reach()
        print("reached")
    except OSError:
        print("no")`
		harness.Equal(t, "what the host reaches", onHost(t, c, "cd app; /usr/bin/python3 -c '"+script+"'"), "reached\nreached\n")
		c.Run("-w", "app", "--", "/usr/bin/python3", "-c", script).Expect(t, 0, "no\nno\n")
	})
}

func TestInputsLieOverTheView(t *testing.T) {
	harness.EachTier(t, func(t *testing.T, c *harness.Caller) {
		project(t, c)
		c.Write("data", "input\n")
		flags := []string{"-w", "project", "-i", "data:src/main.txt", "-i", "data:docs", "-i", "data:new/deep/data", "--patch", "out.patch"}
		r := c.Sh("cat src/main.txt docs new/deep/data; echo x >new/result", flags...).Expect(t, 0, "input\ninput\ninput\n")
		harness.Equal(t, "stderr", r.Stderr, "")
		harness.Equal(t, "the patch", changed(t, c), "new/result")
	})
}

func TestLinkInTheViewCannotSteerAnInput(t *testing.T) {
	harness.EachTier(t, func(t *testing.T, c *harness.Caller) {
		onHost(t, c, `mkdir app canary; chmod 777 canary; ln -s "$PWD/canary" app/link; echo input >data`)
		unchanged(t, c.Dir+"/canary")
		refused(t, c.Sh("echo ran", "-w", "app", "-i", "data:link/planted"), `"link" is a link or a file in the workspace`)
		c.Sh("cat link", "-w", "app", "-i", "data:link").Expect(t, 0, "input\n")
	})
}

// An overlay shows neither another's folder as writable, nor another filesystem.
func TestFoldersThatMustBeCopied(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("needs root, to own a folder and to mount")
	}
	harness.OnTier(t, harness.Mounted(), func(t *testing.T, c *harness.Caller) {
		dir := filepath.Dir(c.Write("app/file", "one\n"))
		harness.Must(t, os.Mkdir(dir+"/inner", 0o755))
		onHost(t, c, "chmod 755 app; chmod 644 app/file; echo SECRET >app/.env")
		harness.Must(t, exec.Command("chown", "-R", "4321:4321", dir).Run())
		flags := []string{"-w", "app", "--exclude", ".env", "--patch", "out.patch"}
		c.Sh("echo two >>file; echo new >inner/new; ls -A", flags...).Expect(t, 0, "file\ninner\n")
		harness.Equal(t, "the patch", changed(t, c), "file inner/new")

		harness.Must(t, exec.Command("chown", "-R", fmt.Sprintf("%d:%[1]d", c.UID), dir).Run())
		cmd := c.Command(append(append([]string{"run"}, flags...), "--", "sh", "-c", "ls proc 2>/dev/null; cat inner/mounted; echo more >>inner/mounted")...)
		// The mount is made in a namespace that ends with the run.
		mount := `mkdir app/proc && mount -t proc proc app/proc && mount -t tmpfs tmpfs app/inner && echo mounted >app/inner/mounted && exec setpriv --reuid "$0" --regid "$0" --clear-groups "$@"`
		wrapped := exec.Command("sh", append([]string{"-c", mount, fmt.Sprint(c.UID)}, cmd.Args...)...)
		wrapped.Dir, wrapped.Env, wrapped.SysProcAttr = cmd.Dir, cmd.Env, &syscall.SysProcAttr{Unshareflags: unix.CLONE_NEWNS}
		c.Start(wrapped)().Expect(t, 0, "mounted\n")
		harness.Equal(t, "the patch", changed(t, c), "inner/mounted")
		noScratchIsLeft(t, c)
	})
}

func TestBadWorkspacesAreRefused(t *testing.T) {
	harness.SameOnEveryKernel(t)
	c := harness.New(t)
	c.Write("file", "")
	for want, flags := range map[string][]string{
		"does not exist":            {"-w", "absent"},
		"not a folder":              {"-w", "file"},
		"cannot be lent":            {"-w", "/"},
		"it is empty":               {"-w", ""},
		"keep one":                  {"-w", ".", "--repo", "."},
		"workspace":                 {"--exclude", "x"},
		"add --workspace or --repo": {"--patch", "out.patch"},
		"give --patch a file":       {"-w", ".", "--patch", "absent/out.patch"},
	} {
		refused(t, c.Sh("echo ran", flags...), want)
	}
}
