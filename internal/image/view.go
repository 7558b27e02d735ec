package image

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// This file answers what a sandbox built from a layout would see.

// hostPath returns the host's path for one that lies in a bind.
func (l *Layout) hostPath(path string) (string, bool) {
	for _, e := range slices.Backward(l.Entries) {
		if (e.Kind == BindDir || e.Kind == BindFile) && Within(path, e.Path) {
			return e.From + path[len(e.Path):], true
		}
	}
	return "", false
}

func (l *Layout) binds(path string) bool {
	_, ok := l.hostPath(path)
	return ok
}

func (l *Layout) readlink(path string) (string, error) {
	if onHost, ok := l.hostPath(path); ok {
		return os.Readlink(onHost)
	}
	for _, e := range l.Entries {
		if e.Kind == Link && e.Path == path {
			return e.From, nil
		}
	}
	return "", fs.ErrNotExist
}

// program returns the host file that the sandbox would run for path, or "".
func (l *Layout) program(path string) string {
	r, err := trace(path, l.readlink)
	if onHost, ok := l.hostPath(r.end); err == nil && ok && isExecutable(onHost) {
		return onHost
	}
	return ""
}

// lookPath returns the index of the folder in Path where the sandbox would find
// a command, and the host file that it is. The index is -1 if there is none.
func (l *Layout) lookPath(command string) (int, string) {
	for i, dir := range l.Path {
		if onHost := l.program(filepath.Join(dir, command)); onHost != "" {
			return i, onHost
		}
	}
	return -1, ""
}

func isExecutable(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0
}
