package patch

import (
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/hotcell-sandbox/hotcell/test/gittest"
	_ "github.com/hotcell-sandbox/hotcell/test/seeded"
)

var (
	plainNames = []string{"a", "b", "a.c"}
	oddNames   = []string{
		"a", "a", "b", "b", "a.c", "a b", " a", "a ", " ", "t\tab", "n\nl", "cr\r", `q"`, `"q"`, `b\s`, "-r", "--", "\xff\xfe", "é",
		"dev", "null", "a 2020-01-01 00:00:00", "a\x7f", "*",
	}
	someLines = []string{"a\n", "b\n", "c\n", "d\n", "e\n", "f\n", "g\n", "h\n", "\n", "\n", "}\n", "x\r\n", "\r\n", " \n", "-- \n", "++ b\n", "@@ -1 +1 @@\n", "\\ No newline\n", "\xff\n", "end", "\r"}
)

func drawText(t *rapid.T, most int) string {
	return strings.Join(rapid.SliceOfN(rapid.SampledFrom(someLines), 0, most).Draw(t, "lines"), "")
}

func drawValue(t *rapid.T) string {
	switch rapid.IntRange(0, 6).Draw(t, "kind") {
	case 1:
		// None leads to a link: git apply looks through one that a folder replaces, and gives up.
		return link + rapid.SampledFrom([]string{"../none", "/etc", "x\ny\n", "no where"}).Draw(t, "target")
	case 2:
		return executable + drawText(t, 4)
	case 3:
		return "\x00" + string(rapid.SliceOfN(rapid.Byte(), 0, 200).Draw(t, "bytes"))
	}
	return drawText(t, 40)
}

// put sets a path, in place of whatever is in its way.
func (tr tree) put(name, value string) tree {
	out := tr.with(tree{name: value}, name)
	for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
		delete(out, dir)
	}
	return out
}

func drawPath(t *rapid.T, names []string) string {
	return path.Join(rapid.SliceOfN(rapid.SampledFrom(names), 1, 3).Draw(t, "path")...)
}

func drawListed(t *rapid.T, tr tree) string {
	return rapid.SampledFrom(append(slices.Sorted(maps.Keys(tr.withFolders())), "a")).Draw(t, "listed")
}

func drawEdits(t *rapid.T, tr tree, names []string) tree {
	for range rapid.IntRange(1, 10).Draw(t, "edits") {
		name := drawListed(t, tr)
		switch old, isFile := tr[name]; rapid.IntRange(0, 5).Draw(t, "edit") {
		case 1:
			tr = tr.with(nil, name)
		case 2:
			tr = tr.put(name, drawValue(t))
		case 3:
			tr = tr.put(path.Join(name, drawPath(t, names)), drawValue(t))
		case 4:
			if isFile && !strings.HasPrefix(old, "\x01") {
				tr = tr.put(name, executable+old)
			}
		default:
			tr = tr.put(drawPath(t, names), drawValue(t))
		}
	}
	return tr
}

func scratch(t *rapid.T) string {
	dir, err := os.MkdirTemp("", "patch")
	check(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

// bareMinimum is the least that git takes for a repository, and is quicker than git init.
var bareMinimum = tree{".git/HEAD": "ref: refs/heads/main\n", ".git/objects": folder, ".git/refs": folder}

func TestGitAppliesRandomEdits(t *testing.T) {
	gittest.Need(t)
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		base := drawEdits(t, drawEdits(t, tree{}, oddNames), oddNames)
		final := drawEdits(t, base, oddNames)
		dir := base.create(t, scratch(t))
		if rapid.Bool().Draw(t, "in a repository") {
			bareMinimum.create(t, dir)
		}
		patch, summary := writeBothWays(t, base, final, Options{Base: dir}, drawListed(t, final))
		same(t, []Skip(nil), summary.Skipped)
		same(t, maps.Equal(base, final), patch == "")
		apply(t, dir, patch)
		same(t, final, readTree(t, dir))
	})
}

func TestGitAppliesRandomHunks(t *testing.T) {
	gittest.Need(t)
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		base, final := tree{}, tree{}
		for _, name := range strings.Split("abcdefgh", "") {
			// Runs of common lines, about as long as a hunk's context, between changes.
			for run := range rapid.IntRange(1, 5).Draw(t, "runs") {
				base[name] += drawText(t, 2)
				final[name] += drawText(t, 2)
				for i := range rapid.IntRange(0, 8).Draw(t, "common") {
					line := string([]rune{rune('0' + run), rune('0' + i), '\n'})
					base[name], final[name] = base[name]+line, final[name]+line
				}
			}
		}
		dir := base.create(t, scratch(t))
		patch, _ := write(t, listUpper(base, final), final.source(nil), Options{Base: dir})
		apply(t, dir, patch)
		same(t, final, readTree(t, dir))
	})
}

// The files that a patch adds are those that git would, in the final tree.
func TestAddsWhatGitWould(t *testing.T) {
	gittest.Need(t)
	t.Parallel()
	rules := rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b/", "/a", "*.c", "!a", "!*.c", "a/b", "**/b", "*", "!*/", "a/**"}), 0, 3)
	withRules := func(t *rapid.T, tr tree) tree {
		for _, dir := range rapid.SliceOfN(rapid.SampledFrom([]string{".", "a", "b", "a/b"}), 0, 3).Draw(t, "folders") {
			tr = tr.put(join(dir, ignoreFile), strings.Join(rules.Draw(t, "rules"), "\n"))
		}
		return tr
	}
	rapid.Check(t, func(t *rapid.T) {
		base := withRules(t, drawEdits(t, tree{}, plainNames))
		final := withRules(t, drawEdits(t, base, plainNames))
		dir := base.with(bareMinimum).create(t, scratch(t))
		patch, summary := writeBothWays(t, base, final, Options{Base: dir, AllTracked: true}, drawListed(t, final))
		same(t, []Skip(nil), summary.Skipped)

		untracked := gittest.Run(t, final.with(bareMinimum).create(t, scratch(t)), "ls-files", "-z", "--others", "--exclude-standard")
		want := final.with(nil)
		maps.DeleteFunc(want, func(name, _ string) bool {
			_, tracked := base[name]
			return !tracked && !slices.Contains(strings.Split(untracked, "\x00"), name)
		})
		apply(t, dir, patch)
		same(t, want, readTree(t, dir))
	})
}
