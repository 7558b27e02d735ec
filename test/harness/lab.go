//go:build linux

package harness

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/hotcell-sandbox/hotcell/test/netlab"
)

// MainInLab is [Main] inside a [netlab], which furnish first makes ready. It gets a folder
// that anyone may read. The testing package exits with the tests' code once TestMain returns.
func MainInLab(m *testing.M, furnish func(dir string) error) error {
	inside, err := netlab.Enter()
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "hotcell-lab-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if err := os.Chmod(dir, 0o755); err != nil {
		return err
	}
	if inside {
		if err = furnish(dir); err == nil {
			Main(m)
		}
		return err
	}
	// Built first, since the lab has no way to fetch a module.
	if os.Getenv("HOTCELL_TEST_BINARY") == "" {
		binary := filepath.Join(dir, "hotcell")
		if err := errors.Join(Build(binary, "CGO_ENABLED=0"), os.Setenv("HOTCELL_TEST_BINARY", binary)); err != nil {
			return err
		}
	}
	return netlab.Run(os.Args[1:]...)
}
