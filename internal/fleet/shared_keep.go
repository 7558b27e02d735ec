package fleet

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/artifact"
	"github.com/hotcell-sandbox/hotcell/internal/image/oci"
	"github.com/hotcell-sandbox/hotcell/internal/store"
)

// A sharedImage is the one that a tenant has built, and on which a snapshot rests. It is stored.
type sharedImage struct {
	oci.Image
	// Objects has the name in the bucket of each layer, by its digest.
	Objects map[string]string `json:"objects"`
}

func layerKey(tenant, object string) string { return artifact.PrefixOf(tenant) + "layers/" + object }

// publish puts a snapshot that is in the cache in every server's catalog. After an error it is to be dropped.
func (f *Fleet) publish(t *tenant, k *kept) error {
	ctx := context.Background() // also for a pause, while the server stops
	built, err := f.openBuilt(ctx, t.name, k.Lineage.Built)
	if err != nil {
		return err
	}
	defer built.close()
	var digests []string
	for _, l := range built.Layers {
		digests = append(digests, l.Digest)
	}
	t.catalog.Lock()
	k.hasRow, t.catalog.inHand[k.ID] = true, k
	t.catalog.Unlock()
	var objects map[string]string
	err = f.asOwner(func(ctx context.Context, self string) (err error) {
		objects, err = f.Store.BeginKept(ctx, k.row(), self, digests)
		return err
	})
	var written []string
	var size int64
	for _, l := range built.Layers {
		if object := objects[l.Digest]; err == nil && strings.HasSuffix(object, k.ID) && !slices.Contains(written, object) {
			written, size = append(written, object), size+l.Size
			err = f.sharing.bucket.Write(ctx, layerKey(t.name, object), built.copier(l.Digest))
		}
	}
	if err == nil {
		err = f.noteStored(t, size)
	}
	if t.catalog.Lock(); k.Lineage.Built != "" {
		k.image = &sharedImage{built.Image, objects}
	}
	t.catalog.Unlock()
	body := keptBody{Version: keptVersion, Image: k.image}
	if err == nil {
		body.Manifest, err = k.Upload(ctx)
	}
	if err != nil {
		k.strays = written
	} else if err = f.commit(k, &body); errors.Is(err, store.ErrOvertaken) {
		k.strays = written // this server was taken for dead, and may have written them after the sweep
	} else if err == nil {
		f.noteCached(t, k)
		_ = f.refresh(ctx, t) // it is committed all the same, and the next use brings it into the catalog
	}
	return f.unshared(ctx, err)
}

func (f *Fleet) commit(k *kept, body *keptBody) error {
	text, err := json.Marshal(body)
	if err != nil {
		return err
	}
	var sandbox string
	if k.Paused != nil {
		sandbox = k.Sandbox
	}
	for began := time.Now(); ; time.Sleep(100 * time.Millisecond) {
		err := f.asOwner(func(ctx context.Context, _ string) error {
			return f.Store.CommitKept(ctx, k.row(), sandbox, k.Named, text)
		})
		// A sandbox should not go on while its pause may be on record. An outage that lasts a lease ends it anyway.
		inDoubt := sandbox != "" && f.Replica.Shares && (store.IsAway(err) || errors.Is(err, context.DeadlineExceeded))
		if !inDoubt || f.isCutOff() || time.Since(began) > f.Replica.Lease {
			return err
		}
	}
}

// spendPause comes before a paused sandbox goes on. From then no server resumes it from that snapshot,
// even if this one dies before it has removed that. If the sandbox does not go on after all, undo is
// to be called, as it is after an error.
func (b *Sandbox) spendPause() (undo func(), _ error) {
	b.mu.Lock()
	f, k := b.fleet, b.saved
	if b.mu.Unlock(); k == nil || !k.hasRow {
		return func() {}, nil
	}
	k.spending.Lock()
	defer k.spending.Unlock()
	k.spent = true
	err := f.asOwner(func(ctx context.Context, self string) error { return f.Store.TakeKept(ctx, k.row(), self) })
	if errors.Is(err, store.ErrOvertaken) {
		err = refuse(Conflict, "sandbox %s has just been resumed or killed through another server: try again", b.ID)
	}
	return func() {
		k.spending.Lock()
		k.spent = false
		if k.spending.Unlock(); f.putBack(k) != nil {
			f.later(k.row(), func() error { return f.putBack(k) })
		}
	}, f.unshared(context.Background(), err)
}

func (f *Fleet) putBack(k *kept) error {
	k.spending.Lock()
	defer k.spending.Unlock()
	if k.spent {
		return nil
	}
	return unlessOvertaken(f.asOwner(func(ctx context.Context, self string) error {
		return f.Store.PutBackKept(ctx, k.row(), self, k.Sandbox)
	}))
}

func unlessOvertaken(err error) error {
	if errors.Is(err, store.ErrOvertaken) {
		return nil
	}
	return err
}

// A builtImage stays in its workshop until it is closed.
type builtImage struct {
	oci.Image
	blob  func(digest string) (io.ReadCloser, error)
	close func()
}

func (i *builtImage) copier(digest string) func(io.Writer) error {
	return func(w io.Writer) error {
		content, err := i.blob(digest)
		if err != nil {
			return err
		}
		defer content.Close()
		_, err = io.Copy(w, content)
		return err
	}
}
