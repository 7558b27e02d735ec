//go:build linux

package fleet

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/artifact"
	"github.com/hotcell-sandbox/hotcell/internal/audit"
	"github.com/hotcell-sandbox/hotcell/internal/broker"
	"github.com/hotcell-sandbox/hotcell/internal/state"
	"github.com/hotcell-sandbox/hotcell/internal/store"
	"github.com/hotcell-sandbox/hotcell/internal/supervisor"
)

// Twins are two fleets that have no sandboxes, and share a database and a bucket.
type twins struct {
	*testing.T
	one, two twin
	bucket   string
}

type twin struct {
	*Fleet
	*testing.T
	ann  *tenant
	life *state.Peers
}

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func newTwins(t *testing.T) *twins {
	w := &twins{T: t, bucket: t.TempDir()}
	common, err := state.OpenAt(t.TempDir())
	must(t, err)
	for _, into := range []*twin{&w.one, &w.two} {
		dir, err := state.OpenAt(t.TempDir())
		records, unopened := store.Open(t.Context(), common.Home())
		must(t, err, unopened)
		dir.Bucket, into.life = artifact.Folder(w.bucket), common.Peers()
		f := &Fleet{
			Store: records, Broker: &broker.Broker{Peers: into.life}, Logger: slog.New(slog.DiscardHandler), supervisor: &supervisor.Supervisor{State: dir},
			stopping: t.Context(), tenants: map[string]*tenant{}, log: &audit.Log{Append: func([]audit.Entry) error { return nil }},
		}
		f.changed.L = &f.mu
		f.config.Store(&Config{Policies: Policies{"*": {}}})
		f.openSnapshots()
		into.Fleet, into.T, into.ann = f, t, f.tenant("ann")
		t.Cleanup(func() { f.awaitIdle(into.ann); must(t, records.Close(), into.life.Close()) })
	}
	_, _, err = w.one.Store.CreateTenant(t.Context(), "ann")
	must(t, err)
	return w
}

func (f twin) save(r record) (*kept, error) {
	k, err := f.draft(f.ann, r)
	must(f.T, err)
	k.Sandbox, k.Tier = "box", contract.Container
	must(f.T, os.WriteFile(filepath.Join(k.PartsDir(), "files"), []byte("content"), 0o600), k.Close())
	return k, f.keep(f.ann, k)
}

func (f twin) pause() *kept {
	k, err := f.pauseOf(f.Context(), f.ann, "box")
	must(f.T, err)
	return k
}

func (w *twins) wantLeft(objects int) {
	w.Helper()
	for _, f := range []twin{w.one, w.two} {
		f.awaitIdle(f.ann)
	}
	var found []string
	must(w.T, filepath.WalkDir(w.bucket, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			found = append(found, path)
		}
		return err
	}))
	if inHand, err := w.two.Store.KeptInHand(w.Context()); len(found) != objects || len(inHand) > 0 || err != nil {
		w.Errorf("the bucket has %q, and %v are in hand (%v); want %d and none", found, inHand, err, objects)
	}
}

