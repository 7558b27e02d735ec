//go:build linux

package monitor

import (
	"bufio"
	"cmp"
	"context"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/hotcell-sandbox/hotcell/internal/cache"
	"github.com/hotcell-sandbox/hotcell/internal/hostfs"
	"github.com/hotcell-sandbox/hotcell/internal/linux/owners"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
	"github.com/hotcell-sandbox/hotcell/internal/tier"
)

// An installation is all of the host's that QEMU needs.
type installation struct {
	Path, Version string
	// Loader is the program that links it, and Files are its libraries, modules and firmware.
	Loader string
	Files  []string
	// ClockKHz is the rate of the processor's counter, which an emulated guest reads as its own.
	ClockKHz int
}

// FindQEMU finds the executable of that name, and what it needs.
func FindQEMU(ctx context.Context, name string, emulated bool, kept cache.Cache) (*QEMU, error) {
	path, identity, err := locate(name)
	if err != nil {
		return nil, &tier.Unavailable{
			Cause: fmt.Errorf("the microvm tier needs a monitor: %s: %w", name, err),
			Fix:   "install QEMU (Debian's package is qemu-system-x86), or name it in HOTCELL_QEMU",
		}
	}
	q := &QEMU{traits: Traits{File: identity, Emulated: emulated}}
	if !emulated {
		if q.group, err = kvmGroup(); err != nil {
			return nil, err
		}
	}
	// A library that is replaced may need others.
	var libraries hostfs.Identity
	if info, err := os.Stat("/etc/ld.so.cache"); err == nil {
		libraries = hostfs.Identify(info)
	}
	q.installation, err = remember(ctx, kept, []any{path, identity, libraries}, func() (*installation, error) {
		found, err := examine(ctx, path)
		if err != nil {
			return nil, &tier.Unavailable{Cause: fmt.Errorf("cannot use %s: %w", path, err), Fix: "install QEMU 7.2 or later, with its firmware, or name it in HOTCELL_QEMU"}
		}
		return found, nil
	})
	if err != nil {
		return nil, err
	}
	q.traits.Component = receipt.Component{Name: "qemu", Version: q.Version}
	return q, nil
}

// kvmGroup returns the group that root's monitor needs, since its ids own nothing.
func kvmGroup() (int, error) {
	info, err := os.Stat(kvm)
	if err = cmp.Or(checkKVM(), err); err != nil || !owners.LeasesIDs() || info.Mode()&0o006 == 0o006 {
		return 0, err
	}
	if group := int(info.Sys().(*syscall.Stat_t).Gid); group != 0 && info.Mode()&0o060 == 0o060 {
		return group, nil
	}
	return 0, &tier.Unavailable{Cause: errors.New("only root may open " + kvm + ", and QEMU does not run as root"), Fix: "run `chgrp kvm " + kvm + " && chmod g+rw " + kvm + "`"}
}

func examine(ctx context.Context, path string) (*installation, error) {
	found := &installation{Path: path, ClockKHz: clockKHz()}
	banner, err := ask(ctx, path, "--version")
	if err != nil {
		return nil, err
	}
	var major, minor int
	if _, _ = fmt.Sscanf(banner, "QEMU emulator version %d.%d", &major, &minor); major < 7 || major == 7 && minor < 2 {
		return nil, fmt.Errorf("it calls itself %.60q", banner)
	}
	found.Version = fmt.Sprintf("%.60s", strings.Fields(banner)[3])
	folders, err := ask(ctx, path, "-L", "help")
	if err != nil {
		return nil, err
	}
	for _, name := range []string{"bios-microvm.bin", "pvh.bin", "kvmvapic.bin"} {
		found.Files = append(found.Files, firstIn(strings.Split(folders, "\n"), name)...)
	}
	// Some builds keep the emulator in a module.
	prefix := filepath.Dir(filepath.Dir(path))
	found.Files = append(found.Files, firstIn([]string{prefix + "/lib/x86_64-linux-gnu/qemu", prefix + "/lib64/qemu", prefix + "/lib/qemu"}, "accel-tcg-x86_64.so")...)
	if found.Loader, err = loaderOf(path); err != nil || found.Loader == "" {
		return found, err
	}
	listing, err := ask(ctx, found.Loader, "--list", path)
	found.Files = append(found.Files, librariesIn(listing)...)
	return found, err
}

func firstIn(folders []string, name string) []string {
	for _, dir := range folders {
		if file := filepath.Join(dir, name); filepath.IsAbs(file) && hostfs.Exists(file) {
			return []string{file}
		}
	}
	return nil
}

func loaderOf(path string) (string, error) {
	program, err := elf.Open(path)
	if err != nil {
		return "", fmt.Errorf("it is a script, and not QEMU itself: %w", err)
	}
	defer program.Close()
	i := slices.IndexFunc(program.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP })
	if i < 0 {
		return "", nil
	}
	name, err := io.ReadAll(program.Progs[i].Open())
	return strings.TrimRight(string(name), "\x00"), err
}

// librariesIn reads the lines "NAME => PATH (ADDRESS)" of a loader's listing.
func librariesIn(listing string) (paths []string) {
	for line := range strings.Lines(listing) {
		name, rest, _ := strings.Cut(strings.TrimSpace(line), " => ")
		if end := strings.LastIndex(rest, " ("); end > 0 && filepath.IsAbs(rest) && !filepath.IsAbs(name) {
			paths = append(paths, rest[:end])
		}
	}
	return paths
}

// clockKHz goes by the figure that Linux derives from the counter's rate, at two to a megahertz.
func clockKHz() int {
	info, err := os.Open("/proc/cpuinfo")
	if err != nil {
		return 0
	}
	defer info.Close()
	var bogomips float64
	for lines := bufio.NewScanner(info); bogomips == 0 && lines.Scan(); {
		_, _ = fmt.Sscanf(lines.Text(), "bogomips : %f", &bogomips) // most lines are about something else
	}
	return int(bogomips * 500)
}
