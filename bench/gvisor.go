//go:build linux

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"
)

// gvisor times that tier beside runsc alone, on a Go program that does nothing.
func (b *suite) gvisor() error {
	bundle, err := b.runscBundle()
	if err != nil {
		return err
	}
	program := filepath.Join(bundle, "rootfs", "nothing")
	pooled, err := b.startHotcell("gvisor", "--tier", "gvisor")
	if err != nil {
		return err
	}
	defer pooled.Stop()
	fromPool := pooled.command("`hotcell serve`, create to the exit of `true`, from the pool")
	kill := fromPool.undo
	fromPool.undo = func() error {
		defer time.Sleep(400 * time.Millisecond) // no other row must pay for the refill
		return kill()
	}
	// The pool learns its shape from the first.
	first, err := pooled.RunTrue(context.Background())
	if err != nil {
		return err
	} else if err := first.Kill(context.Background()); err != nil {
		return err
	}
	time.Sleep(3 * time.Second)
	return compare("On gVisor", "runsc", b.atMost(60), []command{
		{name: "`runsc run`, no cgroup, no network", argv: runtimeLine("runsc", bundle, "run", "--bundle", bundle, containerID())},
		{name: "`hotcell run --tier gvisor`, every default control", argv: []string{b.hotcell, "run", "--tier", "gvisor", "--tool", program, "--", program}},
		fromPool,
	})
}

// runscBundle makes the least that runsc can run: a read-only root with one static program.
func (b *suite) runscBundle() (string, error) {
	dir := filepath.Join(b.dir, "runsc")
	spec, _ := json.Marshal(specs.Spec{ //nolint:errchkjson // Strings always encode.
		Version: specs.Version, Root: &specs.Root{Path: "rootfs", Readonly: true}, Process: &specs.Process{Args: []string{"/nothing"}, Cwd: "/"},
	})
	err := errors.Join(os.MkdirAll(dir+"/rootfs", 0o755), os.WriteFile(dir+"/config.json", spec, 0o600),
		os.WriteFile(dir+"/nothing.go", []byte("package main\n\nfunc main() {}\n"), 0o600))
	build := exec.Command("go", "build", "-o", "rootfs/nothing", "nothing.go")
	build.Dir, build.Env = dir, append(os.Environ(), "CGO_ENABLED=0")
	if output, unbuilt := build.CombinedOutput(); unbuilt != nil {
		return "", fmt.Errorf("%w: %s", errors.Join(err, unbuilt), output)
	}
	return dir, err
}
