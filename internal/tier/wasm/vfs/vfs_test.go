package vfs

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/tier/wasm/budget"
)

func must(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func expect(t *testing.T, what string, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func limited(t testing.TB, quota Quota, memory int64) *FS {
	f := New(quota, budget.NewMemory(memory))
	t.Cleanup(f.Close)
	must(t, f.Scratch("/tmp"))
	return f
}

func roomy(t testing.TB) *FS { return limited(t, Quota{1 << 30, 1 << 20}, 1<<30) }

// hostFolder returns one with files that each hold their own name.
func hostFolder(t testing.TB, names ...string) string {
	dir := t.TempDir()
	for _, name := range names {
		must(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755), os.WriteFile(filepath.Join(dir, name), []byte(name), 0o644))
	}
	return dir
}

func hostLink(t testing.TB, target, name string) {
	if err := os.Symlink(target, name); err != nil {
		t.Skipf("this user can make no links: %v", err)
	}
}

// guarded has a lent folder and an overlay, each with links to what the sandbox must not read.
func guarded(t testing.TB) *FS {
	dir, f := hostFolder(t, "secret", "in/file", "work/file", "work/sub/secret"), roomy(t)
	for _, folder := range []string{"in", "work"} {
		hostLink(t, filepath.Join(dir, "secret"), filepath.Join(dir, folder, "absolute"))
		hostLink(t, "../secret", filepath.Join(dir, folder, "relative"))
		hostLink(t, "..", filepath.Join(dir, folder, "up"))
		hostLink(t, "sub/secret", filepath.Join(dir, folder, "hidden"))
		hostLink(t, "file", filepath.Join(dir, folder, "fine"))
	}
	must(t, f.Lend("/in", filepath.Join(dir, "in"), true),
		f.Overlay("/work", filepath.Join(dir, "work"), func(name string) bool { return name == "sub/secret" }))
	return f
}

func TestNoPathLeadsOut(t *testing.T) {
	f := guarded(t)
	must(t, f.Rename("/work/sub", f.At, "/work/moved"), f.Symlink("moved", "/work/sub"))
	for _, folder := range []string{"/in/", "/work/"} {
		for _, name := range []string{"absolute", "relative", "up/secret", "hidden", "../secret", "../../../secret", "moved/secret", "moved/SECRET", `..\secret`} {
			_, err := f.ReadFile(folder+name, 100)
			expect(t, folder+name, err, ENOENT)
		}
		if content, err := f.ReadFile(folder+"up"+folder+"fine", 100); string(content) != folder[1:]+"file" {
			t.Errorf("a link that stays inside gave %q, %v", content, err)
		}
	}
}

func FuzzNoPathLeadsOut(f *testing.F) {
	f.Add("/in/up/../secret", "../work/hidden")
	f.Add("/tmp/link/secret", "/work/sub/.//")
	f.Add("/tmp/link", "link")
	f.Fuzz(func(t *testing.T, name, target string) {
		files := guarded(t)
		_ = files.Symlink(target, "/tmp/link")
		if content, _ := files.ReadFile(name, 100); strings.Contains(string(content), "secret") {
			t.Errorf("it read %q", content)
		}
	})
}

func TestAFileThatTheHostSwapsForALinkIsNotFollowed(t *testing.T) {
	dir, f := hostFolder(t, "file", "secret"), roomy(t)
	must(t, f.Overlay("/work", dir, func(name string) bool { return name == "secret" }))
	_, err := f.Stat("/work/file", false)
	must(t, err, os.Remove(filepath.Join(dir, "file")))
	hostLink(t, "secret", filepath.Join(dir, "file"))
	_, err = f.ReadFile("/work/file", 100)
	expect(t, "read", err, EIO)
}

func TestWhatIsLentCannotBeChanged(t *testing.T) {
	dir, f := hostFolder(t, "in/file", "in/sub/file", "one"), roomy(t)
	must(t, f.Lend("/tmp/in", filepath.Join(dir, "in"), true), f.Lend("/tmp/one", filepath.Join(dir, "one"), false), f.WriteFile("/tmp/own", nil))
	_, truncating := f.Open("/tmp/one", Read|Truncate)
	for i, err := range []error{
		truncating, f.WriteFile("/tmp/one", nil), f.WriteFile("/tmp/in/file", nil), f.WriteFile("/tmp/in/sub/new", nil), f.WriteFile("/new", nil),
		f.Mkdir("/tmp/in/new"), f.Symlink("x", "/tmp/in/new"), f.Unlink("/tmp/in/file"), f.RemoveAll("/tmp/in"), f.Unlink("/dev/null"),
		f.Rename("/tmp/in/file", f.At, "/tmp/new"), f.Rename("/tmp/own", f.At, "/tmp/in/file"), f.SetTimes("/tmp/one", true, time.Now(), time.Now()),
	} {
		expect(t, fmt.Sprint("attempt ", i), err, EROFS)
	}
	expect(t, "link", f.Link("/tmp/one", true, f.At, "/tmp/new"), EXDEV)
	expect(t, "unlink", f.Unlink("/tmp/one"), EBUSY)
	expect(t, "replace", f.Rename("/tmp/own", f.At, "/tmp/one"), EBUSY)
	expect(t, "lend again", f.Lend("/tmp/one", filepath.Join(dir, "one"), false), nil)
	expect(t, "lend another", f.Lend("/tmp/one", dir, true), EEXIST)
	if content, err := f.ReadFile("/tmp/one", 100); string(content) != "one" {
		t.Errorf("it holds %q, %v", content, err)
	}
}

func TestQuotaOfBytes(t *testing.T) {
	f := limited(t, Quota{3 * pageSize, 100}, 1<<20)
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "large"), make([]byte, 4*pageSize), 0o644), f.Overlay("/work", dir, nil))
	large, err := f.Open("/work/large", Write)
	must(t, err)
	_, err = large.Write([]byte("x"))
	expect(t, "a change to a file that does not fit", err, ENOSPC)

	file, err := f.Open("/tmp/file", Write|Create)
	must(t, err, file.Truncate(1<<30))
	if n, err := file.Write(make([]byte, 4*pageSize)); n != 3*pageSize || !errors.Is(err, ENOSPC) {
		t.Errorf("it wrote %d, with %v", n, err)
	}
	_, err = file.WriteAt([]byte("x"), 1<<63-1)
	expect(t, "a write at the last offset", err, EFBIG)
	must(t, f.Unlink("/tmp/file"))
	expect(t, "a write while a removed file is open", f.WriteFile("/tmp/other", []byte("x")), ENOSPC)
	file.Close()
	expect(t, "a write after it is closed", f.WriteFile("/tmp/other", []byte("x")), nil)
}

