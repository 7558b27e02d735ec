package artifact

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

var future = time.Date(2999, 1, 2, 3, 4, 5, 0, time.UTC)

// In a fixture, an export's content is its path.
type fixture struct {
	testing.TB
	*Store
}

// NewBucket returns an empty one. The build tag shared replaces it.
var NewBucket = func(t testing.TB) Bucket { return Folder(filepath.Join(t.TempDir(), "store")) }

func newFixture(t testing.TB) *fixture {
	return &fixture{t, InBucket(NewBucket(t))}
}

func (f *fixture) check(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func digest(content string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(content))) }

func exports(contents ...string) (items []Item) {
	for _, content := range contents {
		items = append(items, Item{Export, content, int64(len(content)), digest(content)})
	}
	return items
}

func openPath(item Item) (io.ReadCloser, error) {
	return io.NopCloser(strings.NewReader(item.Path)), nil
}

func (f *fixture) keep(runID string, expires time.Time, contents ...string) {
	f.Helper()
	f.check(f.Keep(f.Context(), localTenant, runID, expires, exports(contents...), openPath))
}

func (f *fixture) read(tenant, sha256 string) (string, error) {
	content, err := f.Open(f.Context(), tenant, sha256)
	if err != nil {
		return "", err
	}
	defer content.Close()
	data, err := io.ReadAll(content)
	return string(data), err
}

func (f *fixture) wantKept(contents ...string) {
	f.Helper()
	for _, want := range contents {
		if got, err := f.read(localTenant, digest(want)); got != want || err != nil {
			f.Errorf("got %q, %v; want %q", got, err, want)
		}
	}
}

// wantFiles compares the names of the tenants' files, and wants all to be private.
func (f *fixture) wantFiles(want ...string) {
	f.Helper()
	got := f.files("")
	if diff := cmp.Diff(slices.Sorted(slices.Values(want)), slices.Sorted(slices.Values(got))); diff != "" {
		f.Error(diff)
	}
}

func (f *fixture) files(prefix string) (names []string) {
	objects, err := f.bucket.List(f.Context(), prefix)
	f.check(err)
	for _, object := range objects {
		if dir, ok := f.bucket.(Folder); ok {
			if info, err := os.Stat(dir.path(object.Key)); err != nil || info.Mode()&0o077 != 0 {
				f.Errorf("%s is not private: %v", object.Key, err)
			}
		}
		if object.IsDir {
			names = append(names, f.files(object.Key)...)
		} else if object.Key != prunedKey {
			names = append(names, filepath.Base(object.Key))
		}
	}
	return names
}

func (f *fixture) plant(key, text string) { f.check(f.writeAll(f.Context(), key, []byte(text))) }

const localTenant = "local"

const local = space(tenantsPrefix + localTenant + "/")

func TestContentIsStoredOnce(t *testing.T) {
	f := newFixture(t)
	t.Setenv("TMPDIR", "/dev/null")
	f.keep("one", future, "a", "", "a")
	f.check(f.Keep(t.Context(), localTenant, "two", future, exports("a"), func(Item) (io.ReadCloser, error) {
		return nil, errors.New("it was read again")
	}))
	f.keep("nothing", future)
	f.wantKept("a", "")
	f.wantFiles("one.json", "two.json", digest("a"), digest(""))
}

func TestALaterKeepAdds(t *testing.T) {
	f := newFixture(t)
	expect := func(want Run) {
		t.Helper()
		got, err := f.Run(t.Context(), localTenant, "one")
		if f.check(err); !cmp.Equal(got, want) {
			t.Error(cmp.Diff(want, got))
		}
	}
	keep := func(kind Kind, content string) Item {
		item := Item{kind, "a", int64(len(content)), digest(content)}
		f.check(f.Keep(t.Context(), localTenant, "one", future, []Item{item}, func(Item) (io.ReadCloser, error) { return openPath(Item{Path: content}) }))
		return item
	}
	f.keep("one", time.Now().Add(-time.Second), "expired")
	f.keep("one", time.Now().Add(time.Hour), "a")
	f.keep("one", future)
	expect(Run{1, "one", future, exports("a")})
	// An older hotcell would take these kinds for damage, but leaves a newer version alone.
	keep(File, "old")
	expect(Run{2, "one", future, append(exports("a"), keep(Result, "plot"), keep(File, "new"))})
	f.prune(time.Now())
	f.wantFiles("one.json", digest("a"), digest("plot"), digest("new"))
}

