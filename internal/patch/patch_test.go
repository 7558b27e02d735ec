package patch

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hotcell-sandbox/hotcell/test/gittest"
)

func commit(t *testing.T, dir string, initFlags ...string) {
	t.Helper()
	gittest.Run(t, dir, append([]string{"init"}, initFlags...)...)
	gittest.Run(t, dir, "add", "-Af")
	gittest.Run(t, dir, "commit", "-m", "base")
}

func TestTextIsAsGitWritesIt(t *testing.T) {
	gittest.Need(t)
	base := tree{"edit me": "1\n2\n3\n4\n5\n6\n7\n8\n9", "gone": "x\ny\n", "mode": "x\n", "was empty": ""}
	final := tree{"edit me": "1\n2\n3\n4\n5\n6\n7\n8\n9\n", "mode": executable + "x\n", "né\t\"w\\ ": "a\r\nb\r\n", "empty": executable}
	dir := base.create(t, t.TempDir())
	commit(t, dir)
	patch, summary := writeBothWays(t, base, final, Options{Base: dir})
	apply(t, dir, patch, "--index")
	same(t, gittest.Run(t, dir, "diff", "--cached", "--full-index", "--no-renames"), patch)
	same(t, 6, summary.Files)
}

func TestWhatIsLeftOut(t *testing.T) {
	gittest.Need(t)
	tests := map[string]struct {
		// committed is tracked, and loose is in the base besides.
		committed, loose tree
		written          tree
		gone             []string
		// left is what the patch does not write or delete.
		left  []string
		skips map[string]bool
	}{
		"ignored": {
			committed: tree{".gitignore": "*.o\nbuild/\n", "kept.o": "1", "build/kept": "1", "build/gone": "1"},
			loose:     tree{"loose.o": "1", "gone.o": "1", "build/loose": "1", "notes": "1"},
			written:   tree{"kept.o": "2", "build/kept": "2", "loose.o": "2", "new.o": "2", "build/new": "2", "build/loose": "2"},
			gone:      []string{"gone.o", "build/gone", "notes"},
			left:      []string{"loose.o", "new.o", "build/new", "build/loose", "gone.o"},
		},
		"deleted cache that ignored itself": {
			loose: tree{"venv/.gitignore": "*", "venv/lib/x": "1"}, gone: []string{"venv"}, left: []string{"venv"},
		},
		"deleted ignore file": {
			committed: tree{".gitignore": "x"}, written: tree{"x": "1"}, gone: []string{".gitignore"},
		},
		"linked ignore file": {
			committed: tree{"rules": "x", ".gitignore": link + "rules"}, written: tree{"x": "1", "d/.gitignore": link + "x", "d/x": "1"},
		},
		"info/exclude": {
			loose: tree{".git/info/exclude": "x\ny"}, written: tree{".gitignore": "!y", "x": "1", "y": "1"}, left: []string{"x"},
		},
		"repositories": {
			written: tree{".git/hooks/pre-commit": "1", "d/.git/config": "1", "d/.git/HEAD": "1", "d/x": "1", "e/.GIT .": "1", `a\.git\x`: "1", "git~1/x": "1"},
			left:    []string{".git", "d/.git", "e", `a\.git\x`, "git~1"},
			skips:   map[string]bool{"d/.git": false, "e/.GIT .": false, `a\.git\x`: false, "git~1": false},
		},
		"deleted repository": {
			loose: tree{"d/.git/config": "1", "d/x": "1"}, gone: []string{"d"}, left: []string{"d/.git"},
		},
		"links that git refuses": {
			written: tree{".gitmodules": link + "x", "a/.GitModules/l": link + "x", "b/gitmod~1": link + "x", `c\gi7eb~10 .`: link + "x", "d/.gitmodules": "1", "d/gitmod~5": link + "x"},
			left:    []string{".gitmodules", "a", "b", `c\gi7eb~10 .`},
			skips:   map[string]bool{".gitmodules": false, "a/.GitModules/l": false, "b/gitmod~1": false, `c\gi7eb~10 .`: false},
		},
		"in the way": {
			committed: tree{".gitignore": "*.o", "a/x": "1"},
			loose:     tree{"a/x.o": "1", "b/empty": folder, "c": fifo, "d": fifo, "e": folder},
			written:   tree{"a": "2", "b": "2", "c": "2", "d/x": "2", "e": "2"},
			gone:      []string{"a", "b", "d"},
			left:      []string{"a/x.o", "b", "c", "d"},
			skips:     map[string]bool{"a": true, "b": true, "c": true, "d/x": true},
		},
		"space before a slash": {written: tree{"a /empty": "", "b /binary": "\x00"}},
		"ignored file becomes a folder": {
			committed: tree{".gitignore": "a\n!a/"}, loose: tree{"a": "1"}, written: tree{"a/x": "2"}, gone: []string{"a"},
		},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := test.committed.with(bareMinimum).create(t, t.TempDir())
			gittest.Run(t, dir, "add", "-Af")
			original := readTree(t, test.loose.create(t, dir))
			base := test.committed.with(test.loose)
			final := base.with(test.written, test.gone...)
			patch, summary := writeBothWays(t, base, final, Options{Base: dir})
			same(t, test.skips, skips(summary))

			want := final.with(nil, append(test.left, ".git")...)
			for name := range test.skips {
				delete(want, name)
			}
			others := original.with(nil, test.left...)
			for name, value := range original {
				if _, other := others[name]; !other {
					want[name] = value
				}
			}
			apply(t, dir, patch)
			same(t, want, readTree(t, dir))
		})
	}
}

