//go:build linux

package harness

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// Mark is in the path of the caller's files, and so in any mount of one.
func (c *Caller) Mark() string { return filepath.Base(filepath.Dir(c.Dir)) }

// Leftovers lists the host's cgroups, mounts, loop devices and temporary files that are of the
// caller's files, or have one of some names, such as its runs' ids. Other tests have sandboxes meanwhile.
func (c *Caller) Leftovers(names []string) (left []string) {
	c.t.Helper()
	named := func(text string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return strings.Contains(text, name) })
	}
	Must(c.t, filepath.WalkDir("/sys/fs/cgroup", func(path string, entry fs.DirEntry, err error) error {
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.ENODEV) {
			return nil // others' groups come and go
		}
		if err == nil && entry.IsDir() && named(entry.Name()) {
			left = append(left, path)
		}
		return err
	}))
	loops, _ := filepath.Glob("/sys/block/loop*/loop/backing_file")
	for _, list := range append(loops, "/proc/self/mountinfo") {
		content, _ := os.ReadFile(list) // so do their devices
		for line := range strings.Lines(string(content)) {
			if strings.Contains(line, c.Mark()) || named(line) {
				left = append(left, list+": "+line)
			}
		}
	}
	for _, dir := range []string{os.TempDir(), "/dev/shm", "/run"} {
		entries, _ := filepath.Glob(filepath.Join(dir, "*"))
		left = append(left, slices.DeleteFunc(entries, func(path string) bool { return !named(path) })...)
	}
	return left
}
