//go:build linux && release

package release_test

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/creack/pty"

	"github.com/hotcell-sandbox/hotcell/test/harness"
)

const deb, rpm, archive = "*_amd64.deb", "*.x86_64.rpm", "*_linux_amd64.tar.gz"

func built(t *testing.T, pattern string) string {
	t.Helper()
	paths, _ := filepath.Glob(filepath.Join(os.Getenv(distVariable), pattern))
	if len(paths) != 1 {
		t.Fatalf("%s is %q, want one file", pattern, paths)
	}
	return paths[0]
}

func TestTheDeb(t *testing.T) {
	// As on Ubuntu 24.04. The test VM has the older AppArmor, and systemd.
	output(t, "install", "-D", "/dev/null", "/etc/apparmor.d/abi/4.0")
	// Container images often have dpkg leave out manuals.
	output(t, "dpkg", "--no-triggers", "--path-include=*", "--install", built(t, deb))
	harness.Equal(t, "what differs from the package's checksums", output(t, "dpkg", "--verify", "hotcell"), "")
	harness.Contains(t, output(t, "cat", "/etc/apparmor.d/hotcell"), "userns,")
	harness.Equal(t, "the server's home", output(t, "stat", "-c", "%U %a", "/var/lib/hotcell"), "hotcell 700")

	t.Run("job", func(t *testing.T) {
		c := harness.NewOrdinary(t)
		c.Program = "/usr/bin/hotcell"
		v := versionOf(t, c)
		harness.Equal(t, "the version", v.Version, "v"+strings.ReplaceAll(output(t, "dpkg-query", "-Wf", "${Version}", "hotcell"), "~", "-"))
		harness.Equal(t, "the commit", v.Commit, head(t))
		harness.Equal(t, "being static", v.Static, true)
		harness.Equal(t, "the exit code of a check of the config", c.Do("config", "check", "/etc/hotcell/hotcell.toml").Code, 0)
		doesTheJob(t, c)
	})
	t.Run("manual", func(t *testing.T) {
		t.Setenv("MANWIDTH", "100")
		harness.Contains(t, output(t, "man", "hotcell", "run"), "-i, --input SRC[:DEST]", "hotcell run -- python3 -c 'print(6 * 7)'")
		harness.Contains(t, output(t, "man", "hotcell", "sandbox-exec"), "--server URL")
		harness.Equal(t, "man's warnings", output(t, "sh", "-c", "man --warnings=w -l /usr/share/man/man1/hotcell*.1.gz >/dev/null"), "")
	})
	t.Run("completions", completions)

	output(t, "dpkg", "--no-triggers", "--purge", "hotcell")
	harness.Equal(t, "what is left", output(t, "find", "/etc", "/usr/bin", "/usr/share", "/var/lib", "-maxdepth", "3", "-name", "hotcell*"), "")
}

// completions presses Tab in each shell, which must find the package's script by itself.
func completions(t *testing.T) {
	for shell, start := range map[string]struct{ flag, setUp string }{
		"bash": {"--norc", ". /usr/share/bash-completion/bash_completion"},
		"zsh":  {"--no-rcs", "autoload compinit; compinit -uD"},
		"fish": {"--private", ""},
	} {
		t.Run(shell, func(t *testing.T) {
			cmd := exec.CommandContext(t.Context(), harness.Need(t, shell), start.flag, "-i")
			cmd.Dir = t.TempDir()
			cmd.Env = []string{"PATH=/usr/bin", "TERM=dumb", "HOME=" + cmd.Dir}
			// Or fish would start reading every man page, in the background.
			harness.Must(t, os.MkdirAll(cmd.Dir+"/.local/share/fish/generated_completions", 0o700))
			terminal, err := pty.Start(cmd)
			harness.Must(t, err)
			defer terminal.Close()
			defer time.AfterFunc(2*time.Minute, func() { _ = cmd.Process.Kill() }).Stop()
			// Each line is completed, and then has echo put before it with Ctrl-A.
			keys := start.setUp + "\r"
			for _, line := range []string{"hotcell ru\t--tie\tgv\t", "hotcell verify --promise ten\t", "hotcell wasm add qu\t"} {
				keys += line + ">>lines\x01echo \r"
			}
			_, err = terminal.WriteString(keys + "exit\r")
			harness.Must(t, err)
			screen, _ := io.ReadAll(terminal) // it ends in EIO
			if err := cmd.Wait(); err != nil {
				t.Fatalf("%v: %q", err, screen)
			}
			harness.Equal(t, "what was completed", output(t, "cat", cmd.Dir+"/lines"),
				"hotcell run --tier gvisor\nhotcell verify --promise tenancy\nhotcell wasm add quickjs")
		})
	}
}

func TestTheRPM(t *testing.T) {
	file := built(t, rpm)
	harness.Contains(t, output(t, "rpm", "--checksig", file), "digests OK")
	harness.Contains(t, output(t, "rpm", "-qp", "--queryformat", `[%{FILEMODES:perms} %{FILEUSERNAME} %{FILENAMES} %{FILEFLAGS:fflags}\n]`, file),
		"-rwxr-xr-x root /usr/bin/hotcell \n", "-rw-r--r-- root /etc/hotcell/hotcell.toml cn\n", "/usr/lib/systemd/system/hotcell.service",
		"/usr/share/licenses/hotcell/LICENSE", "/usr/share/man/man1/hotcell.1.gz", "/usr/share/zsh/site-functions/_hotcell")

	// This host has no database of rpm's, so nothing provides what the package needs.
	database := "--dbpath=" + t.TempDir()
	output(t, "install", "-D", "/dev/null", "/etc/apparmor.d/abi/4.0")
	output(t, "rpm", database, "--nodeps", "--install", file)
	harness.Contains(t, output(t, "/usr/bin/hotcell", "version"), head(t)[:12], "static")
	harness.Contains(t, output(t, "cat", "/etc/apparmor.d/hotcell"), "userns,")
	output(t, "rpm", database, "--erase", "hotcell")
	harness.Equal(t, "what is left", output(t, "find", "/etc", "/usr/bin", "/usr/share", "-maxdepth", "3", "-name", "hotcell*"), "")
}

func TestTheChecksumsCoverEveryFile(t *testing.T) {
	checked := output(t, "env", "-C", os.Getenv(distVariable), "sha256sum", "--check", "checksums.txt")
	for _, pattern := range []string{deb, rpm, archive} {
		harness.Contains(t, checked, filepath.Base(built(t, pattern))+": OK")
	}
}
