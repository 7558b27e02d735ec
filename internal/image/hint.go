package image

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// Hint returns a sentence that suggests --tool if the caller's PATH finds
// another program for a command than the sandbox's does, and otherwise "". It is
// meant for after a failed run, and runs nothing.
func (l *Layout) Hint(command string) string {
	if l.Layers != nil || l.Reference != "" || strings.Contains(command, "/") {
		return ""
	}
	callers, err := exec.LookPath(command)
	if err != nil {
		return ""
	}
	index, sandboxes := l.lookPath(command)
	if index < 0 {
		return fmt.Sprintf("the sandbox has no %s; add --tool %[1]s to use yours, %s", command, callers)
	}
	chosen := index < l.toolDirs || slices.ContainsFunc(l.tools, named(command))
	// A venv's python is a link to its base, and yet sees other packages.
	if chosen || sameFile(callers, sandboxes) && venvOf(callers) == "" {
		return ""
	}
	return fmt.Sprintf("the sandbox's %s is %s; add --tool %[1]s to use yours, %[3]s",
		command, filepath.Join(l.Path[index], command), callers)
}
