//go:build linux

package store

import (
	"context"
	"io"
	"os"

	"github.com/hotcell-sandbox/hotcell/internal/image/oci"
)

// Described returns all but its layers' content. With that, [Store.Receive] makes it anew on another host.
func (i *Image) Described() oci.Image {
	return oci.Image{Digest: i.Digest, Env: i.Env, User: i.User, WorkDir: i.WorkDir, Layers: i.layers}
}

// Blob returns one of its layers, as it is stored.
func (i *Image) Blob(digest string) (io.ReadCloser, error) {
	return os.Open(i.store.blobPath(digest))
}

// Blobs gives layers by their digests.
type Blobs func(ctx context.Context, digest string) (io.ReadCloser, error)

// Receive puts an image in the cache of builds. Its description is trusted, and its layers are
// checked against that.
func (s *Store) Receive(ctx context.Context, described oci.Image, blobs Blobs) (*Image, error) {
	ref := reference{name: builtName(described.Digest), digest: described.Digest}
	return s.addBuilt(ctx, ref.name, func(w *work) (*Image, error) {
		if own, err := s.cached(ref, ""); own != nil || err != nil {
			return own, err
		} else if err := w.fetch(ctx, &described, received{open: blobs}, &tally{store: s, stage: Importing, image: ref.name}); err != nil {
			return nil, err
		}
		return w.commit(ctx, &record{Origin: FromStep, Image: described})
	})
}

// received is an [oci.Source] that has no manifest either.
type received struct {
	blobsOf
	open Blobs
}

func (r received) Blob(ctx context.Context, digest string) (io.ReadCloser, error) {
	return r.open(ctx, digest)
}