func TestQuotaOfInodes(t *testing.T) {
	f := limited(t, Quota{1 << 20, 4}, 1<<20)
	must(t, f.Mkdir("/tmp/a"), f.WriteFile("/tmp/b", nil), f.Symlink("b", "/tmp/c"), f.Link("/tmp/b", false, f.At, "/tmp/d"))
	for _, err := range []error{f.Mkdir("/tmp/e"), f.WriteFile("/tmp/e", nil), f.Symlink("b", "/tmp/e"), f.Link("/tmp/b", false, f.At, "/tmp/e")} {
		expect(t, "a fifth", err, ENOSPC)
	}
	must(t, f.Rename("/tmp/c", f.At, "/tmp/d"), f.Mkdir("/tmp/e"))
}

func TestAllThatIsKeptCountsAsMemory(t *testing.T) {
	const memory = 64 << 10
	var names []string
	for i := range 200 {
		names = append(names, fmt.Sprint(i))
	}
	dir := hostFolder(t, names...)
	for what, keep := range map[string]func(f *FS, name string) error{
		"content": func(f *FS, name string) error { return f.WriteFile(name, []byte("x")) },
		"folders": func(f *FS, name string) error { return f.Mkdir(name) },
		"targets": func(f *FS, name string) error { return f.Symlink(strings.Repeat("x", MaxPath), name) },
		"handles": func(f *FS, _ string) error { _, err := f.Open("/tmp", Read); return err },
		"listing": func(f *FS, _ string) error { _, err := f.Stat("/in/0", true); return err },
	} {
		f := limited(t, Quota{1 << 30, 1 << 20}, memory)
		err := f.Lend("/in", dir, true)
		for i := 0; i < len(names) && err == nil; i++ {
			err = keep(f, "/tmp/"+names[i])
		}
		if !errors.Is(err, ENOSPC) && !errors.Is(err, ENOMEM) || f.memory.Usage().Refusals != 1 {
			t.Errorf("%s: got %v, with %+v", what, err, f.memory.Usage())
		}
	}
}

func TestBadPaths(t *testing.T) {
	f := roomy(t)
	must(t, f.Symlink("loop", "/tmp/loop"))
	for name, want := range map[string]Errno{
		"": ENOENT, "/tmp/a\x00b": EINVAL, "/tmp/loop": ELOOP, "/dev/null/x": ENOTDIR,
		strings.Repeat("x", MaxName+1): ENAMETOOLONG, strings.Repeat("./", MaxPath): ENAMETOOLONG,
	} {
		_, err := f.Stat(name, true)
		expect(t, fmt.Sprintf("%.20q", name), err, want)
	}
}

func TestWrittenShowsOnlyWhatWasStored(t *testing.T) {
	dir, f := hostFolder(t, "kept", "changed", "unread/file"), roomy(t)
	must(t, f.Overlay("/work", dir, nil), f.Lend("/in", dir, true), f.WriteFile("/work/changed", []byte("new")), f.WriteFile("/tmp/made", []byte("made")))
	_, err := f.ReadFile("/in/kept", 100)
	var found []string
	must(t, err, fs.WalkDir(f.Written(), ".", func(name string, e fs.DirEntry, err error) error {
		if err == nil && !e.IsDir() {
			var content []byte
			content, err = fs.ReadFile(f.Written(), name)
			found = append(found, name+"="+string(content))
		}
		return err
	}))
	if want := []string{"tmp/made=made", "work/changed=new"}; !slices.Equal(found, want) {
		t.Errorf("got %v, want %v", found, want)
	}
}