func TestLayoutsOfRepository(t *testing.T) {
	gittest.Need(t)
	base := tree{".gitignore": "*.o", "d/kept.o": "\x001"}
	loose := tree{"d/loose.o": "1"}
	final := base.with(tree{"d/kept.o": "\x002", "d/loose.o": "2", "excluded": "2"})
	for name, prepare := range map[string]func(t *testing.T, top string) string{
		"sha256": func(t *testing.T, top string) string {
			commit(t, top, "--object-format=sha256")
			return top
		},
		"work tree": func(t *testing.T, top string) string {
			commit(t, top, "--object-format=sha256")
			dir := filepath.Join(t.TempDir(), "other")
			gittest.Run(t, top, "worktree", "add", dir)
			return dir
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			top := base.create(t, t.TempDir())
			dir := loose.create(t, prepare(t, top))
			tree{".git/info/exclude": "excluded"}.create(t, top)
			patch, _ := writeBothWays(t, base.with(loose), final, Options{Base: dir})
			apply(t, dir, patch)
			same(t, final.with(loose, "excluded"), readTree(t, dir))
		})
	}
}

func TestAHiddenRepositoryStillChoosesTheHash(t *testing.T) {
	gittest.Need(t)
	base, final := tree{"binary": "\x001"}, tree{"binary": "\x002"}
	dir := base.create(t, t.TempDir())
	commit(t, dir, "--object-format=sha256")
	patch, _ := writeBothWays(t, base, final, Options{Base: dir, Hidden: func(path string) bool { return path == ".git" }})
	apply(t, dir, patch)
	same(t, final, readTree(t, dir))
}

func TestBaseBeneathTheTop(t *testing.T) {
	gittest.Need(t)
	top := tree{".gitignore": "/a/b/x\n*.o\n/tmp", "a/.gitignore": "/b/y", "a/b/kept.o": "1", "tmp": folder}.create(t, t.TempDir())
	commit(t, top)
	final := tree{"kept.o": "2", "new.o": "2", "x": "2", "y": "2", "z": "2"}
	patch, _ := writeBothWays(t, tree{"kept.o": "1"}, final, Options{Base: top + "/a/b"})
	apply(t, top, patch, "--directory=a/b")
	same(t, tree{"kept.o": "2", "z": "2"}, readTree(t, top+"/a/b"))

	_, summary := writeBothWays(t, nil, final, Options{Base: top + "/tmp"})
	same(t, len(final), summary.Files)
}

func TestUnreadableIndexKeepsWork(t *testing.T) {
	base := tree{".gitignore": "*.o", "x.o": "1"}
	for _, git := range []tree{bareMinimum.with(tree{".git/index": "junk"}), {".git": "gitdir: nowhere"}} {
		_, summary := writeBothWays(t, base, base.with(tree{"x.o": "2", "y.o": "2"}), Options{Base: base.with(git).create(t, t.TempDir())})
		same(t, 1, summary.Files)
	}
}

