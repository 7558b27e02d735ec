//go:build linux

package agent

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"

	host "github.com/hotcell-sandbox/hotcell/internal/export"
	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
)

var glob = wire.Glob(doublestar.MatchUnvalidated)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func writeFile(t *testing.T, path, content string, mode os.FileMode) {
	t.Helper()
	check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	check(t, os.WriteFile(path, []byte(content), mode))
}

// describe renders an exporter's stream, an entry a line.
func describe(t *testing.T, stream *bytes.Buffer) (lines []string) {
	for stream.Len() > 0 {
		var e wire.Entry
		check(t, wire.Read(stream, &e, wire.MaxReply))
		line := fmt.Sprintf("%s:%s%s", e.Path, e.Skipped, stream.Next(int(e.Size)))
		if e.Executable {
			line += "*"
		}
		if e.End {
			line = "END" + line
		}
		lines = append(lines, line)
	}
	return lines
}

func TestExport(t *testing.T) {
	dir, outside := t.TempDir(), t.TempDir()
	for name, content := range map[string]string{"a.txt": "aaaa", "b.txt": "bbbb", "c.txt": "c", "d/e/f.txt": "f", "repo/.git/config": "x", "repo/g": "g"} {
		writeFile(t, filepath.Join(dir, name), content, 0o644)
	}
	writeFile(t, dir+"/run", "r", 0o755|os.ModeSetuid)
	writeFile(t, dir+"/sparse", "", 0o644)
	writeFile(t, outside+"/secret", "secret", 0o644)
	check(t, errors.Join(os.Truncate(dir+"/sparse", 1<<30), unix.Mkfifo(dir+"/fifo", 0o600),
		os.Symlink(outside, dir+"/to-folder"), os.Symlink(outside+"/secret", dir+"/to-file")))

	for _, c := range []struct {
		pattern        string
		entries, depth int
		bytes          int64
		want           []string
	}{
		{"**/*.txt", 4, 3, 10, []string{"a.txt:aaaa", "b.txt:bbbb", "c.txt:c", "d/e/f.txt:f", "END:"}},
		{"*.txt", 2, 9, 99, []string{"a.txt:aaaa", "b.txt:bbbb", "END:too-many"}},
		{"*.txt", 9, 9, 5, []string{"a.txt:aaaa", "b.txt:too-large", "c.txt:c", "END:"}},
		{"d/**/*.txt", 9, 2, 99, []string{"d/e:too-deep", "END:"}},
		{"sparse", 9, 9, 99, []string{"sparse:too-large", "END:"}},
		{"run", 9, 9, 99, []string{"run:r*", "END:"}},
		{"repo", 9, 9, 99, []string{"repo/.git:repository", "repo/g:g", "END:"}},
		{"fifo", 9, 9, 99, []string{"fifo:special", "END:"}},
		{"to-*", 9, 9, 99, []string{"to-file:link", "to-folder:link", "END:"}},
		{"to-folder/secret", 9, 9, 99, []string{"END:"}},
		{"missing", 9, 9, 99, []string{"END:"}},
	} {
		var stream bytes.Buffer
		check(t, export(&stream, &wire.Selection{Dir: dir, Patterns: []string{c.pattern}, MaxEntries: c.entries, MaxDepth: c.depth, MaxBytes: c.bytes}, glob))
		if got := describe(t, &stream); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q, want %q", c.pattern, got, c.want)
		}
	}
}

func TestExportStaysOnItsFilesystem(t *testing.T) {
	dir := t.TempDir()
	writeFile(t, dir+"/input", "text", 0o644)
	var stream bytes.Buffer
	// No file is on device 0, so each looks mounted from elsewhere.
	e := &exporter{glob: glob, Selection: wire.Selection{Patterns: []string{"."}, MaxEntries: 9, MaxDepth: 9, MaxBytes: 9}, out: &stream}
	check(t, e.walk(unix.AT_FDCWD, dir, ".", 1))
	if got := describe(t, &stream); !slices.Equal(got, []string{"input:lent"}) || e.MaxBytes != 9 {
		t.Errorf("got %q", got)
	}
}

func TestExportOfARemovedFolderIsEmpty(t *testing.T) {
	var out bytes.Buffer
	var entry wire.Entry
	err := errors.Join(export(&out, &wire.Selection{Dir: t.TempDir() + "/missing"}, glob), wire.Read(&out, &entry, wire.MaxReply))
	if err != nil || !entry.End {
		t.Errorf("got %+v, %v", entry, err)
	}
}

func TestExportRoundTrip(t *testing.T) {
	folders := []string{"a", "b c", "[x]", "\xff"}
	names := []string{"f.txt", "g.png", ".h", "new\nline", `back\slash`, "*"}
	patterns := []string{".", "a", "**/*.txt", "*/*.png", "{a,b c}/**/.h", "[x]", "*/a", "?.*"}
	for seed := range uint64(40) {
		random := rand.New(rand.NewPCG(seed, 0))
		pick := func(from []string) string { return from[random.IntN(len(from))] }
		out := t.TempDir()
		selection := &wire.Selection{Dir: t.TempDir(), Patterns: []string{pick(patterns), pick(patterns)}, MaxEntries: 99, MaxDepth: 4, MaxBytes: 1 << 24}
		// Every other tree meets bounds, which both sides must count alike.
		bounded := seed%2 == 1
		if bounded {
			selection.MaxEntries, selection.MaxDepth, selection.MaxBytes = 1+random.IntN(6), 1+random.IntN(4), random.Int64N(50_000)
		}
		want := map[string]string{}
		for i := range 15 {
			name := pick(names)
			for range random.IntN(4) {
				name = pick(folders) + "/" + name
			}
			content := string(bytes.Repeat([]byte{byte(i)}, random.IntN(1<<random.IntN(17))))
			writeFile(t, filepath.Join(selection.Dir, name), content, 0o644)
			if glob.Selects(selection.Patterns[0], name) || glob.Selects(selection.Patterns[1], name) {
				want[name] = content
			}
		}

		var stream bytes.Buffer
		check(t, export(&stream, selection, glob))
		folder, err := host.NewFolder(out, "id")
		check(t, err)
		result, err := folder.Receive(&stream, selection)
		if err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		for _, file := range result.Files {
			got, err := os.ReadFile(filepath.Join(out, file.Path))
			if content, selected := want[file.Path]; err != nil || !selected || content != string(got) {
				t.Errorf("seed %d: %q came out wrong: %v\n%s", seed, file.Path, err, cmp.Diff(content, string(got)))
			}
			delete(want, file.Path)
		}
		if len(want) > 0 && (!bounded || len(result.Skipped) == 0) {
			t.Errorf("seed %d: %d files went missing", seed, len(want))
		}
	}
}
