//go:build linux

// Command bench times hotcell beside its peers, in one run on one machine.
//
//	sudo go run ./bench [-runs N] [-scale F] [-hotcell PATH] [-before PATH] [-chart FILE] [PART...]
//
// Only the ratios mean anything. docs/performance.md has the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/test/harness"
	"github.com/hotcell-sandbox/hotcell/test/netlab"
)

// A suite holds what the benchmarks share.
type suite struct {
	hotcell, before, chart, dir string
	scale                       float64
	runs                        int
	inLab                       bool
	// bundles has the folder of each that a peer has been given, by its runtime and command.
	bundles map[string]string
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
	b := &suite{bundles: map[string]string{}}
	if b.inLab, err = netlab.Enter(); err != nil {
		return err
	}
	flag.IntVar(&b.runs, "runs", 300, "how often to start each command, or to connect")
	flag.StringVar(&b.hotcell, "hotcell", "", "the binary to time (default: build one)")
	flag.StringVar(&b.before, "before", "", "another hotcell binary, whose start to time in the same turns")
	flag.Float64Var(&b.scale, "scale", 1, "take this fraction of every part's rounds; crowds keep their size")
	flag.StringVar(&b.chart, "chart", "docs/tiers.svg", "where tiers writes its chart")
	flag.Parse()
	if !(b.scale > 0 && b.scale <= 1) || b.runs < 1 {
		return errors.New("-runs must be at least 1, and -scale above 0 and at most 1")
	}
	b.runs = b.scaled(b.runs)
	parts, err := b.choose(flag.Args())
	if err != nil {
		return err
	}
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

	// A part that fails does not cost the rest their turn.
	var failures []error
	root := b.dir
	for _, p := range parts {
		began := time.Now()
		b.dir = filepath.Join(root, p.name)
		if err := os.Mkdir(b.dir, 0o700); err != nil {
			return err
		}
		if err := p.run(); errors.Is(err, context.Canceled) {
			return err
		} else if err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", p.name, err))
			fmt.Printf("**%s failed:** %v\n\n", p.name, err)
		}
		if !b.inLab {
			fmt.Fprintf(os.Stderr, "bench: %s took %.0f s\n", p.name, time.Since(began).Seconds())
		}
	}
	return errors.Join(failures...)
}

// A part is one section of docs/performance.md.
type part struct {
	name string
	run  func() error
}

// choose returns the named parts. By default that is all but start, whose figures tiers has too.
func (b *suite) choose(names []string) (chosen []part, _ error) {
	all := []part{
		{"start", b.start}, {"tiers", b.tiers}, {"image", b.image}, {"workspace", b.workspace}, {"pipe", b.pipe}, {"gateway", b.gateway},
		{"serve", b.serve}, {"interpreter", b.interpreter}, {"tenants", b.tenants}, {"audit", b.audit}, {"gvisor", b.gvisor},
		{"microvm", b.microVM}, {"wasm", b.wasm}, {"snapshot", b.snapshot}, {"broker", b.broker},
	}
	if len(names) == 0 && b.before == "" {
		return all[1:], nil
	}
	var known []string
	for _, p := range all {
		if known = append(known, p.name); len(names) == 0 || slices.Contains(names, p.name) {
			chosen = append(chosen, p)
		}
	}
	for _, name := range names {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("no part %q: choose from %v, after any flags", name, known)
		}
	}
	return chosen, nil
}

// scaled returns so many rounds, less what -scale takes off.
func (b *suite) scaled(rounds int) int { return max(int(float64(rounds)*b.scale), 1) }

// atMost returns the rounds of a slow benchmark.
func (b *suite) atMost(rounds int) int { return min(b.runs, b.scaled(rounds)) }

const isolatedVariable = "HOTCELL_BENCH_ISOLATED"

// isolate runs this program again in a mount namespace of its own.
func isolate() error {
	again := exec.Command("/proc/self/exe", os.Args[1:]...)
	again.Env = append(os.Environ(), isolatedVariable+"=1")
	again.Stdout, again.Stderr = os.Stdout, os.Stderr
	again.SysProcAttr = &syscall.SysProcAttr{Unshareflags: unix.CLONE_NEWNS}
	return again.Run()
}
