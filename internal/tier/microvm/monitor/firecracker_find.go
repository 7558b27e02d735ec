//go:build linux

package monitor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/hotcell-sandbox/hotcell/internal/cache"
	"github.com/hotcell-sandbox/hotcell/internal/hostfs"
	"github.com/hotcell-sandbox/hotcell/internal/linux/owners"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
	"github.com/hotcell-sandbox/hotcell/internal/tier"
)

// FindFirecracker finds the executable of that name, and the jailer that lies beside it.
func FindFirecracker(ctx context.Context, name string, kept cache.Cache) (*Firecracker, error) {
	const install = "install Firecracker 1.12 or later with its jailer in one folder, on PATH or named in HOTCELL_FIRECRACKER"
	path, identity, err := locate(name)
	if err != nil {
		return nil, &tier.Unavailable{Cause: fmt.Errorf("the microvm tier needs a monitor: %s: %w", name, err), Fix: install}
	}
	// A release's two files differ only in that word.
	jailer := filepath.Join(filepath.Dir(path), strings.Replace(filepath.Base(path), "firecracker", "jailer", 1))
	info, err := os.Stat(path)
	switch {
	case err != nil || jailer == path || !hostfs.Exists(jailer):
		return nil, &tier.Unavailable{Cause: fmt.Errorf("there is no jailer beside %s", path), Fix: install}
	case !owners.LeasesIDs():
		return nil, &tier.Unavailable{Cause: errors.New("the jailer of Firecracker needs root"), Fix: "run hotcell as root, or set HOTCELL_MICROVM_MONITOR=qemu"}
	}
	if err := checkKVM(); err != nil {
		return nil, err
	}
	version, err := remember(ctx, kept, []any{path, identity}, func() (string, error) {
		banner, err := ask(ctx, path, "--version")
		var major, minor int
		if _, _ = fmt.Sscanf(banner, "Firecracker v%d.%d", &major, &minor); err == nil && (major < 1 || major == 1 && minor < 12) {
			err = fmt.Errorf("it calls itself %.60q", banner)
		}
		if err != nil {
			return "", &tier.Unavailable{Cause: fmt.Errorf("cannot use %s: %w", path, err), Fix: install}
		}
		return fmt.Sprintf("%.60s", strings.Fields(banner)[1][1:]), nil
	})
	if err != nil {
		return nil, err
	}
	traits := Traits{Component: receipt.Component{Name: "firecracker", Version: version}, File: identity, Vsock: true}
	return &Firecracker{traits: traits, path: path, jailer: jailer, size: info.Size()}, nil
}
