//go:build linux

// Command bench times hotcell beside its peers, in one run on one machine.
//
//	sudo go run ./bench [-runs N] [-hotcell PATH] [-before PATH] [start] [image] [workspace] [pipe] [gateway] [serve] [interpreter] [tenants] [audit] [gvisor] [microvm] [wasm] [snapshot] [broker]
//
// Only the ratios mean anything. docs/performance.md has the method.
package main

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/test/harness"
	"github.com/hotcell-sandbox/hotcell/test/netlab"
)

// A bench holds what the benchmarks share.
type bench struct {
	hotcell, before, dir string
	runs                 int
	inLab                bool
}

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run() (err error) {
	if len(os.Args) == 3 && os.Args[1] == clientCommand {
		return runClient(os.Args[2])
	}
	var b bench
	if b.inLab, err = netlab.Enter(); err != nil {
		return err
	}
	flag.IntVar(&b.runs, "runs", 300, "how often to start each command, or to connect")
	flag.StringVar(&b.hotcell, "hotcell", "", "the binary to time (default: build one)")
	flag.StringVar(&b.before, "before", "", "another hotcell binary, whose start to time in the same turns")
	flag.Parse()
	if os.Geteuid() != 0 {
		return fmt.Errorf("run as root: runc needs that for its limits")
	}
	if os.Getenv(isolatedVariable) == "" {
		return isolate()
	}
	if b.dir, err = os.MkdirTemp("", "hotcell-bench-"); err != nil {
		return err
	}
	defer os.RemoveAll(b.dir)
	if b.hotcell == "" {
		b.hotcell = filepath.Join(b.dir, "hotcell")
		if err := harness.Build(b.hotcell, "CGO_ENABLED=0"); err != nil {
			return err
		}
	}
	if err := os.Setenv("HOTCELL_HOME", filepath.Join(b.dir, "state")); err != nil {
		return err
	}
	// crun refuses a host that has both cgroup versions mounted.
	_ = unix.Unmount("/sys/fs/cgroup/unified", unix.MNT_DETACH)

	for _, part := range []struct {
		name string
		run  func() error
	}{{"start", b.start}, {"image", b.image}, {"workspace", b.workspace}, {"pipe", b.pipe}, {"gateway", b.gateway}, {"serve", b.serve}, {"interpreter", b.interpreter}, {"tenants", b.tenants}, {"audit", b.audit}, {"gvisor", b.gvisor}, {"microvm", b.microVM}, {"wasm", b.wasm}, {"snapshot", b.snapshot}, {"broker", b.broker}} {
		if flag.NArg() == 0 || slices.Contains(flag.Args(), part.name) {
			if err := part.run(); err != nil {
				return fmt.Errorf("%s: %w", part.name, err)
			}
		}
	}
	return nil
}

const isolatedVariable = "HOTCELL_BENCH_ISOLATED"

// isolate runs this program again in a mount namespace of its own.
func isolate() error {
	again := exec.Command("/proc/self/exe", os.Args[1:]...)
	again.Env = append(os.Environ(), isolatedVariable+"=1")
	again.Stdout, again.Stderr = os.Stdout, os.Stderr
	again.SysProcAttr = &syscall.SysProcAttr{Unshareflags: unix.CLONE_NEWNS}
	return again.Run()
}
