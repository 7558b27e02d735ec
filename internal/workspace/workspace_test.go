//go:build linux

package workspace

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/input"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// project makes a folder, with a link to another that holds a .env.
func project(t *testing.T) string {
	dir, outside := t.TempDir(), t.TempDir()
	for _, name := range []string{".env", "a/.env", "a/b/.env", "a/[id].key", "a/i.key", "modules/x/.env"} {
		must(t, os.MkdirAll(filepath.Join(dir, filepath.Dir(name)), 0o755))
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(name), 0o644))
	}
	must(t, os.WriteFile(outside+"/.env", nil, 0o644))
	must(t, os.Symlink(outside, dir+"/link"))
	must(t, os.Symlink("..", dir+"/modules/up"))
	return dir
}

func inspect(t *testing.T, dir string, exclude ...string) *Folder {
	t.Helper()
	f, err := Inspect(t.Context(), dir, (&contract.Contract{Exclude: exclude}).ExcludePatterns())
	must(t, err)
	return f
}

func TestWhatPatternsHide(t *testing.T) {
	dir := project(t)
	for exclude, want := range map[string]string{
		".env":          ".env a/.env a/b/.env modules/x/.env",
		"/.env":         ".env",
		"*/.env":        "a/.env",
		".env modules/": ".env a/.env a/b/.env modules",
		"a/[id].key":    "a/[id].key a/i.key",
		"link/.env":     "",
		// A link on the way is followed, and a loop of them ends.
		"modules/up/a/i.key":   "a/i.key",
		"modules/up/**/b/.env": "a/b/.env",
	} {
		if got := inspect(t, dir, strings.Fields(exclude)...).Hidden(); !slices.Equal(got, strings.Fields(want)) {
			t.Errorf("%s hides %q, want %s", exclude, got, want)
		}
	}
}

func TestAnInputIsNotPutThroughALinkOrFile(t *testing.T) {
	f := inspect(t, project(t))
	for name, allowed := range map[string]bool{"a/b": true, "new/file": true, "link/file": false, ".env/file": false} {
		if err := f.MakeRoom(name); (err == nil) != allowed {
			t.Errorf("%s: %v", name, err)
		}
	}
	if got := f.Hidden(); !slices.Equal(got, []string{"a/b"}) {
		t.Errorf("%q are hidden, want only what an input covers", got)
	}
}

func TestACopyHasWhatIsVisibleAndFollowsNoLink(t *testing.T) {
	dir, target := project(t), t.TempDir()
	must(t, syscall.Mkfifo(dir+"/fifo", 0o644))
	must(t, os.Chmod(dir+"/a/i.key", fs.ModeSetuid|0o755))
	var owned []string
	_, err := inspect(t, dir, ".env", "/modules").Copy(target, func(path string) error {
		owned = append(owned, strings.TrimPrefix(path, target+"/"))
		return nil
	})
	must(t, err)
	var copied []string
	must(t, fs.WalkDir(os.DirFS(target), ".", func(name string, _ fs.DirEntry, err error) error {
		copied = append(copied, name)
		return err
	}))
	want := []string{"a", "a/[id].key", "a/b", "a/i.key", "link"}
	if slices.Sort(owned); !slices.Equal(copied[1:], want) || !slices.Equal(owned, want) {
		t.Errorf("copied %q and gave away %q, want %q", copied[1:], owned, want)
	}
	if info, err := os.Stat(target + "/a/i.key"); err != nil || info.Mode() != 0o755 {
		t.Errorf("the setuid file became %v (%v)", info, err)
	}
}

func TestALinkedEnvFileIsFoundWhereItLies(t *testing.T) {
	dir := project(t)
	must(t, os.Symlink("a/i.key", dir+"/.env.local"))
	must(t, os.Symlink("../link/.env", dir+"/modules/.env"))
	if got := inspect(t, dir, ".env*").EnvFiles(); !slices.Equal(got, []string{"a/i.key"}) {
		t.Errorf("got %q", got)
	}
}

func TestACopyIsBounded(t *testing.T) {
	for want, fill := range map[string]func(dir string) error{
		"over 20 GiB": func(dir string) error {
			return errors.Join(os.WriteFile(dir+"/hole", nil, 0o644), os.Truncate(dir+"/hole", MaxCopy+1))
		},
		"128 folders deep": func(dir string) error { return os.MkdirAll(dir+strings.Repeat("/d", 128), 0o755) },
	} {
		dir := t.TempDir()
		must(t, fill(dir))
		f, steps := inspect(t, dir), 0
		// In case the bound under test fails.
		f.canceled = func() error {
			if steps++; steps > 1 && want == "over 20 GiB" {
				return context.Canceled
			}
			return nil
		}
		if _, err := f.Copy(t.TempDir(), func(string) error { return nil }); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestLinksCannotMultiplyTheSearch(t *testing.T) {
	f := inspect(t, project(t))
	f.seenByLinks = input.MaxEntries
	must(t, f.findHidden(".", ".", []string{"a/*.key"}))
	if err := f.findHidden(".", ".", []string{"modules/up/*.key"}); err == nil || !strings.Contains(err.Error(), "through links") {
		t.Errorf("got %v", err)
	}
}

func TestCancelingEndsTheSearch(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Inspect(ctx, project(t), []string{"**/.env"}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
