//go:build linux

package process

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/hotcell-sandbox/hotcell/internal/image"
	"github.com/hotcell-sandbox/hotcell/internal/linux/landlock"
)

// A rule lets a sandbox use a host path. Landlock denies all others.
type rule struct {
	path   string
	access landlock.Access
}

const (
	readOnly  = landlock.Read | landlock.Execute
	device    = landlock.Read | landlock.WriteFile
	readWrite = readOnly | landlock.Write
)

// systemRules stand in for what a container is given as files of its own. There
// is no /proc/PID among them: it shows the command lines of the host's processes.
var systemRules = []rule{
	{"/dev/null", device}, {"/dev/zero", device}, {"/dev/full", device}, {"/dev/random", device}, {"/dev/urandom", device},
	{"/dev/tty", device},
	{"/etc/passwd", landlock.Read}, {"/etc/group", landlock.Read}, {"/etc/nsswitch.conf", landlock.Read}, {"/etc/localtime", landlock.Read},
	{"/proc/cpuinfo", landlock.Read}, {"/proc/meminfo", landlock.Read}, {"/proc/stat", landlock.Read}, {"/proc/loadavg", landlock.Read},
	{"/proc/uptime", landlock.Read},
}

func (w *wall) workloadRules() []rule {
	rules := append([]rule(nil), systemRules...)
	for _, e := range w.plan.Image.Entries {
		if e.Kind == image.BindDir || e.Kind == image.BindFile {
			rules = append(rules, rule{e.From, readOnly})
		} else if e.Origin != "" {
			rules = append(rules, rule{e.Origin, landlock.Read})
		}
	}
	in := func(name string) string { return filepath.Join(w.folder.base, name) }
	return append(rules, rule{in(gitConfig), landlock.Read},
		rule{in(workspaceDir), readWrite}, rule{in(homeDir), readWrite}, rule{in(tempDir), readWrite})
}

// allow fills the rulesets: the inner for the workload, and the outer for it and
// the agent.
func (w *wall) allow(outer, inner *landlock.Ruleset) error {
	for _, r := range w.workloadRules() {
		if err := landlock.Allow(r.path, r.access, outer, inner); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	for _, r := range []rule{{ownBinary, readOnly}, {"/proc", landlock.Read}, {"/dev/ptmx", device}, {"/dev/pts", device}, {w.Agent.Cgroup, landlock.Read}} {
		if err := landlock.Allow(r.path, r.access, outer); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	if w.plan.Session { // for the helper that does its file operations
		if err := landlock.Allow(ownBinary, readOnly, inner); err != nil {
			return err
		}
	}
	return w.checkTools()
}

// checkTools refuses a tool that the sandbox could not reach.
func (w *wall) checkTools() error {
	for _, e := range w.plan.Image.Entries {
		if !e.Private {
			continue
		}
		if closed := w.closedTo(e.From); closed != "" {
			return fmt.Errorf("a tool lies in %s, which others may not enter, and the process tier does not run as root: move the tool, or run hotcell as its owner if that is not root", closed)
		}
	}
	return nil
}

// closedTo returns the part of a path that keeps out a sandbox with an id of its
// own, or "".
func (w *wall) closedTo(path string) string {
	for ; w.lease != nil && path != "/"; path = filepath.Dir(path) {
		if info, err := os.Stat(path); err == nil && info.Mode()&0o001 == 0 && (info.IsDir() || info.Mode()&0o004 == 0) {
			return path
		}
	}
	return ""
}
