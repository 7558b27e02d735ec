package hostfs

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, path string) *os.File {
	t.Helper()
	file, err := OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	must(t, err)
	t.Cleanup(func() { _ = file.Close() })
	return file
}

func TestALockKeepsOutOnlyOtherLocks(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	first, second := open(t, path), open(t, path)
	must(t, Lock(first, Exclusive))
	if err := Lock(second, Shared|NoWait); !errors.Is(err, ErrLocked) {
		t.Fatalf("a second lock gave %v", err)
	}
	_, err := second.WriteString("written")
	must(t, errors.Join(err, first.Close(), Lock(second, Shared|NoWait), Lock(open(t, path), Shared|NoWait)))
}

func TestAFolderIsLockedUntilItIsClosed(t *testing.T) {
	dir := t.TempDir()
	turn, err := LockFolder(dir, Shared)
	must(t, err)
	if _, err := LockFolder(dir, Exclusive|NoWait); !errors.Is(err, ErrLocked) {
		t.Fatalf("a second lock gave %v", err)
	}
	must(t, turn.Close())
	turn, err = LockFolder(dir, Exclusive|NoWait)
	must(t, err)
	must(t, turn.Close())
}

func TestAnOpenFileCanLoseItsName(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	file := open(t, path)
	removed := func() bool {
		info, err := file.Stat()
		must(t, err)
		return Removed(file, info)
	}
	if removed() {
		t.Error("it has a name, and counts as removed")
	}
	must(t, os.Rename(path, path+".old"))
	must(t, os.Remove(path+".old"))
	if !removed() {
		t.Error("it has no name, and does not count as removed")
	}
}

func TestANamelessFileLeavesNothing(t *testing.T) {
	dir := t.TempDir()
	file, err := Nameless(dir, "trial-")
	must(t, err)
	_, err = file.WriteString("content")
	must(t, errors.Join(err, file.Close()))
	if left, _ := os.ReadDir(dir); len(left) > 0 {
		t.Errorf("%v is left", left)
	}
}

func TestBeneath(t *testing.T) {
	dir := t.TempDir()
	for path, want := range map[string]string{dir: ".", filepath.Join(dir, "a", "..b"): "a/..b", dir + "2": "", filepath.Dir(dir): "", "": ""} {
		if name, inside := Beneath(dir, path); name != want || inside != (want != "") {
			t.Errorf("%q gave %q and %v, want %q", path, name, inside, want)
		}
	}
}
