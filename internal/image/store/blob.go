//go:build linux

package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/docker/go-units"
	"golang.org/x/sync/errgroup"

	"github.com/hotcell-sandbox/hotcell/internal/image/oci"
	"github.com/hotcell-sandbox/hotcell/internal/stream"
)

const parallelDownloads = 4

// fetch gets the blobs that the store lacks, and claims them all.
func (w *work) fetch(ctx context.Context, image *oci.Image, source oci.Source, progress *tally) error {
	for _, l := range image.Layers {
		if l.Size > w.limits.Bytes-progress.total {
			return fmt.Errorf("its layers are larger than the %s that are allowed", units.BytesSize(float64(w.limits.Bytes)))
		}
		progress.total += l.Size
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelDownloads)
	for _, l := range image.Layers {
		group.Go(func() error { return w.fetchBlob(ctx, l, source, progress) })
	}
	return group.Wait()
}

// claim is a work's own link to a blob that no record may list yet. A sweep
// leaves such a blob.
func (w *work) claim(digest string) string { return w.scratch + "/" + oci.Hex(digest) }

// claimed returns the names of all that works hold. A blob's count of links would
// not do, since other stores may have some.
func (s *Store) claimed() (names []string) {
	works, _ := os.ReadDir(s.path(workDir)) // a claim that is missed is published again
	for _, w := range works {
		held, _ := os.ReadDir(s.path(workDir, w.Name()))
		for _, entry := range held {
			names = append(names, entry.Name())
		}
	}
	return names
}

func (w *work) publish(digest string) error { return link(w.claim(digest), w.blobPath(digest)) }

func link(from, to string) error {
	if err := os.Link(from, to); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

func (w *work) fetchBlob(ctx context.Context, l oci.Layer, source oci.Source, progress *tally) error {
	unlock, err := w.lock(ctx, "blob "+l.Digest)
	if err != nil {
		return err
	}
	defer unlock()
	if err := link(w.blobPath(l.Digest), w.claim(l.Digest)); !errors.Is(err, fs.ErrNotExist) {
		progress.add(l.Size)
		return err
	}
	body, err := source.Blob(ctx, l.Digest)
	if err != nil {
		return err
	}
	defer body.Close()
	file, err := os.CreateTemp(w.scratch, "blob")
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err := io.Copy(io.MultiWriter(file, progress), oci.Verify(stream.Cancelable(ctx, body), l.Digest, l.Size)); err != nil {
		return err
	}
	if err := w.seal(file); err != nil {
		return err
	}
	if err := os.Rename(file.Name(), w.claim(l.Digest)); err != nil {
		return err
	}
	return w.publish(l.Digest)
}
