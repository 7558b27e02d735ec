package artifact

import (
	"context"
	"errors"
	"fmt"
	"io"
	"testing"
	"time"
)

var past = time.Unix(1, 0)

func (f *fixture) prune(now time.Time) Pruned {
	f.Helper()
	pruned, err := f.Prune(f.Context(), now)
	f.check(err)
	return pruned
}

func TestExpiry(t *testing.T) {
	f := newFixture(t)
	f.keep("old", past, "own", "shared")
	f.keep("new", future, "shared")
	f.check(f.Keep(t.Context(), "other", "theirs", past, exports("shared"), openPath))
	if _, err := f.read(localTenant, digest("own")); !errors.Is(err, ErrNotFound) {
		t.Errorf("before a prune: got %v", err)
	}
	if got, want := f.prune(time.Now()), (Pruned{Runs: 2, Files: 2, Bytes: 9}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	f.wantFiles("new.json", digest("shared"))
}

func TestPruneIfDue(t *testing.T) {
	f, now := newFixture(t), time.Now()
	f.check(f.PruneIfDue(t.Context(), now))
	f.keep("old", past, "a")
	f.check(f.PruneIfDue(t.Context(), now.Add(59*time.Minute)))
	f.wantFiles("old.json", digest("a"))
	f.check(f.PruneIfDue(t.Context(), now.Add(61*time.Minute)))
	f.wantFiles()
}

func TestAbandonTakesOnlyADeadRunsOwn(t *testing.T) {
	f := newFixture(t)
	f.check(f.writeJSON(t.Context(), local.pending()+"dead.json", Run{Version: manifestVersion, ID: "dead", Items: exports("own", "shared")}))
	f.check(f.writeJSON(t.Context(), local.pending()+"dead2.json", Run{Version: manifestVersion, ID: "dead2", Items: exports("shared")}))
	for _, key := range []string{local.runs() + "dead.json", local.pending() + "dead.json", local.blob(digest("own")), local.blob(digest("shared"))} {
		f.plant(key+".1.tmp", "")
	}
	f.check(f.Abandon(t.Context(), localTenant, "dead"))
	f.wantFiles("dead2.json", digest("shared")+".1.tmp")
	f.check(f.Abandon(t.Context(), localTenant, "dead2"))
	f.wantFiles()
}

func TestACrashsLeftoversGoAfterADay(t *testing.T) {
	f := newFixture(t)
	f.keep("one", future, "a")
	manifest, err := f.readAll(t.Context(), local.runs()+"one.json")
	f.check(errors.Join(err, f.remove(t.Context(), local.runs()+"one.json")))
	f.plant(local.pending()+"one.json", string(manifest))
	f.plant(local.runs()+"cut.json", `{"vers`)
	f.plant(local.runs()+"r.json.1.tmp", "")
	f.plant(local.doomed()+"d.json", "[]")
	f.plant(local.blob(digest("b"))+".1.tmp", "")
	f.plant(prunedKey+".1.tmp", "")
	if runs, err := f.List(t.Context(), localTenant); len(runs) > 0 || err != nil {
		t.Errorf("got %v, %v", runs, err)
	}
	if got := f.prune(time.Now()); got != (Pruned{}) {
		t.Errorf("work that may be under way was removed: %+v", got)
	}
	f.prune(time.Now().Add(25 * time.Hour))
	f.wantFiles()
}

func TestANewerManifestStopsAPrune(t *testing.T) {
	f := newFixture(t)
	f.keep("one", future, "a")
	f.plant(local.runs()+"one.json", `{"expires":7,"version":3}`)
	if _, err := f.Prune(t.Context(), time.Now().Add(25*time.Hour)); !errors.Is(err, errNewer) {
		t.Errorf("got %v", err)
	}
	f.wantFiles("one.json", digest("a"))
}

func TestAPruneInTheMiddleOfAKeep(t *testing.T) {
	f := newFixture(t)
	f.keep("old", past, "reused")
	f.check(f.Keep(t.Context(), localTenant, "new", future, exports("reused", "a", "b"), func(item Item) (io.ReadCloser, error) {
		f.prune(time.Now())
		return openPath(item)
	}))
	f.wantKept("reused", "a", "b")
}

// A hook runs before each operation that a prune makes.
type hook struct {
	Bucket
	run func()
}

func (h hook) List(ctx context.Context, prefix string) ([]Object, error) {
	h.run()
	return h.Bucket.List(ctx, prefix)
}

func (h hook) Open(ctx context.Context, key string) (io.ReadCloser, error) {
	h.run()
	return h.Bucket.Open(ctx, key)
}

func (h hook) Write(ctx context.Context, key string, fill func(io.Writer) error) error {
	h.run()
	return h.Bucket.Write(ctx, key, fill)
}

func (h hook) Remove(ctx context.Context, key string) error {
	h.run()
	return h.Bucket.Remove(ctx, key)
}

func TestAKeepAtEachStepOfAPrune(t *testing.T) {
	steps := func(f *fixture, at int, do func()) (count int) {
		_, err := (&Store{hook{f.bucket, func() {
			if count++; count == at {
				do()
			}
		}}}).Prune(t.Context(), time.Now())
		f.check(err)
		return count
	}
	f := newFixture(t)
	f.keep("old", past, "a")
	last, copies := steps(f, 0, nil), 0
	for at := 1; at <= last; at++ {
		f.keep("old", past, "a")
		kept := false
		steps(f, at, func() { f.keep("new", future, "a"); kept = true })
		if kept {
			f.wantKept("a")
		}
		if _, err := f.bucket.Size(t.Context(), local.ownCopy(digest("a"), "new")); err == nil {
			copies++
		}
		f.prune(future)
	}
	if f.wantFiles(); copies == 0 {
		t.Error("no Keep came between the announcement and the removal")
	}
}

// The manifest that a prune has read is replaced, on S3 within the second that is its time.
func TestALaterKeepAtEachStepOfAPrune(t *testing.T) {
	for at, reached := 1, true; reached; at++ {
		f, count := newFixture(t), 0
		f.keep("old", past, "a")
		f.keep("session", future, "b")
		_, err := InBucket(hook{f.bucket, func() {
			if count++; count == at {
				f.keep("session", future, "a")
			}
		}}).Prune(t.Context(), time.Now())
		f.check(err)
		if reached = count >= at; reached {
			f.wantKept("a", "b")
		}
	}
}

func TestKeepsAndPrunesAtOnce(t *testing.T) {
	f := newFixture(t)
	other := InBucket(f.bucket)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	done := make(chan error)
	go func() {
		var err error
		for err == nil && ctx.Err() == nil {
			_, err = other.Prune(context.WithoutCancel(ctx), time.Now())
		}
		done <- err
	}()
	for i := range 100 {
		f.keep("old", past, fmt.Sprint(i), fmt.Sprint(i+1), fmt.Sprint(i+2))
		f.keep("new", future, fmt.Sprint(i))
		f.wantKept(fmt.Sprint(i))
	}
	stop()
	f.check(<-done)
}
