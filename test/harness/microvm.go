//go:build linux

package harness

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// KernelHome returns the state directory in which CI has run `hotcell microvm prepare`.
func KernelHome() string {
	cache, _ := os.UserCacheDir() // without one, there is no kernel
	return cmp.Or(os.Getenv("HOTCELL_TEST_KERNEL"), filepath.Join(cache, "hotcell-kernel"))
}

// LinkKernel gives the microvm tier's folder that kernel.
func LinkKernel(home string) error {
	prepared, err := filepath.EvalSymlinks(filepath.Join(KernelHome(), "microvm", "kernel"))
	if err != nil {
		return fmt.Errorf("there is no guest kernel: run `HOTCELL_HOME=%s hotcell microvm prepare`", KernelHome())
	}
	return errors.Join(os.MkdirAll(home, 0o700), os.Symlink(prepared, filepath.Join(home, "kernel")))
}
