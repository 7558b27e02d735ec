//go:build linux

package microvm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/cache"
	"github.com/hotcell-sandbox/hotcell/internal/linux/owners"
	"github.com/hotcell-sandbox/hotcell/internal/tier"
	"github.com/hotcell-sandbox/hotcell/internal/tier/microvm/monitor"
)

// settings are the operator's, and come from the environment. No contract can change them.
type settings struct {
	monitor  string
	emulated bool
	// clones is unset if every sandbox is to boot.
	clones       bool
	bootPatience time.Duration
	cache        cache.Cache
}

// Cache returns that of images' disks and snapshots, in the tier's folder.
func Cache(home string) cache.Cache { return cache.Cache{Dir: filepath.Join(home, "cache")} }

func readSettings(home string) (*settings, error) {
	var problems error
	choice := func(variable string, choices ...string) string {
		value := strings.ToLower(strings.TrimSpace(os.Getenv(variable)))
		if value != "" && !slices.Contains(choices, value) {
			problems = errors.Join(problems, fmt.Errorf("%s is %.40q: set it to %s", variable, value, strings.Join(choices, " or ")))
		}
		return value
	}
	amount := func(variable string, value interface{ UnmarshalText([]byte) error }) {
		if text := strings.TrimSpace(os.Getenv(variable)); text == "" {
			return
		} else if err := value.UnmarshalText([]byte(text)); err != nil {
			problems = errors.Join(problems, fmt.Errorf("%s: %w", variable, err))
		}
	}
	s := &settings{
		monitor: choice("HOTCELL_MICROVM_MONITOR", "firecracker", "qemu"), emulated: choice("HOTCELL_MICROVM_ACCEL", "kvm", "tcg") == "tcg",
		clones: choice("HOTCELL_MICROVM_CLONES", "on", "off") != "off", cache: Cache(home),
	}
	size, patience := contract.Size(20<<30), contract.Duration(time.Minute)
	amount("HOTCELL_MICROVM_CACHE", &size)
	amount("HOTCELL_MICROVM_BOOT_TIMEOUT", &patience)
	if s.cache.MaxBytes, s.bootPatience = int64(size), time.Duration(patience); size == contract.None {
		s.cache.MaxBytes = math.MaxInt64
	}
	if patience <= 0 {
		problems = errors.Join(problems, errors.New("HOTCELL_MICROVM_BOOT_TIMEOUT: a boot must end: set it to a duration, such as 2m"))
	} else if s.emulated && s.monitor == "firecracker" {
		problems = errors.Join(problems, errors.New("only QEMU can emulate: unset HOTCELL_MICROVM_ACCEL or HOTCELL_MICROVM_MONITOR"))
	}
	return s, problems
}

// findMonitor prefers Firecracker, where that is installed and could run.
func (s *settings) findMonitor(ctx context.Context) (monitor.Monitor, error) {
	if runtime.GOARCH != "amd64" {
		return nil, &tier.Unavailable{Cause: errors.New("the microvm tier runs only on x86-64"), Fix: "use the gvisor tier"}
	}
	named := os.Getenv("HOTCELL_FIRECRACKER")
	firecracker := cmp.Or(named, "firecracker")
	if _, missing := exec.LookPath(firecracker); s.monitor == "firecracker" || s.monitor == "" && !s.emulated && (named != "" || missing == nil && owners.LeasesIDs()) {
		return monitor.FindFirecracker(ctx, firecracker, s.cache)
	}
	return monitor.FindQEMU(ctx, cmp.Or(os.Getenv("HOTCELL_QEMU"), "qemu-system-x86_64"), s.emulated, s.cache)
}
