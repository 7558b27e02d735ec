//go:build linux

package volume

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/iotest"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/internal/linux/owners"
)

func check(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func refused(t *testing.T, err error, kind Kind) {
	t.Helper()
	if known, ok := errors.AsType[*Error](err); !ok || known.Kind != kind {
		t.Errorf("got %v, want an error of kind %d", err, kind)
	}
}

func fresh(t *testing.T) *Volume {
	t.Helper()
	s, err := Open(t.TempDir(), Options{
		Owners: func() owners.Scheme { return owners.Scheme{} }, User: 1000, Report: func(err error) { t.Error(err) },
		Quota: func(string) Quota { return Quota{Each: 1 << 20, Together: 1 << 30} },
	})
	check(t, err)
	v, err := s.Create("ann", "data")
	check(t, err)
	return v
}

func (v *Volume) put(p Path, content io.Reader) error {
	_, err := v.Write(p, Metadata{}, true, content)
	return err
}

func TestAnUploadThatBreaksLeavesNothing(t *testing.T) {
	v := fresh(t)
	check(t, v.put("/f", strings.NewReader("old")))
	before := v.held()
	err := v.put("/f", io.MultiReader(strings.NewReader("new"), iotest.ErrReader(io.ErrUnexpectedEOF)))
	content, _ := os.ReadFile(v.Dir() + "/f")
	if staged, _ := os.ReadDir(v.incoming()); err == nil || string(content) != "old" || len(staged) > 0 || v.held() != before {
		t.Errorf("got %v, with %q in the file, %d staged and %d bytes counted", err, content, len(staged), v.held())
	}
}

func TestUploadsShareTheQuota(t *testing.T) {
	v := fresh(t)
	var all sync.WaitGroup
	for i := range 16 {
		all.Go(func() { _ = v.put(Path("/"+strconv.Itoa(i)), strings.NewReader(strings.Repeat("x", 300<<10))) })
	}
	all.Wait()
	if files, _ := os.ReadDir(v.Dir()); len(files) > 3 || v.arriving.Load() != 0 {
		t.Errorf("%d files were kept, and %d bytes are still arriving", len(files), v.arriving.Load())
	}
}

func TestEntriesAreBounded(t *testing.T) {
	v := fresh(t)
	check(t, v.know())
	v.entries = MaxEntries - 2
	_, err := v.MakeDir("/a/b/c", Metadata{}, true)
	refused(t, err, NoRoom)
	refused(t, v.put("/f", strings.NewReader("")), NoRoom)
	check(t, v.Remove("/a/b"), v.put("/f", strings.NewReader("")))
}

func TestVolumesAreBounded(t *testing.T) {
	s := fresh(t).store
	for i := 1; i < MaxVolumes; i++ {
		s.add("ann", record{ID: strconv.Itoa(i), Name: strconv.Itoa(i)})
	}
	_, err := s.Create("ann", "more")
	refused(t, err, Conflict)
	_, err = s.Create("bob", "data")
	check(t, err)
}

func TestAListingIsBounded(t *testing.T) {
	v := fresh(t)
	for i := range maxListedBytes/4000 + 1 {
		check(t, os.Symlink(strings.Repeat("x", 4000), v.Dir()+"/"+strconv.Itoa(i)))
	}
	_, err := v.List("/", 1)
	refused(t, err, Invalid)
}

func TestANameThatKeepsChangingLeadsNowhere(t *testing.T) {
	v, outside := fresh(t), t.TempDir()
	name, link := v.Dir()+"/d", v.Dir()+"/link"
	check(t, os.WriteFile(outside+"/f", []byte("host"), 0o600), os.Chmod(outside, 0o700))
	stop := make(chan struct{})
	var swapping sync.WaitGroup
	swapping.Go(func() {
		for {
			select {
			case <-stop:
				return
			default:
				if unix.Renameat2(unix.AT_FDCWD, name, unix.AT_FDCWD, link, unix.RENAME_EXCHANGE) != nil {
					_, _, _ = os.RemoveAll(link), os.Symlink(outside, link), os.Mkdir(name, 0o700)
				}
			}
		}
	})
	var read strings.Builder
	for range 100 {
		// Any may fail.
		_ = v.Read("/d/f", &read)
		_ = v.put("/d/f", strings.NewReader("x"))
		_, _ = v.Update("/d", Metadata{Mode: new(uint32(0o777))})
		_ = v.Remove("/d")
	}
	close(stop)
	swapping.Wait()
	content, unread := os.ReadFile(outside + "/f")
	info, err := os.Stat(outside)
	if check(t, unread, err); string(content) != "host" || info.Mode().Perm() != 0o700 || strings.Contains(read.String(), "host") {
		t.Errorf("outside there is %q in a folder of mode %v, and %q was read", content, info.Mode(), read.String())
	}
}

func FuzzPath(f *testing.F) {
	for _, seed := range []string{"/", "a//b/./", "../x", "/a\x00", "\xff"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		p, err := ParsePath(text)
		if err != nil {
			return
		}
		if again, _ := ParsePath(string(p)); again != p || !fs.ValidPath(p.local()) || !filepath.IsLocal(p.base()) || p.parent().child(p.base()) != p {
			t.Errorf("%q gave %q", text, p)
		}
	})
}

func FuzzRecord(f *testing.F) {
	f.Add(`{"version": 1, "id": "v", "name": "n", "token": "t", "size": 1, "created": "2026-01-02T03:04:05Z"}`)
	f.Add(`{"version": 1, "id": "v", "name": "n"}`)
	f.Add(`{"version": 2, "id": "v", "name": "n", "token": "t"}`)
	f.Fuzz(func(t *testing.T, text string) {
		// An empty token would be anyone's.
		if r, err := parseRecord([]byte(text), "v"); err == nil && (r.Token == "" || r.ID != "v" || r.Version != version) {
			t.Errorf("got %+v", r)
		}
	})
}
