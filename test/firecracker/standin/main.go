//go:build linux

// Standin acts as Firecracker or as its jailer, according to the name that it is run under.
package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
)

const version = "1.16.1"

// The jailer's mount namespace belongs to one thread, which must be the one that execs.
func init() { runtime.LockOSThread() }

func main() {
	run, usageStatus := firecracker, 153
	if name := filepath.Base(os.Args[0]); strings.HasPrefix(name, "jailer") {
		run, usageStatus = jailer, 1
	}
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "Error:", err)
		if errors.Is(err, errUsage) {
			os.Exit(usageStatus)
		}
		os.Exit(1)
	}
}

// unsupported refuses what the real programs would accept.
func unsupported(what string) error {
	return fmt.Errorf("the stand-in does not implement %s", what)
}
