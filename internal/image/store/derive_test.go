//go:build linux

package store

import (
	"archive/tar"
	"io"
	"net/http"
	"path/filepath"
	"testing"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/image/registry"
	"github.com/hotcell-sandbox/hotcell/internal/linux/owners"
)

func adding(layer []byte) Change {
	return Change{MaxBytes: 1 << 20, Layer: func(w io.Writer) error {
		_, err := w.Write(layer)
		return err
	}}
}

// tenant returns another store, which has adopted an image of the lab's.
func (l *lab) tenant() (*lab, *Image) {
	base := ok(l.Get(l.t.Context(), l.push("base", imageOf("a=1"))))
	defer base.Close()
	own := &lab{t: l.t, host: l.host, Store: l.open(l.t.TempDir())}
	own.owners = func() owners.Scheme { return owners.Scheme{} }
	return own, ok(own.Adopt(l.t.Context(), base))
}

func TestDerive(t *testing.T) {
	l := newLab(t)
	own, base := l.tenant()
	first := ok(own.Derive(t.Context(), base, "key", adding(tarOf("b=1"))))
	second := ok(own.Derive(t.Context(), base, "key", adding(tarOf("b=2"))))
	empty := ok(own.Derive(t.Context(), base, "other", adding(tarOf())))
	// The key has passed on, and the names have not.
	own.expect(first.Name, "a=1", "b=1")
	own.expect(second.Name, "a=1", "b=2")
	if found := ok(own.Step("key")); found.Name != second.Name || found.Close() != nil || ok(own.Step("unknown")) != nil {
		t.Errorf("the key leads to %s, want %s", found.Name, second.Name)
	}
	own.holds(3, 3)
	own.lists()

	l.play(nil)
	refused(t, l.try(first.Name), "build it again")
	if asked := l.count(""); asked != 0 {
		t.Errorf("a registry was asked %d times for a step", asked)
	}

	ok(own.Tag(t.Context(), first, "app"))
	for _, image := range []*Image{base, first, second, empty} {
		must(t, image.Close())
	}
	ok(own.Prune(t.Context(), false))
	own.lists("app:latest")
	own.expect("app", "a=1", "b=1")
	own.holds(2, 2)
}

func TestDeriveRefuses(t *testing.T) {
	own, base := newLab(t).tenant()
	defer base.Close()
	claim := Change{MaxBytes: 1 << 20, Layer: func(w io.Writer) error {
		return tar.NewWriter(w).WriteHeader(&tar.Header{Name: "hole", Size: 1 << 40})
	}}
	for _, test := range []struct {
		change Change
		want   string
	}{
		{adding(tarOf("../out=1")), "leaves the image's root"},
		{adding(make([]byte, 2<<20)), "larger than the 1MiB"},
		{claim, "larger than the 1MiB"},
		{adding([]byte("no tar")), "cannot read its layer"},
		{Change{Env: []string{"A=\x00"}}, "NUL"},
	} {
		_, err := own.Derive(t.Context(), base, "key", test.change)
		refused(t, err, test.want)
		own.holds(1, 1)
	}
}

func TestForget(t *testing.T) {
	l := newLab(t)
	own, base := l.tenant()
	kept := ok(own.Derive(t.Context(), base, "kept", adding(tarOf("b=1"))))
	must(t, ok(own.Derive(t.Context(), base, "other", adding(tarOf("b=2")))).Close())
	must(t, base.Close())
	must(t, kept.Close())
	// A blob that two stores have linked goes from each by itself.
	ok(l.Prune(t.Context(), true))
	l.holds(0, 0)

	keep := func(name string) bool { return name == kept.Name }
	before := ok(own.Bytes(t.Context()))
	must(t, own.Forget(t.Context(), keep, time.Now().Add(-time.Hour)))
	own.holds(3, 3)
	must(t, own.Forget(t.Context(), keep, time.Now().Add(time.Hour)))
	own.holds(2, 2)
	own.expect(kept.Name, "a=1", "b=1")
	if after := ok(own.Bytes(t.Context())); after <= 0 || after >= before {
		t.Errorf("it took %d bytes, and then %d", before, after)
	}
}

func TestPullAs(t *testing.T) {
	l := newLab(t)
	ref := l.push("app", imageOf("a=1"))
	login(t, l.host, "right")
	l.play(func(w http.ResponseWriter, r *http.Request) bool {
		if _, password, _ := r.BasicAuth(); password == "right" {
			return false
		}
		w.Header().Set("WWW-Authenticate", "Basic")
		w.WriteHeader(http.StatusUnauthorized)
		return true
	})
	must(t, ok(l.PullAs(t.Context(), ref, &registry.Login{Username: "me", Password: "right"})).Close())
	// Neither the host's login nor the earlier pull helps.
	for _, password := range []string{"", "wrong"} {
		_, err := l.PullAs(t.Context(), ref, &registry.Login{Username: password, Password: password})
		refused(t, err, "the username and the password")
	}
	if names := ok(filepath.Glob(l.path(namesDir, "*"))); len(names) > 0 {
		t.Errorf("it can be found by a name: %q", names)
	}
}