func TestADigestGrantsAnotherTenantNothing(t *testing.T) {
	f := newFixture(t)
	f.keep("one", future, "secret")
	claim := Item{Export, "guess!", 6, digest("secret")}
	if err := f.Keep(t.Context(), "other", "two", future, []Item{claim}, openPath); !errors.Is(err, ErrMismatch) {
		t.Errorf("claiming the digest: got %v", err)
	}
	if _, err := f.read("other", digest("secret")); !errors.Is(err, ErrNotFound) {
		t.Errorf("got %v", err)
	}
	for _, name := range []string{"", "./local", "local/", "other/../local"} {
		if _, err := f.List(t.Context(), name); err == nil {
			t.Errorf("tenant %q was accepted", name)
		}
		if f.Keep(t.Context(), "other", name, future, exports("a"), openPath) == nil {
			t.Errorf("run %q was accepted", name)
		}
	}
	f.wantKept("secret")
}

type endless struct{ io.Closer }

func (endless) Read(p []byte) (int, error) { return len(p), nil }

func TestABadItemLosesNoOther(t *testing.T) {
	f := newFixture(t)
	items := exports("first", "changed", "short", "endless", "missing", "malformed", "last")
	items[1].Path, items[2].Size, items[5].SHA256 = "CHANGED", 9, "../x"
	err := f.Keep(t.Context(), localTenant, "one", future, items, func(item Item) (io.ReadCloser, error) {
		switch item.Path {
		case "endless":
			return endless{io.NopCloser(nil)}, nil
		case "missing":
			return nil, fs.ErrNotExist
		}
		return openPath(item)
	})
	if err == nil || !strings.Contains(err.Error(), "cannot keep 5 artifacts") {
		t.Errorf("got %v", err)
	}
	f.wantKept("first", "last")
	f.wantFiles("one.json", digest("first"), digest("last"))
}

func TestACancelKeepsWhatWasStored(t *testing.T) {
	f := newFixture(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	err := f.Keep(ctx, localTenant, "one", future, exports("a", "b"), func(item Item) (io.ReadCloser, error) {
		if item.Path == "b" {
			cancel()
		}
		return openPath(item)
	})
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	f.wantFiles("one.json", digest("a"))
}

func TestDamageIsNoticed(t *testing.T) {
	f := newFixture(t)
	f.keep("one", future, "abc")
	for _, damaged := range []string{"abd", "abcd", "ab"} {
		f.plant(local.blob(digest("abc")), damaged)
		if _, err := f.read(localTenant, digest("abc")); !errors.Is(err, ErrMismatch) {
			t.Errorf("%s: got %v", damaged, err)
		}
	}
	f.keep("two", future, "abc")
	f.wantKept("abc")
}

func TestManifestV1(t *testing.T) {
	f := newFixture(t)
	items := []Item{{Patch, "", 1, digest("a")}, {Export, "dir/b\xff", 1, digest("b")}}
	f.check(f.Keep(t.Context(), localTenant, "run-1", future, items, func(item Item) (io.ReadCloser, error) {
		return openPath(Item{Path: map[Kind]string{Patch: "a", Export: "b"}[item.Kind]})
	}))
	want, err := os.ReadFile("testdata/manifest-v1.json")
	f.check(err)
	if got, err := f.readAll(t.Context(), "v1/tenants/local/runs/run-1.json"); string(got) != string(want) {
		t.Errorf("got %s, %v", got, err)
	}
	runs, err := f.List(t.Context(), localTenant)
	if diff := cmp.Diff([]Run{{1, "run-1", future, items}}, runs); diff != "" {
		t.Error(err, diff)
	}
}

func FuzzParseManifest(f *testing.F) {
	sample, err := os.ReadFile("testdata/manifest-v1.json")
	if err != nil {
		f.Fatal(err)
	}
	f.Add(sample)
	f.Add([]byte(`{"version":1,"id":"a","items":[{"kind":"patch","sha256":"../a"}]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		run, err := parseManifest(data)
		if err != nil {
			return
		}
		for _, item := range run.Items {
			if key := local.ownCopy(item.SHA256, run.ID); strings.Count(key, "/") != 5 {
				t.Fatalf("the manifest names %s", key)
			}
		}
		if data, err = json.Marshal(run); err == nil {
			if again, err := parseManifest(data); !cmp.Equal(run, again) {
				t.Fatalf("got %+v, %v; want %+v", again, err, run)
			}
		}
	})
}

func BenchmarkKeep10000(b *testing.B) {
	contents := make([]string, 10_000)
	for i := range contents {
		contents[i] = fmt.Sprint(i)
	}
	for b.Loop() {
		newFixture(b).keep("one", future, contents...)
	}
}
