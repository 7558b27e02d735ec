//go:build linux

// Package harness runs the built hotcell binary for tests, as its users do.
package harness

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"
	"testing"
)

// Binary is the hotcell under test, once [Main] has been called.
var Binary string

// Main builds hotcell, unless $HOTCELL_TEST_BINARY names one, and runs the tests.
func Main(m *testing.M) int {
	// Under nohup, hotcell would inherit that it is ignored. A handler is not inherited.
	if signal.Ignored(syscall.SIGHUP) {
		signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP)
	}
	dir, err := os.MkdirTemp("", "hotcell-test-")
	if err == nil {
		defer os.RemoveAll(dir)
		err = errors.Join(os.Chmod(dir, 0o755), shareRunsc(dir))
	}
	if Binary = os.Getenv("HOTCELL_TEST_BINARY"); Binary == "" && err == nil {
		Binary = filepath.Join(dir, "hotcell")
		err = Build(Binary, "CGO_ENABLED=0")
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	defer StopSharedBucket()
	defer stopSharedPostgres()
	return m.Run()
}

// shareRunsc puts the runsc on PATH, if there is one, where every caller finds it. It is often
// in a home that others cannot enter, and some tests have a PATH of their own.
func shareRunsc(dir string) error {
	runsc, err := exec.LookPath("runsc")
	if err != nil {
		return nil //nolint:nilerr // A test that needs it says so.
	}
	shared := filepath.Join(dir, "runsc")
	return errors.Join(exec.Command("install", "-m755", runsc, shared).Run(), os.Setenv("HOTCELL_RUNSC", shared))
}

// Build builds hotcell at path, with extra variables for the go command.
func Build(path string, env ...string) error {
	// Without debugging information, the link takes half as long.
	build := exec.Command("go", "build", "-ldflags=-s", "-o", path, "github.com/hotcell-sandbox/hotcell/cmd/hotcell")
	build.Env = append(os.Environ(), env...)
	if output, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("build hotcell: %w\n%s", err, output)
	}
	return os.Chmod(path, 0o755)
}

// Missing skips a test for want of something that can be installed. In CI, which
// installs it, the test fails.
func Missing(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatalf("missing: %s", what)
	}
	t.Skipf("missing: %s", what)
}

// Need returns the path of a program, or calls [Missing].
func Need(t testing.TB, program string) string {
	t.Helper()
	path, err := exec.LookPath(program)
	if err != nil {
		Missing(t, program)
	}
	return path
}
