//go:build linux

package harness

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"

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

// ImportTools gives a state directory the image "tools", which test/microvm/image makes. It is for a test in a lab.
func ImportTools(home string) error {
	dir, err := os.MkdirTemp("", "hotcell-tools-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	_, here, _, _ := runtime.Caller(0)
	archive := filepath.Join(dir, "tools.tar")
	for _, argv := range [][]string{
		{filepath.Join(filepath.Dir(here), "../microvm/image"), archive},
		{os.Getenv("HOTCELL_TEST_BINARY"), "image", "import", archive, "tools"},
	} {
		command := exec.Command(argv[0], argv[1:]...)
		command.Env = append(os.Environ(), "HOTCELL_HOME="+home)
		if output, err := command.CombinedOutput(); err != nil {
			return fmt.Errorf("%s: %w: %s", argv[0], err, output)
		}
	}
	return nil
}
