//go:build linux

package harness

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"

	"github.com/hotcell-sandbox/hotcell/internal/state"
	"github.com/hotcell-sandbox/hotcell/internal/tier/microvm/kernel"
)

// KernelHome returns the state directory in which test/microvm/kernel prepares one.
func KernelHome() string {
	cache, _ := os.UserCacheDir() // without one, there is no kernel
	return cmp.Or(os.Getenv("HOTCELL_TEST_KERNEL"), filepath.Join(cache, "hotcell-kernel"))
}

// LinkKernel gives the microvm tier's folder that kernel.
func LinkKernel(home string) error {
	if _, err := kernel.Find(state.MicroVMIn(KernelHome())); err != nil {
		return errors.New("a guest kernel: run test/microvm/kernel")
	}
	return kernel.Borrow(state.MicroVMIn(KernelHome()), home)
}
