//go:build linux

package monitor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/internal/cache"
	"github.com/hotcell-sandbox/hotcell/internal/hostfs"
	"github.com/hotcell-sandbox/hotcell/internal/tier"
)

const kvm = "/dev/kvm"

// checkKVM looks at the device without opening it.
func checkKVM() error {
	const emulate = "to test with no boundary, set HOTCELL_MICROVM_ACCEL=tcg"
	err := unix.Access(kvm, unix.R_OK|unix.W_OK)
	switch {
	case errors.Is(err, unix.ENOENT):
		return &tier.Unavailable{Cause: errors.New("the microvm tier needs KVM, and there is no " + kvm), Fix: "turn virtualization on for this host, or use the gvisor tier; " + emulate}
	case err != nil:
		return &tier.Unavailable{Cause: fmt.Errorf("the microvm tier needs KVM: %s: %w", kvm, err), Fix: "run `sudo usermod -aG kvm $USER`, and log in again; " + emulate}
	}
	return nil
}

// locate finds an executable, by a path with no links in it.
func locate(name string) (path string, identity hostfs.Identity, err error) {
	if path, err = exec.LookPath(name); err != nil {
		return "", identity, errors.Unwrap(err)
	} else if path, err = filepath.Abs(path); err != nil {
		return "", identity, err
	} else if path, err = filepath.EvalSymlinks(path); err != nil {
		return "", identity, err
	}
	info, err := os.Stat(path)
	if err != nil {
		return "", identity, err
	}
	return path, hostfs.Identify(info), nil
}

// ask runs a program as it would run in a jail, with no variable.
func ask(ctx context.Context, program string, args ...string) (string, error) {
	command := exec.CommandContext(ctx, program, args...)
	command.Env = []string{}
	answer, err := command.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%w: %.300s", err, strings.TrimSpace(string(answer)))
	}
	return string(answer), nil
}

// remember keeps what takes other programs to find out, until the host starts again.
func remember[T any](ctx context.Context, kept cache.Cache, key any, find func() (T, error)) (found T, err error) {
	const name = "found.json"
	entry, err := kept.Get(ctx, "monitor", []any{key, BootID()}, func(dir string) error {
		found, err := find()
		if err != nil {
			return err
		}
		text, err := json.Marshal(found)
		return errors.Join(err, os.WriteFile(filepath.Join(dir, name), text, 0o600))
	})
	if err != nil {
		return found, err
	}
	defer entry.Close()
	text, err := os.ReadFile(filepath.Join(entry.Dir, name))
	if err != nil || json.Unmarshal(text, &found) != nil {
		entry.Spoil()
		return find()
	}
	return found, nil
}

// BootID changes when the host starts again, after which its processor may differ, and what was
// not synced may be lost.
func BootID() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id") // without it, a snapshot that is spoiled is made again
	return string(id)
}
