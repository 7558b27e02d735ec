// Package gittest runs the real git for tests, free of the user's configuration.
package gittest

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/hotcell-sandbox/hotcell/test/harness"
)

// T is what a plain test and a property test share.
type T interface {
	Helper()
	Fatalf(format string, args ...any)
}

// Need stops a test where there is no git.
func Need(t testing.TB) {
	t.Helper()
	harness.Need(t, "git")
}

// Try runs git in dir, and returns its output.
func Try(dir, stdin string, args ...string) (string, error) {
	var stderr bytes.Buffer
	git := exec.Command("git", append([]string{"-c", "user.name=t", "-c", "user.email=t@example.com"}, args...)...)
	git.Dir, git.Stdin, git.Stderr = dir, strings.NewReader(stdin), &stderr
	git.Env = []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1", "GIT_TEMPLATE_DIR=", "GIT_CEILING_DIRECTORIES=" + os.TempDir()}
	out, err := git.Output()
	if err != nil {
		err = fmt.Errorf("git %q: %w\n%s", args, err, &stderr)
	}
	return string(out), err
}

// Run is [Try] for a command that must succeed.
func Run(t T, dir string, args ...string) string {
	t.Helper()
	out, err := Try(dir, "", args...)
	if err != nil {
		t.Fatalf("%v", err)
	}
	return out
}
