//go:build linux

package fleet

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"syscall"

	"github.com/hotcell-sandbox/hotcell/internal/artifact"
	"github.com/hotcell-sandbox/hotcell/internal/image/store"
	"github.com/hotcell-sandbox/hotcell/internal/linux/owners"
)

func removeOwned(path string) error { return owners.Remove(path) }

// openBuilt returns an image of the tenant's workshop, or an empty one for no name.
func (f *Fleet) openBuilt(ctx context.Context, tenant, name string) (*builtImage, error) {
	if name == "" {
		return &builtImage{close: func() {}}, nil
	}
	images, err := f.imagesOf(tenant)()
	if err != nil {
		return nil, err
	}
	image, err := images.Get(ctx, name)
	if err != nil {
		return nil, err
	}
	return &builtImage{image.Described(), image.Blob, func() { _ = image.Close() }}, nil // it was only locked
}

// fetchBuilt brings an image from the bucket, if the workshop lacks it and some snapshot has it.
func (f *Fleet) fetchBuilt(ctx context.Context, t *tenant, name string) error {
	if f.sharing == nil {
		return nil
	} else if here, err := f.openBuilt(ctx, t.name, name); err == nil {
		here.close()
		return nil
	}
	var shared *sharedImage
	t.catalog.Lock()
	for _, k := range t.catalog.kept {
		if k.Lineage.Built == name && k.image != nil {
			shared = k.image
		}
	}
	if t.catalog.Unlock(); shared == nil {
		return nil // whoever asks the workshop for it is told
	}
	var size int64
	for _, l := range shared.Layers {
		size += l.Size
	}
	if f.isShortOf(size) {
		return refuse(Unavailable, "the server's disk has no room for the template just now: try again later")
	}
	images, err := f.imagesOf(t.name)()
	var image *store.Image
	if err == nil {
		image, err = images.Receive(ctx, shared.Image, func(ctx context.Context, digest string) (io.ReadCloser, error) {
			content, err := f.sharing.bucket.Open(ctx, layerKey(t.name, shared.Objects[digest]))
			if errors.Is(err, fs.ErrNotExist) {
				err = fmt.Errorf("the layer %s is missing", digest)
			}
			return content, err
		})
	}
	if _, ofHost := errors.AsType[syscall.Errno](err); err == nil {
		return image.Close()
	} else if ofHost || ctx.Err() != nil || errors.Is(err, artifact.ErrBucket) {
		return f.unshared(ctx, err)
	}
	return refuse(Unenforceable, "the template's image in the bucket is damaged: %v: delete all that rests on it, and build it again", err)
}
