//go:build linux

package rig

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// keptVariable names the folder of a rig that [Keep] is running.
const keptVariable = "HOTCELL_TEST_RIG"

// Keep runs a rig in dir, which it makes and removes, for as long as wait takes. It
// begins the program anew in the rig's network, and calls wait only there.
func Keep(dir string, wait func()) error {
	if what := lacks(); what != "" {
		return errors.New("missing: " + what)
	}
	return inLab(dir, func(c *Cluster) error {
		err := os.Symlink("/proc/"+strconv.Itoa(os.Getpid())+"/ns/net", c.path("network"))
		if err == nil {
			wait()
		}
		return err
	})
}

func inNetworkOf(kept string) bool {
	own, err1 := os.Stat("/proc/self/ns/net")
	rigs, err2 := os.Stat(filepath.Join(kept, "network"))
	return err1 == nil && err2 == nil && os.SameFile(own, rigs)
}

// joinKept runs this program again in a kept rig's network, where no proxy could be reached.
func joinKept(kept string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	again := exec.Command("nsenter", append([]string{"--net=" + filepath.Join(kept, "network"), self}, os.Args[1:]...)...)
	again.Stdout, again.Stderr = os.Stdout, os.Stderr
	again.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.Contains(strings.ToUpper(variable), "_PROXY=") })
	if err := again.Run(); err != nil {
		return fmt.Errorf("in the rig of %s: %w", kept, err)
	}
	return nil
}
