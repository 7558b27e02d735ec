//go:build linux

package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

const workspaceFiles = 100_000

// workspace times a start in a large workspace, and a patch of one file there.
func (b *suite) workspace() error {
	empty, large := filepath.Join(b.dir, "empty"), filepath.Join(b.dir, "large")
	err := os.Mkdir(empty, 0o755)
	for i := 0; i < workspaceFiles && err == nil; i++ {
		name := filepath.Join(large, fmt.Sprintf("%d/%d/%d.txt", i/1000, i/50%20, i%50))
		err = errors.Join(os.MkdirAll(filepath.Dir(name), 0o755), os.WriteFile(name, fmt.Appendln(nil, "file", i), 0o644))
	}
	git := func(script string) error {
		if output, err := exec.Command("sh", "-ec", "cd "+large+"; "+script).CombinedOutput(); err != nil {
			return fmt.Errorf("%w: %s", err, output)
		}
		return nil
	}
	// The pause lets git trust its index, which it does not for files as new as that.
	if err = errors.Join(err, git("git init -q; sleep 2; git add -A; git -c gc.auto=0 -c user.name=bench -c user.email=bench@hotcell.invalid commit -qm base; sync")); err != nil {
		return err
	}
	err = compare("Start and exit of `true`", "empty", b.runs, []command{
		{name: "An empty workspace", argv: []string{b.hotcell, "run", "-w", empty, "--", "true"}},
		{name: fmt.Sprintf("%d files", workspaceFiles), argv: []string{b.hotcell, "run", "-w", large, "--", "true"}},
	})
	if err != nil {
		return err
	}
	// Each edit differs, so that neither side finds its result stored already.
	const edit = "date +%N >>7/7/7.txt"
	return compare("Edit one file, and write the patch", "git", b.runs/10, []command{
		{
			name: "`git add -A && git diff --cached`", argv: []string{"sh", "-ec", "cd " + large + "; " + edit + "; git add -A; git diff --cached >../git.patch"},
			undo: func() error { return git("git checkout -q HEAD -- 7/7/7.txt") },
		},
		{name: "A whole `hotcell run --patch`", argv: []string{b.hotcell, "run", "-w", large, "--patch", b.dir + "/hotcell.patch", "--", "sh", "-c", edit}},
	})
}
