//go:build linux

package erofs_test

import (
	"bytes"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"syscall"
	"testing"
	"testing/fstest"
	"time"

	reader "github.com/erofs/go-erofs"
	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/hotcell-sandbox/hotcell/internal/linux/erofs"
	_ "github.com/hotcell-sandbox/hotcell/test/seeded"
)

// A seen is what a reader finds at one name.
type seen struct {
	Kind            fs.FileMode
	UID, GID, Links int
	Modified        int64
	Content         string
}

func info(kind uint32, inode, links uint64, modified int64) fs.FileInfo {
	stat := &syscall.Stat_t{Mode: kind | 0o755, Ino: inode}
	for range links {
		stat.Nlink++ // its type varies
	}
	file := &fstest.MapFile{ModTime: time.Unix(0, modified), Sys: stat}
	if kind == syscall.S_IFDIR {
		file.Mode = fs.ModeDir
	}
	found, _ := fstest.MapFS{"f": file}.Stat("f") // it is there
	return found
}

// The reader is another's. test/microvm has a kernel mount what is written.
func TestWhatIsWrittenIsRead(t *testing.T) {
	dir := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		file, err := os.Create(dir + "/disk")
		if err != nil {
			t.Fatal(err)
		}
		defer file.Close()
		w, want, folders := erofs.NewWriter(file), map[string]seen{}, []string{"."}
		// Long names fill a folder's blocks, and some sort before its own two.
		names := rapid.Custom(func(t *rapid.T) string {
			return strings.Repeat(rapid.StringMatching(`[ !a-c]{1,3}`).Draw(t, "name"), rapid.SampledFrom([]int{1, 80}).Draw(t, "length"))
		})
		for i := range rapid.IntRange(0, 120).Draw(t, "entries") {
			name := path.Join(rapid.SampledFrom(folders).Draw(t, "folder"), names.Draw(t, "name"))
			s := seen{UID: rapid.IntRange(0, 1<<20).Draw(t, "uid"), GID: i, Links: 1, Modified: rapid.Int64Min(0).Draw(t, "time")}
			kind, content := uint32(syscall.S_IFREG), io.Reader(nil)
			if rapid.IntRange(0, 9).Draw(t, "kind") == 0 {
				kind, s.Kind, s.Links = syscall.S_IFDIR, fs.ModeDir, 0
			} else {
				s.Content = strings.Repeat(rapid.SampledFrom([]string{"\x00", "x"}).Draw(t, "byte"), rapid.SampledFrom([]int{0, 1, 1, 1, 4095, 4096, 4097}).Draw(t, "size"))
				content = strings.NewReader(s.Content)
			}
			_, taken := want[name]
			if err := w.Add(name, info(kind, uint64(i), 1, s.Modified), erofs.Owner{UID: s.UID, GID: s.GID}, content); (err != nil) != taken {
				t.Fatalf("adding %q, which is taken: %t: %v", name, taken, err)
			} else if taken {
				continue
			} else if want[name] = s; s.Kind.IsDir() {
				folders = append(folders, name)
			}
		}
		if diff := cmp.Diff(want, finishAndRead(t, w, file)); diff != "" {
			t.Fatal(diff)
		}
	})
}

func finishAndRead(t rapid.TB, w *erofs.Writer, file *os.File) map[string]seen {
	if _, err := w.Finish(); err != nil {
		t.Fatal(err)
	}
	disk, err := reader.Open(file)
	if err != nil {
		t.Fatal(err)
	}
	all := map[string]seen{}
	err = fs.WalkDir(disk, ".", func(name string, _ fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		found, err := fs.Stat(disk, name)
		if err != nil {
			return err
		}
		stat := found.Sys().(*reader.Stat)
		s := seen{Kind: found.Mode().Type(), UID: int(stat.UID), GID: int(stat.GID), Modified: found.ModTime().UnixNano()}
		if !found.IsDir() {
			var content []byte
			content, err = fs.ReadFile(disk, name)
			s.Content, s.Links = string(content), stat.Nlink
		}
		all[name] = s
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return all
}

func TestLinksAndHolesTakeNoRoom(t *testing.T) {
	file, err := os.Create(t.TempDir() + "/disk")
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	w, content := erofs.NewWriter(file), append(bytes.Repeat([]byte("x"), 1<<20), make([]byte, 8<<20)...)
	for _, name := range []string{"one", "two", "three"} {
		if err := w.Add(name, info(syscall.S_IFREG, 7, 9, 0), erofs.Owner{}, bytes.NewReader(content)); err != nil {
			t.Fatal(err)
		}
	}
	if got := finishAndRead(t, w, file)["three"]; got.Links != 3 || got.Content != string(content) {
		t.Errorf("%d links to %d bytes", got.Links, len(got.Content))
	}
	var stat syscall.Stat_t
	if err := syscall.Fstat(int(file.Fd()), &stat); err != nil || stat.Blocks*512 > 2<<20 {
		t.Errorf("it takes %d bytes: %v", stat.Blocks*512, err)
	}
}
