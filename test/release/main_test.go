//go:build linux && release

// Package release_test installs hotcell as its users do, and has an ordinary user run it
// outside the checkout. All that happens in a [netlab], whose system folders are overlays.
package release_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/test/harness"
	"github.com/hotcell-sandbox/hotcell/test/netlab"
)

// These carry into the lab what was found outside it.
const distVariable, modulesVariable, cacheVariable = "HOTCELL_TEST_DIST", "HOTCELL_TEST_GOMODCACHE", "HOTCELL_TEST_GOCACHE"

func TestMain(m *testing.M) {
	if err := inLab(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func inLab(m *testing.M) error {
	if os.Geteuid() != 0 {
		return errors.New("these tests install a package in a mount namespace, which takes root")
	}
	if inside, err := netlab.Enter(); err != nil {
		return err
	} else if inside {
		if err = shieldHost(); err == nil {
			m.Run()
		}
		return err
	}
	// A release's own files may be named instead.
	dist := os.Getenv(distVariable)
	if dist == "" {
		temporary, err := os.MkdirTemp("", "hotcell-dist-")
		if err != nil {
			return err
		}
		defer os.RemoveAll(temporary)
		if said, err := exec.Command("./build", temporary).CombinedOutput(); err != nil {
			return fmt.Errorf("test/release/build: %w\n%s", err, said)
		}
		dist = temporary
	}
	caches, err := exec.Command("go", "env", "GOMODCACHE", "GOCACHE").Output()
	modules, cache, _ := strings.Cut(strings.TrimSpace(string(caches)), "\n")
	if err := errors.Join(err, os.Setenv(distVariable, dist), os.Setenv(modulesVariable, modules), os.Setenv(cacheVariable, cache)); err != nil {
		return err
	}
	return netlab.Run(os.Args[1:]...)
}

// shieldHost keeps dpkg from the host's files, and the package's scripts from its systemd and its AppArmor.
func shieldHost() error {
	err := unix.Mount("tmpfs", "/run", "tmpfs", 0, "mode=755")
	if _, absent := os.Stat("/sys/kernel/security"); absent == nil {
		err = errors.Join(err, unix.Mount("tmpfs", "/sys/kernel/security", "tmpfs", unix.MS_RDONLY, ""))
	}
	if err != nil {
		return err
	}
	return errors.Join(overlay("/usr"), overlay("/etc"), overlay("/var"))
}

var overlaid []string

// overlay makes changes within a folder private to the lab.
func overlay(dir string) error {
	if slices.ContainsFunc(overlaid, func(above string) bool { return strings.HasPrefix(dir+"/", above+"/") }) {
		return nil
	}
	upper, work := filepath.Join("/run/upper", dir), filepath.Join("/run/work", dir)
	if err := errors.Join(os.MkdirAll(upper, 0o755), os.MkdirAll(work, 0o755), os.Chmod(upper, 0o755)); err != nil {
		return err
	}
	if err := unix.Mount("overlay", dir, "overlay", 0, "lowerdir="+dir+",upperdir="+upper+",workdir="+work); err != nil {
		return fmt.Errorf("mount an overlay on %s: %w", dir, err)
	}
	overlaid = append(overlaid, dir)
	return nil
}

// output runs a command, which must succeed, and returns all that it says.
func output(t *testing.T, name string, args ...string) string {
	t.Helper()
	said, err := exec.CommandContext(t.Context(), harness.Need(t, name), args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s %q: %v\n%s", name, args, err, said)
	}
	return strings.TrimSpace(string(said))
}

func head(t *testing.T) string { return output(t, "git", "rev-parse", "HEAD") }
