//go:build linux

// Package firecracker installs a strict stand-in for Firecracker and its jailer, for machines without KVM.
//
// The stand-in follows Firecracker's published interface, refuses what that refuses, and runs a real guest on
// QEMU's software emulation. It isolates nothing: it is for tests only.
package firecracker

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
)

const self = "github.com/hotcell-sandbox/hotcell/test/firecracker"

// bridgeModules are in the order in which they must be loaded.
var bridgeModules = []string{
	"virtio_ring", "virtio", "virtio_mmio", "virtio_console",
	"vsock", "vmw_vsock_virtio_transport_common", "vsock_loopback",
}

// Install builds the stand-in as dir/firecracker and dir/jailer, which need no other file of their own.
// The guest kernel's uncompressed modules must lie beneath modules, and the working directory within this Go module.
func Install(dir, modules string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	bridge, err := build("bridge", "", "GOARCH=amd64")
	if err != nil {
		return err
	}
	archive, err := guestArchive(bridge, modules)
	if err != nil {
		return err
	}
	program, err := build("standin", "-X main.tscKHz="+tscKHz())
	if err != nil {
		return err
	}
	// The archive rides at the end of the executable, the one file that a jailer copies.
	program = binary.LittleEndian.AppendUint32(append(program, archive...), uint32(len(archive)))
	return errors.Join(
		os.WriteFile(filepath.Join(dir, "firecracker"), program, 0o755),
		os.WriteFile(filepath.Join(dir, "jailer"), program, 0o755),
	)
}

func build(name, ldflags string, env ...string) ([]byte, error) {
	dir, err := os.MkdirTemp("", "standin")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, name)
	cmd := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s -w "+ldflags, "-o", path, self+"/"+name)
	cmd.Env = append(append(os.Environ(), "CGO_ENABLED=0"), env...)
	if out, err := cmd.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("build %s: %w\n%s", name, err, out)
	}
	return os.ReadFile(path)
}

// tscKHz is the rate of an emulated guest's cycle counter, which the guest fails to measure on a busy host.
func tscKHz() string {
	info, _ := os.ReadFile("/proc/cpuinfo")
	if m := regexp.MustCompile(`cpu MHz\s*: (\d+)\.(\d{3})`).FindSubmatch(info); m != nil {
		return string(m[1]) + string(m[2])
	}
	return "1000000" // QEMU counts nanoseconds where the host has no such counter.
}

// guestArchive packs the bridge and its modules, named so that they sort in loading order, as a newc cpio archive.
func guestArchive(bridge []byte, modules string) ([]byte, error) {
	found := map[string]string{}
	err := filepath.WalkDir(modules+"/", func(path string, _ fs.DirEntry, err error) error {
		found[filepath.Base(path)] = path
		return err
	})
	if err != nil {
		return nil, err
	}
	var out bytes.Buffer
	add := func(name string, mode int, data []byte) {
		out.WriteString("070701")
		for _, field := range []int{0, mode, 0, 0, 1, 0, len(data), 0, 0, 0, 0, len(name) + 1, 0} {
			fmt.Fprintf(&out, "%08x", field)
		}
		for _, part := range [][]byte{[]byte(name + "\x00"), data} {
			out.Write(part)
			out.Write(make([]byte, -out.Len()&3))
		}
	}
	add(".standin", 0o040700, nil)
	add(".standin/dev", 0o040700, nil)
	add(".standin/bridge", 0o100700, bridge)
	for i, name := range bridgeModules {
		path, ok := found[name+".ko"]
		if !ok {
			return nil, fmt.Errorf("no %s.ko beneath %s", name, modules)
		}
		data, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		add(fmt.Sprintf(".standin/%d-%s.ko", i, name), 0o100600, data)
	}
	add("TRAILER!!!", 0, nil)
	return out.Bytes(), nil
}
