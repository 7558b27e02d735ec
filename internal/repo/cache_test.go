//go:build linux

package repo

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/hostfs"
)

func TestConcurrentCheckoutsShareTheWork(t *testing.T) {
	w := newWorld(t)
	r := contract.Repo{Location: w.serve().url, Revision: w.base}
	var fetches atomic.Int64
	var group sync.WaitGroup
	trees, errs := make([]*Tree, 4), make([]error, 4)
	for i := range trees {
		group.Go(func() { trees[i], errs[i] = Checkout(t.Context(), w.cache, r, func(string) { fetches.Add(1) }) })
	}
	group.Wait()
	w.check(errors.Join(errs...))
	w.wantOnlyBase(trees[0])
	for _, tree := range trees {
		if w.check(tree.Close()); tree.Dir != trees[0].Dir || fetches.Load() != 1 {
			t.Errorf("got %s after %d fetches", tree.Dir, fetches.Load())
		}
	}
}

func TestEviction(t *testing.T) {
	w := newWorld(t)
	held := w.checkout(w.source, w.first, w.first)
	recent, old := w.checkout(w.source, w.base, w.base), w.checkout(w.source, w.later, w.later)
	w.check(errors.Join(recent.Close(), old.Close()))
	w.sh(w.cache, "touch -d '2 days ago' v1/*; touch -d '1 day ago' "+filepath.Dir(old.Dir))
	w.check(w.checkout(w.source, w.base, w.base).Close())
	w.sh(w.cache, "touch -d '3 days ago' "+filepath.Dir(held.Dir))

	size, _ := entrySize(filepath.Dir(old.Dir))
	t.Setenv(limitVariable, fmt.Sprint(size*7/2))
	newest := w.checkout(w.source, "side", w.sh(w.source, "git rev-parse side"))
	for tree, want := range map[*Tree]bool{held: true, old: false, recent: true, newest: true} {
		if hostfs.Exists(tree.Dir+"/run") != want {
			t.Errorf("%s: want kept = %t", tree.Commit, want)
		}
	}
}

func TestWhatAKillLeavesIsNeverUsed(t *testing.T) {
	w := newWorld(t)
	s := w.serve()
	tree := w.checkout(s.url, w.base, w.base)
	w.check(tree.Close())
	w.sh(w.cache+"/"+layout, `mkdir -p trash-x/work tree-x/part-x
		(cd `+filepath.Dir(tree.Dir)+`; rm size work/run; mkdir part-x)
		cd mirror-*/git; touch refs/heads/main.lock packed-refs.lock objects/pack/tmp_pack_x`)
	w.wantOnlyBase(w.checkout(s.url, w.base, w.base))

	// The commit has arrived, and its files have not.
	next := w.sh(w.source, "echo x >new; git add .; git commit -qm next; git rev-parse HEAD")
	w.sh(w.source, "git cat-file commit HEAD | git -C "+w.entries("mirror-*/git")[0]+" hash-object -t commit -w --stdin")
	w.checkout(s.url, next, next)
	w.want(w.cache, "find . -name '*[-_]x' -o -name '*.lock'", "")
}

func TestACancelStopsAFetch(t *testing.T) {
	w := newWorld(t)
	s := w.serve()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	stall := func(r *http.Request) {
		cancel()
		<-r.Context().Done() // Only the death of git's transport ends this.
	}
	_, err := Checkout(ctx, w.cache, contract.Repo{Location: s.url}, func(string) { s.before.Store(&stall) })
	if left, _ := os.ReadDir(w.cache + "/" + layout); !errors.Is(err, context.Canceled) || len(left) > 0 {
		t.Errorf("got %v, and %v is left", err, left)
	}
	s.before.Store(nil)
	w.checkout(s.url, "", w.later)
}

func TestACopyOfItsDescriptorDoesNotKeepAnEntry(t *testing.T) {
	c, err := openCache(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	e, err := c.use(t.Context(), "entry")
	if err != nil {
		t.Fatal(err)
	}
	duplicate, err := unix.FcntlInt(e.dir.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err = errors.Join(err, e.release()); err != nil {
		t.Fatal(err)
	}
	defer unix.Close(duplicate)
	if !c.remove(e.dir.Name()) {
		t.Error("it is still locked")
	}
}
