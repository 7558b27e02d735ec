//go:build linux && shared

package artifact_test

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"runtime"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hotcell-sandbox/hotcell/internal/artifact"
	"github.com/hotcell-sandbox/hotcell/internal/bucket"
	"github.com/hotcell-sandbox/hotcell/test/harness"
)

func TestConnect(t *testing.T) {
	weed := harness.SharedBucket(t)
	client, err := weed.Client("connect")
	harness.Must(t, err)
	connect := func(url string) error {
		at, err := bucket.Parse(url)
		harness.Must(t, err)
		_, err = bucket.Connect(t.Context(), at)
		return err
	}
	harness.Must(t, connect(weed.URL("connect")))
	harness.Equal(t, "what it left", len(harness.Keys(t, client, "")), 0)
	if err := connect("s3://mistyped?endpoint=http://" + weed.Address); !strings.Contains(fmt.Sprint(err), "create the bucket") {
		t.Errorf("got %v", err)
	}
	t.Setenv("AWS_SECRET_ACCESS_KEY", "wrong")
	if err := connect(weed.URL("connect")); !strings.Contains(fmt.Sprint(err), "check the credentials") {
		t.Errorf("got %v", err)
	}
}

func TestAListingOfSeveralPages(t *testing.T) {
	b := artifact.NewBucket(t)
	var writes errgroup.Group
	writes.SetLimit(4)
	for i := range 1010 {
		writes.Go(func() error {
			return b.Write(t.Context(), fmt.Sprint("many/", i), func(io.Writer) error { return nil })
		})
	}
	harness.Must(t, errors.Join(writes.Wait(), b.Write(t.Context(), "many-more", func(io.Writer) error { return nil })))
	objects, err := b.List(t.Context(), "many/")
	harness.Must(t, errors.Join(err, b.Remove(t.Context(), "many/")))
	harness.Equal(t, "listed", len(objects), 1010)
	harness.Equal(t, "left", fmt.Sprint(harness.Keys(t, b.(*bucket.S3), "")), "[many-more]")
}

// A dying reader ends its goroutine, so that as after a crash nothing is cleaned up.
type dying struct{}

func (dying) Read([]byte) (int, error) { runtime.Goexit(); return 0, nil }

func TestLargeContent(t *testing.T) {
	content := make([]byte, 17<<20)
	_, _ = rand.Read(content)
	b, item := artifact.NewBucket(t), artifact.Item{Kind: artifact.Export, Size: int64(len(content)), SHA256: fmt.Sprintf("%x", sha256.Sum256(content))}
	store := artifact.InBucket(b)
	keep := func(run string, from ...io.Reader) (err error) {
		done := make(chan struct{})
		go func() {
			defer close(done)
			err = store.Keep(t.Context(), "ann", run, time.Now().Add(99*time.Hour), []artifact.Item{item}, func(artifact.Item) (io.ReadCloser, error) {
				return io.NopCloser(io.MultiReader(from...)), nil
			})
		}()
		<-done
		return err
	}
	crash := func(run string) { harness.Must(t, keep(run, bytes.NewReader(content[:9<<20]), dying{})) }
	wantUnfinished := func(when string, want int) {
		t.Helper()
		count := 0
		harness.Must(t, b.Abort(t.Context(), "", func(artifact.Object) bool { count++; return false }))
		harness.Equal(t, "uploads "+when, count, want)
	}
	if err := keep("failed", bytes.NewReader(content[:9<<20]), iotest.ErrReader(fs.ErrClosed)); !errors.Is(err, fs.ErrClosed) {
		t.Errorf("got %v", err)
	}
	wantUnfinished("after a failure", 0)
	crash("one")
	crash("two")
	harness.Must(t, store.PruneTenant(t.Context(), "ann", time.Now()))
	harness.Must(t, store.Abandon(t.Context(), "ann", "one"))
	wantUnfinished("that may be a live run's", 2)
	harness.Must(t, store.Abandon(t.Context(), "ann", "two"))
	wantUnfinished("of the dead", 0)
	crash("three")
	harness.Must(t, store.PruneTenant(t.Context(), "ann", time.Now().Add(25*time.Hour)))
	wantUnfinished("after a day", 0)
	crash("four")
	harness.Must(t, store.Erase(t.Context(), "ann"))
	wantUnfinished("after an erasure", 0)

	harness.Must(t, keep("whole", bytes.NewReader(content)))
	kept, err := store.Open(t.Context(), "ann", item.SHA256)
	harness.Must(t, err)
	defer kept.Close()
	if got, err := io.ReadAll(kept); err != nil || !bytes.Equal(got, content) {
		t.Errorf("got %d bytes, %v", len(got), err)
	}
}