func TestReadsOnlyWhatItNeeds(t *testing.T) {
	base := tree{"same": "1"}
	final := base.with(tree{".gitignore": "deps", "deps/.gitignore": "1", "deps/x": "1", "a/.gitignore": "x", "a/x": "1", "a/y": "1", "b/.gitignore": "x", "empty": "", "z": "1"})
	var calls [][]string
	write(t, listWhole(base, final), final.source(&calls), Options{Base: base.create(t, t.TempDir())})
	same(t, [][]string{{".gitignore"}, {"a/.gitignore", "b/.gitignore"}, {"a/y", "z"}}, calls)
}

// Hidden is asked about every path before it is looked at, so it sees any walk.
func TestWorkFollowsTheChange(t *testing.T) {
	base := bareMinimum.with(tree{".gitignore": "*.o", "a/x": "1", "a/other": "1", "other/x": "1"})
	final := base.with(tree{"a/x": "2", "a/new.o": "2"})
	write(t, listUpper(base, final), final.source(nil), Options{Base: base.create(t, t.TempDir()), Hidden: func(path string) bool {
		if strings.Contains(path, "other") || path == ".git/index" {
			t.Errorf("looked at %s", path)
		}
		return false
	}})
}

func TestLargeFiles(t *testing.T) {
	gittest.Need(t)
	t.Parallel()
	large := strings.Repeat("sixteen letters\n", maxInMemory/16+1)
	base := tree{"edited": large, "gone": large, "touched": large}
	final := tree{"edited": large + "x", "touched": large, "lines": strings.Repeat("\n", maxLines+1)}
	dir, temp := base.create(t, t.TempDir()), t.TempDir()
	patch, summary := write(t, listUpper(base, final, "touched"), final.source(nil), Options{Base: dir, TempDir: temp})
	same(t, 3, summary.Files)
	same(t, 3, strings.Count(patch, "GIT binary patch"))
	same(t, tree{}, readTree(t, temp))
	apply(t, dir, patch)
	same(t, final, readTree(t, dir))
}

func TestUnreadableBase(t *testing.T) {
	if os.Geteuid() == 0 {
		t.Skip("root reads everything")
	}
	base := tree{"edited": "1", "gone": "1"}
	dir := base.create(t, t.TempDir())
	for name := range base {
		check(t, os.Chmod(filepath.Join(dir, name), 0))
	}
	_, summary := writeBothWays(t, base, tree{"edited": "2", "new": "2"}, Options{Base: dir})
	same(t, map[string]bool{"edited": true, "gone": true}, skips(summary))
	same(t, 1, summary.Files)
}

// Git apply converts a file as git add would, and the result as git checkout would.
func TestAttributes(t *testing.T) {
	gittest.Need(t)
	const bypass = "* -text -ident -filter -working-tree-encoding\n"
	for _, test := range []struct {
		attributes, old, now string
		// exact says that the patch gives the sandbox's bytes with the attributes in force.
		exact bool
	}{
		{"text=auto", "a\nb\n", "a\nc\n", true},
		{"text=auto", "a\r\nb\r\n", "a\r\nc\r\n", true},
		{"text=auto", "a\nb\n", "a\r\nb\r\n", true},
		{"text=auto", "\x00\r\n", "\x00\r\n\r\n", true},
		{"text=auto eol=lf", "a\r\nb\r\n", "a\nb\n", true},
		{"text eol=crlf", "a\r\nb\r\n", "a\r\nc\r\n", true},
		{"text eol=crlf", "a\r\nb\r\n", "a\r\nc\n", false},
		{"text=auto", "a\r\n1\n2\n3\n4\nb\n", "a\r\n1\n2\n3\n4\nc\n", false},
		{"text=auto", "a\r\n", executable + "a\r\n", false},
		{"text=auto", "a\r\n", "\x00", false},
		{"ident", "$Id: 1 $\nb\n", "$Id: 1 $\nc\n", false},
		{"working-tree-encoding=UTF-16LE", "a\x00", "b\x00", false},
	} {
		t.Run(fmt.Sprintf("%s %q", test.attributes, test.now), func(t *testing.T) {
			base := tree{".gitattributes": "f " + test.attributes, "f": test.old}
			final := base.with(tree{"f": test.now})
			dir := base.with(bareMinimum).create(t, t.TempDir())
			if !test.exact {
				tree{".git/info/attributes": bypass}.create(t, dir)
			}
			patch, _ := writeBothWays(t, base, final, Options{Base: dir})
			apply(t, dir, patch)
			same(t, final, readTree(t, dir))
		})
	}
}
