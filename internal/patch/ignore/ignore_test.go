package ignore

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/hotcell-sandbox/hotcell/test/gittest"
	_ "github.com/hotcell-sandbox/hotcell/test/seeded"
)

func rulesOf(text string) *Rules { return (*Rules)(nil).With(Parse(text), 0) }

// agree checks that git judges paths as we do by each of the files. Those in
// folders are folders, and one run of git serves for all.
func agree(t gittest.T, top string, files, folders, paths []string) {
	var asked strings.Builder
	for i, text := range files {
		dir := filepath.Join(top, fmt.Sprint(i))
		err := errors.Join(os.MkdirAll(dir, 0o755), os.WriteFile(dir+"/.gitignore", []byte(text), 0o644))
		for _, folder := range folders {
			err = errors.Join(err, os.MkdirAll(filepath.Join(dir, folder), 0o755))
		}
		if err != nil {
			t.Fatalf("%v", err)
		}
		for _, path := range paths {
			fmt.Fprintf(&asked, "%d/%s\x00", i, path)
		}
	}
	// Git fails if it ignores none, so it is given one.
	if err := os.WriteFile(top+"/.gitignore", []byte("/always"), 0o644); err != nil {
		t.Fatalf("%v", err)
	}
	out, err := gittest.Try(top, asked.String()+"always\x00", "check-ignore", "-z", "--stdin")
	if err != nil {
		t.Fatalf("%v", err)
	}
	byGit := map[string]bool{}
	for path := range strings.SplitSeq(out, "\x00") {
		byGit[path] = true
	}
	for i, text := range files {
		rules := (*Rules)(nil).With(Parse(text), 1)
		for _, path := range paths {
			var m Matcher
			full := fmt.Sprint(i, "/", path)
			got := m.Ignores(rules, full, slices.Contains(folders, path))
			for dir := filepath.Dir(full); strings.Contains(dir, "/"); dir = filepath.Dir(dir) {
				got = got || m.Ignores(rules, dir, true)
			}
			if got != byGit[full] {
				t.Fatalf("%q by %q: ignored is %v, unlike git", path, text, got)
			}
		}
	}
}

func repository(t *testing.T) string {
	gittest.Need(t)
	top := t.TempDir()
	gittest.Run(t, top, "init")
	return top
}

// Some versions of git take these stars for a part of their own, against its manual.
var starsAfterPrefix = regexp.MustCompile(`^[^*?[\\]*[^*?[\\/]\*\*`)

func TestAgreesWithGit(t *testing.T) {
	top := repository(t)
	folders, names := []string{"a", "a/b", "b"}, []string{"a", "b", "ab", "aab", "a ", "a  ", "-", "]", "[", "!a", "#", "*", `\`, "é", "a\r"}
	paths := slices.Clone(names)
	for _, dir := range []string{"a/", "b/", "a/b/", "a/a/b/", "ab/a/"} {
		for _, name := range names {
			paths = append(paths, dir+name)
		}
	}
	piece := rapid.SampledFrom([]string{
		"a", "b", "/", "*", "**", "/", "**/", "/**", "?", "!", "#", " ", `\`, `\ `, `\/`, "[", "]", "-", "^", "[a-b]", "[!a]", "[:alpha:]", "é", "\r", "\x00",
	})
	line := rapid.Custom(func(t *rapid.T) string {
		return rapid.SampledFrom([]string{"", "", "!"}).Draw(t, "sign") + strings.Join(rapid.SliceOfN(piece, 0, 5).Draw(t, "pieces"), "")
	}).Filter(func(line string) bool { return !starsAfterPrefix.MatchString(strings.TrimPrefix(line, "!")) })
	file := rapid.Custom(func(t *rapid.T) string {
		return rapid.SampledFrom([]string{"", "\ufeff"}).Draw(t, "mark") +
			strings.Join(rapid.SliceOfN(line, 1, 3).Draw(t, "lines"), rapid.SampledFrom([]string{"\n", "\r\n"}).Draw(t, "end"))
	})
	rapid.Check(t, func(t *rapid.T) { agree(t, top, rapid.SliceOfN(file, 5, 5).Draw(t, "files"), folders, paths) })
}

func TestSetsAgreeWithGit(t *testing.T) {
	files := strings.Fields(`[]] []-a] [!]] [^a] [a-] [-a] [a-c-e] [c-a] [\]] [A-\]] [\a-c] [[:] [[:a] [[::]] [[:]] [[:nope:]a] [[:digit:]-z] [a-[:digit:]] [[:upper:][:digit:]] [a [] [!] [a\ [a- [a/] [[]`)
	for _, class := range classes {
		files = append(files, "[[:"+class.name+":]]")
	}
	paths := []string{":]", "d]"}
	for b := range byte(255) {
		if b++; b != '/' && b != '.' {
			paths = append(paths, string([]byte{b}))
		}
	}
	agree(t, repository(t), files, nil, paths)
}

func TestHostilePatternsEnd(t *testing.T) {
	name := strings.Repeat("a", 255)
	path := strings.Repeat(name+"/", 127) + name
	var m Matcher
	for _, text := range []string{strings.Repeat("*a", 100) + "b*", strings.Repeat("**/*a/", 60) + "b", "[" + strings.Repeat("[:", 1<<19) + "x]"} {
		if m.Ignores(rulesOf(text), path, false) || m.GaveUp {
			t.Errorf("%.20q: matched, or gave up", text)
		}
	}
	costly := rulesOf("*\n" + strings.Repeat("**/"+strings.Repeat("*"+name[:127]+"?/", 60)+"b\n", 50))
	if m.Ignores(costly, path, false) || !m.GaveUp {
		t.Error("there is no bound on the time")
	}
	if !m.Ignores(rulesOf("x"), "x", false) {
		t.Error("one costly path cost the next")
	}
}

func FuzzParse(f *testing.F) {
	f.Add("\ufeff*.o\r\n!/a/**/[[:alpha:]b-d]?\\ \n", "a/b/c.o")
	f.Fuzz(func(t *testing.T, text, path string) {
		var m Matcher
		m.Ignores(rulesOf(text), path, true)
		if m.Ignores(rulesOf(text+"\n!*"), path, false) {
			t.Error("the last pattern did not win")
		}
	})
}
