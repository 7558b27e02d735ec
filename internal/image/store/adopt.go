//go:build linux

package store

import (
	"context"
	"errors"
	"io"
	"os"

	"github.com/hotcell-sandbox/hotcell/internal/image/registry"
)

// Adopt puts an image of any store in this one's cache of builds, and returns it under a
// name like those of [Store.Derive]. Blobs are linked where they can be, and else copied.
func (s *Store) Adopt(ctx context.Context, image *Image) (*Image, error) {
	if own, err := s.cached(reference{name: builtName(image.Digest), digest: image.Digest}, ""); own != nil || err != nil {
		return own, err
	}
	own, err := s.addBuilt(ctx, builtName(image.Digest), func(w *work) (*Image, error) {
		r := &record{Origin: FromStep, Image: image.Described()}
		for _, l := range r.Layers {
			_ = link(image.store.blobPath(l.Digest), w.blobPath(l.Digest)) // what is not linked is fetched
		}
		defer s.report(Event{Stage: Finished, Image: image.Name})
		if err := w.fetch(ctx, &r.Image, blobsOf{image.store}, &tally{store: s, stage: Importing, image: image.Name}); err != nil {
			return nil, err
		}
		return w.commit(ctx, r)
	})
	if err != nil {
		return nil, failed(ctx, "copy", image.Name, err)
	}
	return own, nil
}

// blobsOf is a store as an [oci.Source].
type blobsOf struct{ *Store }

func (b blobsOf) Blob(_ context.Context, digest string) (io.ReadCloser, error) {
	return os.Open(b.blobPath(digest))
}

func (blobsOf) Manifest(context.Context, string) (io.ReadCloser, error) {
	return nil, errors.ErrUnsupported
}

// PullAs pulls into the cache of builds, reads no path, and always asks the registry. With a caller's
// own login, which is not kept, it uses none of the host's credentials or mirrors. A blob that the store
// has is not fetched, so the store must be that caller's alone.
func (s *Store) PullAs(ctx context.Context, text string, login *registry.Login) (*Image, error) {
	ref, err := parseName(text)
	if err != nil {
		return nil, err
	}
	client := s.client
	client.Login = login
	image, err := s.add(ctx, ref.name, func(w *work) (*Image, error) {
		return w.pull(ctx, client, ref, &record{Origin: FromStep})
	})
	if err != nil {
		return nil, failed(ctx, "pull", text, err)
	}
	image.Name = ref.name
	return image, nil
}

// Pulled reports whether a name stands for an image that has come from a registry.
func (s *Store) Pulled(text string) bool {
	ref, err := parseName(text)
	if err != nil {
		return false
	}
	r, err := readRecord(s.namePath(ref.name))
	return err == nil && r.Origin == FromRegistry
}
