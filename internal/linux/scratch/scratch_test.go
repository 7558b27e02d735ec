//go:build linux

package scratch

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"
)

func check(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// hostile returns a folder with a link out, a folder that forbids entry, a file of
// 1 MiB with two names, and folders nested to a depth; and what the link leads to.
func hostile(t *testing.T, depth int) (dir, outside string) {
	t.Helper()
	dir, outside = filepath.Join(t.TempDir(), "scratch"), t.TempDir()
	check(t, os.MkdirAll(dir+"/closed", 0o700), os.WriteFile(outside+"/canary", make([]byte, 4<<20), 0o600),
		os.Symlink(outside, dir+"/link"), unix.Mkfifo(dir+"/fifo", 0o600),
		os.WriteFile(dir+"/closed/file", make([]byte, 1<<20), 0), os.Link(dir+"/closed/file", dir+"/again"), os.Chmod(dir+"/closed", 0))
	fd, err := unix.Open(dir, unix.O_PATH, 0)
	check(t, err)
	for range depth {
		check(t, unix.Mkdirat(fd, "d", 0o700))
		next, err := unix.Openat(fd, "d", unix.O_PATH, 0)
		check(t, err, unix.Close(fd))
		fd = next
	}
	check(t, unix.Close(fd))
	t.Cleanup(func() { check(t, Remove(dir)) })
	return dir, outside
}

func TestMeasure(t *testing.T) {
	dir, _ := hostile(t, MaxDepth)
	if u := Measure(dir, 1000); u.Bytes < 1<<20 || u.Bytes > 1<<20+64<<10+MaxDepth*4096 || u.Inodes != 5+MaxDepth || u.TooDeep {
		t.Errorf("got %+v", u)
	}
	if u := Measure(dir, 3); u.Inodes != 4 {
		t.Errorf("it went on to %d entries", u.Inodes)
	}
	if dir, _ = hostile(t, MaxDepth+1); !Measure(dir, 1000).TooDeep {
		t.Error("a folder went uncounted and unreported")
	}
}

func TestRemove(t *testing.T) {
	dir, outside := hostile(t, 3000)
	check(t, Remove(dir))
	if _, err := os.Lstat(dir); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("it is still there: %v", err)
	}
	// A link in place of the folder itself is not followed either.
	link := filepath.Join(t.TempDir(), "link")
	if check(t, os.Symlink(outside, link)); Remove(link) == nil {
		t.Error("a link passed for a folder")
	}
	_, err := os.Stat(outside + "/canary")
	check(t, err)
}
