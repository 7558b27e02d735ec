package image

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const elf = "\x7fELF"

// A tree is a folder of fake files. In what it is given, @ stands for its root.
type tree struct {
	t    *testing.T
	root string
}

func newTree(t *testing.T) tree {
	return tree{t, realPath(t.TempDir())}
}

func (tr tree) expand(s string) string {
	return strings.ReplaceAll(s, "@/", tr.root+"/")
}

func (tr tree) must(err error) {
	tr.t.Helper()
	if err != nil {
		tr.t.Fatal(err)
	}
}

// files maps a path to its content, or to "-> TARGET" for a link.
type files map[string]string

// write makes the files, all executable, so that no test passes for lack of that bit.
func (tr tree) write(sets ...files) {
	tr.t.Helper()
	for _, set := range sets {
		for name, content := range set {
			path := filepath.Join(tr.root, name)
			tr.must(os.MkdirAll(filepath.Dir(path), 0o755))
			if target, ok := strings.CutPrefix(content, "-> "); ok {
				tr.must(os.Symlink(tr.expand(target), path))
			} else {
				tr.must(os.WriteFile(path, []byte(tr.expand(content)), 0o755))
				tr.chmod(name, 0o755)
			}
			for dir := filepath.Dir(name); dir != "."; dir = filepath.Dir(dir) {
				tr.chmod(dir, 0o755) // whatever the umask
			}
		}
	}
}

func (tr tree) chmod(name string, mode os.FileMode) {
	tr.t.Helper()
	tr.must(os.Chmod(filepath.Join(tr.root, name), mode))
}

// read returns what a sandbox would find at path, and whether there is a file.
func read(l *Layout, path string) (string, bool) {
	r, err := trace(path, l.readlink)
	if err != nil {
		return "", false
	}
	if onHost, ok := l.hostPath(r.end); ok {
		content, err := os.ReadFile(onHost)
		return string(content), err == nil
	}
	for _, e := range l.Entries {
		if e.Kind == File && e.Path == r.end {
			return e.From, true
		}
	}
	return "", false
}

// checkShape fails if an entry repeats another, or lies beneath a bind, file or link.
func checkShape(t *testing.T, l *Layout) {
	t.Helper()
	for i, e := range l.Entries {
		if !filepath.IsAbs(e.Path) || filepath.Clean(e.Path) != e.Path {
			t.Errorf("path %q is not absolute and clean", e.Path)
		}
		for j, outer := range l.Entries {
			if i != j && Within(e.Path, outer.Path) {
				t.Errorf("entry %s lies in entry %s", e.Path, outer.Path)
			}
		}
	}
}
