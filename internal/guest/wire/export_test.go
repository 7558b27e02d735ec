package wire

import (
	"path"
	"strings"
	"testing"

	"github.com/bmatcuk/doublestar/v4"
	"pgregory.net/rapid"

	_ "github.com/hotcell-sandbox/hotcell/test/seeded"
)

var glob = Glob(doublestar.MatchUnvalidated)

func TestSelectsAndReaches(t *testing.T) {
	for _, c := range []struct {
		pattern, name    string
		selects, reaches bool
	}{
		{".", "a/b", true, false},
		{"a", "a/b/c", true, false},
		{"a", "ab", false, false},
		{"a/b", "a", false, true},
		{"a/b", "c", false, false},
		{"*.png", "a/b.png", false, false},
		{"*/x", "a/b", false, false},
		{"**/*.png", "a/b", false, true},
		{"**/*.png", "a/b/c.png", true, true},
		{"{a/b,c}/d", "a/b", false, true},
		{"x[1].txt", "x[1].txt", true, true},
		{"x[1].txt", "x1.txt", true, true},
	} {
		if selects, reaches := glob.Selects(c.pattern, c.name), glob.Reaches(c.pattern, c.name); selects != c.selects || reaches != c.reaches {
			t.Errorf("%q and %q: selects %v, reaches %v; want %v, %v", c.pattern, c.name, selects, reaches, c.selects, c.reaches)
		}
	}
}

// wantPathTo fails if a walk would turn back before it came to a selected file.
func wantPathTo(t rapid.TB, pattern, file string) {
	for dir := path.Dir(file); dir != "."; dir = path.Dir(dir) {
		if !glob.Selects(pattern, dir) && !glob.Reaches(pattern, dir) {
			t.Fatalf("%q selects %q, but does not lead into %q", pattern, file, dir)
		}
	}
}

func TestEverySelectedFileIsReached(t *testing.T) {
	files := []string{"a", "b", "ab", "*", "[a]"}
	for i := 0; strings.Count(files[i], "/") < 3; i++ {
		for _, name := range files[:5] {
			files = append(files, files[i]+"/"+name)
		}
	}
	pieces := rapid.SampledFrom([]string{"a", "b", "/", "/", "*", "**", "?", "[a]", "[^a]", "[a/]", "{a,b/a}", "{,a/}", "{**,b}", `\*`, `\/`})
	rapid.Check(t, func(t *rapid.T) {
		pattern := path.Clean(strings.Join(rapid.SliceOfN(pieces, 1, 7).Draw(t, "pattern"), ""))
		for _, file := range files {
			if glob.Selects(pattern, file) {
				wantPathTo(t, pattern, file)
			}
		}
	})
}

func FuzzReaches(f *testing.F) {
	f.Add("a/**/*.png", "a/b/c.png")
	f.Add("?/{a,b/c}", "x/b/c/d")
	f.Fuzz(func(t *testing.T, pattern, file string) {
		pattern, file = path.Clean(pattern), path.Join("/", file)[1:]
		if len(pattern) < 24 && len(file) < 48 && doublestar.ValidatePattern(pattern) && glob.Selects(pattern, file) {
			wantPathTo(t, pattern, file)
		}
	})
}

func TestIsRepository(t *testing.T) {
	for _, name := range []string{".git", ".GiT", ".git.", ".git . ", "GIT~1", ".git::$INDEX_ALLOCATION", ".g\u200cit", "\ufeff.git"} {
		if !IsRepository(name) {
			t.Errorf("%q is not taken for a repository", name)
		}
	}
	for _, name := range []string{"", ".", "git", ".gitignore", ".github", "a.git", "git~10", "a:.git"} {
		if IsRepository(name) {
			t.Errorf("%q is taken for a repository", name)
		}
	}
}
