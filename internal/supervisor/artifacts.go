package supervisor

import (
	"context"
	"errors"
	"io"
	"os"
	"sync/atomic"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/artifact"
)

// handOver gives the caller the patch, which may be nil, and then keeps it with the
// exports. If the disk has room for one copy, that is the one that was asked for.
func (b *Sandbox) handOver(ctx context.Context, made *madePatch) {
	undelivered := b.deliverPatch(ctx, made)
	unkept := b.keepArtifacts(ctx, made)
	if undelivered != nil && unkept == nil && made.Bytes > 0 {
		b.fallShort("cannot write the patch: %v: `hotcell artifact get %s` prints it", undelivered, b.receipt.ID)
	} else if undelivered != nil {
		b.fallShort("cannot write the patch: %v", undelivered)
	}
	if b.results.Tenant != "" && len(b.contract.Export) > 0 {
		unkept = errors.Join(unkept, os.RemoveAll(b.results.Out))
	}
	if onlyCopy := made != nil && made.Bytes > 0 && b.results.Patch == nil || b.results.Tenant != ""; unkept != nil && onlyCopy {
		b.fallShort("cannot keep the artifacts: %.500v", unkept)
	} else if unkept != nil {
		b.say("cannot keep the artifacts: %.500v", unkept)
	}
}

// keepArtifacts gives up, once ctx is canceled, on the exports alone, which have
// reached the caller already.
func (b *Sandbox) keepArtifacts(ctx context.Context, made *madePatch) error {
	var items []artifact.Item
	if made != nil && made.Bytes > 0 {
		items = append(items, artifact.Item{Kind: artifact.Patch, Size: made.Bytes, SHA256: made.sum})
	}
	for _, file := range b.receipt.Exports {
		items = append(items, artifact.Item{Kind: artifact.Export, Path: file.Path, Size: file.Size, SHA256: file.SHA256})
	}
	// What a session has kept lasts from its end, too.
	if len(items) == 0 && len(b.receipt.Artifacts) == 0 {
		return nil
	}
	return b.addArtifacts(ctx, items, func(item artifact.Item) (io.ReadCloser, error) {
		if item.Kind == artifact.Patch {
			return io.NopCloser(made.content()), nil
		} else if ctx.Err() != nil {
			return nil, errors.New("interrupted")
		}
		return b.out.Open(item.Path)
	})
}

// addArtifacts adds to the sandbox's, all of which then last for its retention from now.
func (b *Sandbox) addArtifacts(ctx context.Context, items []artifact.Item, open func(artifact.Item) (io.ReadCloser, error)) error {
	if b.results.Room != nil && len(items) > 0 {
		done, err := b.results.Room(artifact.Run{Items: items}.Footprint())
		if err != nil {
			return err
		}
		defer done()
	}
	store := b.state.ArtifactsOf(b.results.Tenant)
	// First, in case what has expired fills the disk. A server prunes by itself.
	if b.results.Tenant == "" {
		_ = store.PruneIfDue(ctx, time.Now()) // `hotcell artifact prune` says what is in its way
	}
	expires := time.Now().Add(time.Duration(b.contract.Retention))
	return store.Keep(context.WithoutCancel(ctx), b.tenant(), b.ID(), expires, items, open)
}

// deliverPatch gives up, after a cancel, on a caller who has stopped taking it.
func (b *Sandbox) deliverPatch(ctx context.Context, made *madePatch) error {
	if made == nil || b.results.Patch == nil {
		return nil
	}
	content, done := &movingReader{Reader: made.content()}, make(chan error, 1)
	go func() { done <- b.results.Patch(content) }()
	for {
		select {
		case err := <-done:
			return err
		case <-time.After(Grace):
			if !content.moved.Swap(false) && (ctx.Err() != nil || b.isHurried()) {
				return errors.New("nothing is reading it")
			}
		}
	}
}

type movingReader struct {
	io.Reader
	moved atomic.Bool
}

func (r *movingReader) Read(p []byte) (int, error) {
	r.moved.Store(true)
	return r.Reader.Read(p)
}
