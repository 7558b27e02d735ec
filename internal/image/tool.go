package image

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// PinDir holds links to the system's tools that Path would otherwise miss.
// Moving /usr/bin to the front instead would hide the other tools.
const PinDir = "/etc/hotcell/bin"

// AddTool brings in the caller's own installation of a command, read-only and at
// its own path, and puts it on Path behind the tools added before. name is
// looked up on the caller's PATH, or is a path.
//
// The tool may have come from untrusted code, so it is never run, and what it
// points to is lent only if that is itself a program or an installation. The
// one thing that may be run is the caller's version manager, to resolve a shim.
//
// After an error the layout is as it was.
func (l *Layout) AddTool(name string) error {
	path, err := findTool(name)
	if err != nil {
		return fmt.Errorf("tool %q: %w", name, err)
	}
	draft := *l
	draft.Entries, draft.Path = slices.Clone(l.Entries), slices.Clone(l.Path)
	lender := lender{layout: &draft, caller: currentCaller()}
	if path, err = lender.lendCommand(path, byCaller); err != nil {
		return fmt.Errorf("tool %q: %w", name, err)
	}
	if !slices.ContainsFunc(draft.tools, named(filepath.Base(path))) {
		draft.tools = append(slices.Clip(draft.tools), path)
	}
	draft.pinHiddenTools()
	*l = draft
	return nil
}

// findTool returns the absolute path of the program that the caller means by name.
func findTool(name string) (string, error) {
	path, err := exec.LookPath(name)
	switch {
	case err == nil:
		return filepath.Abs(path)
	case errors.Is(err, exec.ErrDot):
		return "", fmt.Errorf("only a relative folder on your PATH has it; give its path, ./%s", path)
	case !strings.Contains(name, "/"):
		return "", errors.New("not found on your PATH; install it, or give its path")
	case errors.Is(err, fs.ErrNotExist):
		return "", errors.New("no such file, or a link to none; give the path of a program")
	default:
		return "", errors.New("not a file that you can run; give the path of a program")
	}
}

// named returns a test for paths whose last element is name.
func named(name string) func(string) bool {
	return func(path string) bool { return filepath.Base(path) == name }
}

// putOnPath places dir behind the folders of earlier tools. The image's own
// folders stay where they are.
func (l *Layout) putOnPath(dir string) {
	if i := slices.Index(l.Path, dir); i >= 0 {
		if i < l.toolDirs || l.isSystem(dir) {
			return
		}
		l.Path = slices.Delete(l.Path, i, i+1)
	}
	l.Path = slices.Insert(l.Path, l.toolDirs, dir)
	l.toolDirs++
}

// isSystem reports whether the image itself holds path, with no tool's help.
func (l *Layout) isSystem(path string) bool {
	return slices.ContainsFunc(l.Entries, func(e Entry) bool {
		return e.Kind == BindDir && !e.Private && Within(path, e.Path)
	})
}

// pinHiddenTools makes Path find each of the system's tools that was asked for.
func (l *Layout) pinHiddenTools() {
	for _, tool := range l.tools {
		name, pin := filepath.Base(tool), filepath.Join(PinDir, filepath.Base(tool))
		if _, err := l.readlink(pin); err == nil || !l.isSystem(tool) {
			continue
		}
		if i, found := l.lookPath(name); sameFile(found, tool) && venvOf(filepath.Join(l.Path[i], name)) == "" {
			continue
		}
		l.add(Link, pin, tool)
		if l.Path[0] != PinDir {
			l.Path = slices.Insert(l.Path, 0, PinDir)
			l.toolDirs++
		}
	}
}

// bind shows a real host path at its own place, unless it is there already. It
// replaces the entries that it covers.
func (l *Layout) bind(path string) {
	info, err := os.Lstat(path)
	if err != nil || l.binds(path) || !info.IsDir() && !info.Mode().IsRegular() {
		return
	}
	kind := BindFile
	if info.IsDir() {
		kind = BindDir
	}
	l.Entries = slices.DeleteFunc(l.Entries, func(e Entry) bool { return Within(e.Path, path) })
	l.Entries = append(l.Entries, Entry{Kind: kind, Path: path, From: path, Private: true})
}

// link repeats a host link in the layout, unless something is in its place.
func (l *Layout) link(h hop) {
	// Where the host's /home is a link, the sandbox's cannot be, so the link is
	// made as far down the path as it takes.
	for holdsSandboxDir(h.path) && h.rest != "" {
		var name string
		name, h.rest, _ = strings.Cut(h.rest, "/")
		h.path, h.target = filepath.Join(h.path, name), filepath.Join(realPath(h.path), name)
	}
	taken := slices.ContainsFunc(l.Entries, func(e Entry) bool { return Within(e.Path, h.path) })
	if !taken && !l.binds(h.path) && !holdsSandboxDir(h.path) && !withinAny(h.path, sealedDirs[:]) {
		l.add(Link, h.path, h.target)
	}
}
