package gitindex

import (
	"encoding/binary"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hotcell-sandbox/hotcell/test/gittest"
)

func TestReadsWhatGitWrites(t *testing.T) {
	gittest.Need(t)
	long := "d/" + strings.Repeat("x", 200)
	files := []string{"a", "d/ab", "d/abc", long, "e/f/g", "z\n\xff"}
	for name, commands := range map[string][]string{
		"2":         nil,
		"3":         {"update-index --skip-worktree d/ab"},
		"4":         {"update-index --skip-worktree d/ab", "update-index --index-version 4"},
		"sha256":    {"update-index --index-version 4"},
		"split":     {"update-index --split-index", "update-index --chmod=+x a"},
		"sparse":    {"commit -m x", "sparse-checkout set --cone --sparse-index d"},
		"submodule": {"rm -r --cached e", "update-index --add --cacheinfo 160000," + strings.Repeat("1", 40) + ",e"},
	} {
		t.Run(name, func(t *testing.T) {
			dir, format, hashSize := t.TempDir(), "sha1", 20
			if name == "sha256" {
				format, hashSize = name, 32
			}
			for _, file := range files {
				file = filepath.Join(dir, file)
				if err := errors.Join(os.MkdirAll(filepath.Dir(file), 0o755), os.WriteFile(file, nil, 0o644)); err != nil {
					t.Fatal(err)
				}
			}
			for _, command := range append([]string{"init --object-format=" + format, "add -A"}, commands...) {
				gittest.Run(t, dir, strings.Fields(command)...)
			}
			index, err := Read(func(name string) ([]byte, error) { return os.ReadFile(filepath.Join(dir, ".git", name)) }, hashSize)
			if err != nil {
				t.Fatal(err)
			}
			for _, file := range files {
				if !index.Tracks(file, false) {
					t.Errorf("%q is not tracked", file)
				}
			}
			if !index.Tracks("d", true) || !index.Tracks("e/f", true) || index.Tracks("a", true) || index.Tracks("d", false) || index.Tracks("d/a", false) {
				t.Errorf("wrong about a folder or an untracked file: %q", index.paths)
			}
		})
	}
}

// version4 makes an index whose entries each add to the path before.
func version4(extensions string, additions ...string) []byte {
	data := binary.BigEndian.AppendUint32([]byte("DIRC\x00\x00\x00\x04"), uint32(len(additions)))
	for _, addition := range additions {
		data = append(append(data, make([]byte, statSize+20+2+1)...), addition+"\x00"...)
	}
	return append(append(data, extensions...), make([]byte, 20)...)
}

func TestRefuses(t *testing.T) {
	for name, data := range map[string][]byte{
		"bomb":              version4("", append([]string{strings.Repeat("x", 1<<20)}, make([]string, 300)...)...),
		"cut short":         version4("", "a", "b")[:100],
		"unknown extension": version4("what\x00\x00\x00\x00"),
		"no shared index":   version4("link\x00\x00\x00\x14" + strings.Repeat("1", 20)),
	} {
		_, err := Read(func(name string) ([]byte, error) {
			if name != "index" {
				return nil, fs.ErrNotExist
			}
			return data, nil
		}, 20)
		if err == nil || errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Add(version4("link\x00\x00\x00\x14"+strings.Repeat("1", 20), "a", "/b"))
	f.Add(append([]byte("DIRC\x00\x00\x00\x02\x00\x00\x00\x01"), make([]byte, 84)...))
	f.Fuzz(func(t *testing.T, data []byte) {
		index, err := Read(func(string) ([]byte, error) { return data, nil }, 20)
		if err == nil && len(index.paths) > 0 && !index.Tracks(index.paths[0], false) {
			t.Error("a path in the index is not tracked")
		}
	})
}