func TestRenamesAtOnceLoseNothing(t *testing.T) {
	w := newTwins(t)
	var work sync.WaitGroup
	for i := range 12 {
		f := []twin{w.one, w.two}[i%2]
		work.Go(func() {
			k, err := f.save(record{Kind: OfSnapshot, Named: true})
			if err == nil {
				err = f.name(t.Context(), f.ann, k, Naming{Name: "same", Tags: []string{fmt.Sprint(i / 2)}})
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	work.Wait()
	for _, f := range []twin{w.one, w.two} {
		all, err := f.Snapshots(t.Context(), "ann")
		if tags := f.Names("ann")["same"]; len(all) != 6 || len(tags) != 6 || err != nil {
			t.Errorf("got %d snapshots and %d tags, %v", len(all), len(tags), err)
		}
	}
	w.wantLeft(6)
	must(t, w.two.Delete(t.Context(), "ann", "same"), w.one.refresh(t.Context(), w.one.ann), w.one.sweepKept(t.Context()))
	if w.wantLeft(0); w.one.ann.catalog.bytes() > 0 || len(w.one.sharing.cached) > 0 {
		t.Error("the first still has some")
	}
}

func TestAPauseThatIsSpentNeverComesBack(t *testing.T) {
	w := newTwins(t)
	k, err := w.one.save(record{Kind: OfPause, Paused: &paused{Order: Order{Tier: contract.Container}}})
	must(t, err)
	here, there := &Sandbox{fleet: w.one.Fleet, saved: k}, &Sandbox{fleet: w.two.Fleet, saved: w.two.pause()}
	undo, err := here.spendPause()
	must(t, err)
	theirUndo, err := there.spendPause()
	if theirUndo(); err == nil || w.two.pause() != nil {
		t.Fatal("it can be resumed twice")
	}
	if undo(); w.two.pause() != there.saved {
		t.Fatal("a resume that failed has lost it")
	}
	_, err = here.spendPause()
	must(t, err, w.one.life.Close(), w.two.sweepKept(t.Context()))
	if w.wantLeft(0); w.two.pause() != nil {
		t.Error("it came back when its server died")
	}
}

func TestAPauseThatNoServerHasExpires(t *testing.T) {
	w := newTwins(t)
	k, err := w.one.save(record{Kind: OfPause, Paused: &paused{Order: Order{Tier: contract.Container}}})
	must(t, err)
	w.one.expireSnapshots(w.one.ann, time.Nanosecond)
	w.wantLeft(1)
	k.Created = k.Created.Add(-2 * tidyPeriod)
	w.one.expireSnapshots(w.one.ann, time.Nanosecond)
	w.wantLeft(0)
}

// A late bucket does something before each write.
type late struct {
	artifact.Bucket
	first func()
}

func (l late) Write(ctx context.Context, key string, fill func(io.Writer) error) error {
	l.first()
	return l.Bucket.Write(ctx, key, fill)
}

func TestASweepTakesOnlyTheDeads(t *testing.T) {
	w := newTwins(t)
	dir, dies := w.one.supervisor.State, false
	dir.Bucket = late{dir.Bucket, func() {
		if dies {
			must(t, w.one.life.Close())
		}
		must(t, w.two.sweepKept(t.Context()))
	}}
	w.one.openSnapshots()
	_, err := w.one.save(record{Kind: OfSnapshot})
	must(t, err)
	_, err = w.one.save(record{Kind: OfSnapshot, Named: true}) // and never gets its name
	must(t, err)
	dies = true
	k, err := w.one.save(record{Kind: OfSnapshot})
	if err == nil {
		t.Error("one that was taken for dead has committed what was swept")
	}
	must(t, w.one.dropKept(w.one.ann, k))
	w.wantLeft(1)
}

func TestTheCacheIsTrimmedOfWhatNobodyHolds(t *testing.T) {
	w := newTwins(t)
	made, err := w.one.save(record{Kind: OfSnapshot})
	must(t, err)
	for range 2 {
		k, done, err := w.two.use(t.Context(), w.two.ann, made.ID)
		must(t, err, w.two.fetch(t.Context(), w.two.ann, "", &supervisor.Restoring{From: k.Snapshot}))
		w.two.trimCache(0)
		must(t, k.Check("ann"))
		done()
		if w.two.trimCache(cachedRest); !k.IsCached() {
			t.Error("it went at once")
		}
		if w.two.trimCache(0); k.IsCached() {
			t.Error("it stayed")
		}
	}
}

// A row's body must never pass for a snapshot of another's.
func FuzzRecall(f *testing.F) {
	dir, err := state.OpenAt(f.TempDir())
	if err != nil {
		f.Fatal(err)
	}
	fleet := &Fleet{supervisor: &supervisor.Supervisor{State: dir}}
	fleet.openSnapshots()
	f.Add([]byte(`{"version": 1, "manifest": {"version": 1}, "image": {"layers": [{}]}}`))
	f.Add([]byte(`{"version": 2}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		if k := fleet.recall("ann", "snap", body); k.Tenant != "ann" || k.ID != "snap" || k.Err == nil && len(k.Owner) == 0 {
			t.Fatalf("got %+v", k.Manifest)
		}
	})
}
