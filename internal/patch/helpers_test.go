package patch

import (
	"bytes"
	"context"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/google/go-cmp/cmp"

	"github.com/hotcell-sandbox/hotcell/test/gittest"
)

// A tree maps paths to contents. These prefixes and values mark what is no plain file.
type tree map[string]string

const (
	link       = "\x01link "
	executable = "\x01exec "
	fifo       = "\x01fifo"
	folder     = "\x01folder"
)

func check(t gittest.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

func same(t gittest.T, want, got any) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("-want +got:\n%.3000s", diff)
	}
}

// with returns a copy with other laid over it, and without the paths that are gone.
func (tr tree) with(other tree, gone ...string) tree {
	out := tree{}
	maps.Copy(out, tr)
	for _, name := range gone {
		maps.DeleteFunc(out, func(p, _ string) bool { return p == name || strings.HasPrefix(p, name+"/") })
	}
	maps.Copy(out, other)
	return out
}

func (tr tree) create(t gittest.T, dir string) string {
	t.Helper()
	check(t, os.MkdirAll(dir, 0o755))
	for name, value := range tr {
		file := filepath.Join(dir, name)
		check(t, os.MkdirAll(filepath.Dir(file), 0o755))
		switch {
		case value == folder:
			check(t, os.MkdirAll(file, 0o755))
		case value == fifo:
			check(t, syscall.Mkfifo(file, 0o644))
		case strings.HasPrefix(value, link):
			check(t, os.Symlink(value[len(link):], file))
		case strings.HasPrefix(value, executable):
			check(t, os.WriteFile(file, []byte(value[len(executable):]), 0o755))
		default:
			check(t, os.WriteFile(file, []byte(value), 0o644))
		}
	}
	return dir
}

// readTree returns all in dir but folders and the top .git.
func readTree(t gittest.T, dir string) tree {
	tr := tree{}
	check(t, filepath.Walk(dir, func(file string, info fs.FileInfo, err error) error {
		name := strings.TrimPrefix(file, dir+"/")
		switch {
		case err != nil:
		case name == ".git" && info.IsDir():
			return fs.SkipDir
		case name == ".git" || info.IsDir():
		case info.Mode()&fs.ModeSymlink != 0:
			tr[name], err = os.Readlink(file)
			tr[name] = link + tr[name]
		case !info.Mode().IsRegular():
			tr[name] = fifo
		default:
			var data []byte
			data, err = os.ReadFile(file)
			if tr[name] = string(data); info.Mode()&0o100 != 0 {
				tr[name] = executable + tr[name]
			}
		}
		return err
	}))
	return tr
}

func (tr tree) withFolders() tree {
	out := tr.with(nil)
	for name := range tr {
		for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
			out[dir] = folder
		}
	}
	return out
}

func change(name, value string) Change {
	switch {
	case value == folder:
		return Change{Path: name, Kind: Folder}
	case value == fifo:
		return Change{Path: name, Kind: Gone}
	case strings.HasPrefix(value, link):
		return Change{Path: name, Kind: Link, Target: value[len(link):]}
	}
	content, isExecutable := strings.CutPrefix(value, executable)
	return Change{Path: name, Size: int64(len(content)), Executable: isExecutable}
}

// listWhole lists the final tree as a walk of a private copy does.
func listWhole(base, final tree) []Change {
	changes := []Change{{Path: ".", Kind: Folder, Whole: true}}
	all := final.withFolders()
	for _, name := range slices.Sorted(maps.Keys(all)) {
		c := change(name, all[name])
		old, had := base[name]
		c.Same = had && old == all[name] && c.Kind <= Link
		changes = append(changes, c)
	}
	return changes
}

// listUpper lists it as an overlay's upper layer does. The touched paths were
// copied up unchanged or, for a folder, made anew.
func listUpper(base, final tree, touched ...string) []Change {
	before, after := base.withFolders(), final.withFolders()
	upper := tree{}
	for name, value := range after {
		old, had := before[name]
		if !had || old != value || slices.ContainsFunc(touched, func(p string) bool { return name == p || strings.HasPrefix(name, p+"/") }) {
			upper[name] = value
		}
	}
	for name := range before {
		if _, kept := after[name]; !kept && (depth(name) == 1 || after[path.Dir(name)] == folder) && !slices.Contains(touched, path.Dir(name)) {
			upper[name] = fifo
		}
	}
	upper = upper.withFolders()
	var changes []Change
	for _, name := range slices.Sorted(maps.Keys(upper)) {
		c := change(name, upper[name])
		c.Whole = c.Kind == Folder && slices.Contains(touched, name)
		changes = append(changes, c)
	}
	return changes
}

type sourceFunc func(paths []string, each func(string, io.Reader) error) error

func (f sourceFunc) Read(paths []string, each func(string, io.Reader) error) error {
	return f(paths, each)
}

// source serves the tree, and notes each request in calls, if that is not nil.
func (tr tree) source(calls *[][]string) Source {
	return sourceFunc(func(paths []string, each func(string, io.Reader) error) error {
		if calls != nil {
			*calls = append(*calls, paths)
		}
		for _, name := range paths {
			if err := each(name, strings.NewReader(strings.TrimPrefix(tr[name], executable))); err != nil {
				return err
			}
		}
		return nil
	})
}

func write(t gittest.T, changes []Change, source Source, options Options) (string, Summary) {
	t.Helper()
	if options.MaxBytes == 0 {
		options.MaxBytes = 1 << 30
	}
	var out bytes.Buffer
	summary, err := Write(context.Background(), &out, changes, source, options)
	check(t, err)
	same(t, int64(out.Len()), summary.Bytes)
	return out.String(), summary
}

// writeBothWays requires the two sorts of list to give one patch.
func writeBothWays(t gittest.T, base, final tree, options Options, touched ...string) (string, Summary) {
	t.Helper()
	fromWhole, _ := write(t, listWhole(base, final), final.source(nil), options)
	patch, summary := write(t, listUpper(base, final, touched...), final.source(nil), options)
	same(t, fromWhole, patch)
	return patch, summary
}

func apply(t gittest.T, dir, patch string, flags ...string) {
	t.Helper()
	if patch == "" {
		return
	}
	if _, err := gittest.Try(dir, patch, append([]string{"apply"}, flags...)...); err != nil {
		t.Fatalf("%v\n%.3000s", err, patch)
	}
}

// skips maps each skipped path to whether it was lost.
func skips(summary Summary) map[string]bool {
	var lost map[string]bool
	for _, skip := range summary.Skipped {
		if lost == nil {
			lost = map[string]bool{}
		}
		lost[skip.Path] = skip.Lost
	}
	return lost
}
