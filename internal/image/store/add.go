//go:build linux

package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/hotcell-sandbox/hotcell/internal/image/oci"
	"github.com/hotcell-sandbox/hotcell/internal/image/ondisk"
	"github.com/hotcell-sandbox/hotcell/internal/image/registry"
	"github.com/hotcell-sandbox/hotcell/internal/linux/owners"
)

// Import copies the image at a path, or PATH:TAG, into the store for good. If name
// is empty it takes the one in the archive, or else the file's.
func (s *Store) Import(ctx context.Context, path, name string) (*Image, error) {
	from, err := s.parsePath(path)
	if err != nil {
		return nil, err
	}
	var to reference
	if name != "" {
		if to, err = parseNewName(name); err != nil {
			return nil, err
		}
	}
	image, err := s.add(ctx, from.name, func(w *work) (*Image, error) {
		return w.read(ctx, from, &record{Name: to.name, Origin: FromImport})
	})
	if err != nil {
		return nil, failed(ctx, "import", path, err)
	}
	return image, nil
}

func (s *Store) getPath(ctx context.Context, ref reference) (*Image, error) {
	// Taken first, so that a change during the copy shows the next time.
	fingerprint, err := ref.path.Fingerprint(ctx)
	if err != nil {
		return nil, err
	}
	if image, err := s.cached(ref, fingerprint); image != nil || err != nil {
		return image, err
	}
	return s.add(ctx, ref.name, func(w *work) (*Image, error) {
		if image, err := s.cached(ref, fingerprint); image != nil || err != nil {
			return image, err
		}
		return w.read(ctx, ref, &record{Name: ref.name, Origin: FromPath, Fingerprint: fingerprint})
	})
}

func (w *work) read(ctx context.Context, ref reference, r *record) (image *Image, err error) {
	w.report(Event{Stage: Importing, Image: ref.name})
	defer w.report(Event{Stage: Finished, Image: ref.name})
	err = ref.path.Read(ctx, w.scratch, w.limits, func(found ondisk.Found) error {
		if r.Image = *found.Image; r.Name == "" {
			chosen, err := nameFor(ref.path.Name, found.Name)
			if err != nil {
				return err
			}
			r.Name = chosen.name
		}
		return w.fetch(ctx, found.Image, found.Source, &tally{store: w.Store, stage: Importing, image: ref.name})
	})
	if err != nil {
		return nil, err
	}
	return w.commit(ctx, r)
}

func (s *Store) pull(ctx context.Context, ref reference, refresh bool) (*Image, error) {
	return s.add(ctx, ref.name, func(w *work) (*Image, error) {
		if !refresh {
			if image, err := s.cached(ref, ""); image != nil || err != nil {
				return image, err
			}
		} else if old, err := readRecord(s.namePath(ref.name)); err == nil && old.Origin == FromImport {
			return nil, fmt.Errorf("that name is an imported image's, which would be lost: first run `hotcell image rm %s`", ref.name)
		} else if err == nil && old.Origin == FromBuild {
			return nil, fmt.Errorf("that name is a built image's, which would be lost: first run `hotcell image rm %s`", ref.name)
		}
		return w.pull(ctx, s.client, ref, &record{Name: ref.name, Origin: FromRegistry})
	})
}

func (w *work) pull(ctx context.Context, client registry.Client, ref reference, r *record) (*Image, error) {
	w.report(Event{Stage: Pulling, Image: ref.name})
	defer w.report(Event{Stage: Finished, Image: ref.name})
	err := client.Pull(ctx, ref.remote, func(image *oci.Image, source oci.Source) error {
		r.Image = *image
		return w.fetch(ctx, image, source, &tally{store: w.Store, stage: Pulling, image: ref.name})
	})
	if err != nil {
		return nil, err
	}
	return w.commit(ctx, r)
}

func hintAtPath(text string, err error) error {
	if _, absent := os.Stat(text); absent == nil {
		return fmt.Errorf("%w; for the file or folder of that name, write ./%s", err, text)
	}
	return err
}

// add lets one process at a time fetch a name, and then makes room.
func (s *Store) add(ctx context.Context, name string, fetch func(*work) (*Image, error)) (*Image, error) {
	w, err := s.begin(ctx)
	if err != nil {
		return nil, err
	}
	defer w.end()
	unlock, err := s.lock(ctx, "name "+name)
	if err != nil {
		return nil, err
	}
	image, err := fetch(w)
	if unlock(); err == nil {
		w.evict(ctx)
	}
	return image, err
}

// commit makes an image whose blobs have been fetched part of the store. It gets its
// name, if any, only once it has unpacked, so a bad one displaces nothing.
func (w *work) commit(ctx context.Context, r *record) (*Image, error) {
	r.Version = formatVersion
	lease, err := w.enter(ctx, r)
	if err != nil {
		return nil, err
	}
	image := w.newImage(r.Name, &r.Image, lease)
	if w.owners != nil {
		// A host that will not map ids says nothing about the image.
		if err = image.ensureLayers(ctx, w.owners()); errors.Is(err, owners.ErrHelper) {
			err = nil
		}
	}
	if err == nil && r.Name != "" {
		err = w.name(ctx, r)
	}
	if err != nil {
		_ = image.Close() // it was only locked
		w.dropIfNameless(ctx, r)
		return nil, err
	}
	return image, nil
}

// enter adds an image with no name, and returns a lease on it.
func (w *work) enter(ctx context.Context, r *record) (*os.File, error) {
	unlock, err := w.lock(ctx, catalogue)
	if err != nil {
		return nil, err
	}
	defer unlock()
	for _, l := range r.Layers {
		// A sweep may have taken it just as it was claimed.
		if err := w.publish(l.Digest); err != nil {
			return nil, err
		}
	}
	// A record that is there stays, since others' leases are on that very file.
	lease, err := w.use(r.Digest)
	if errors.Is(err, fs.ErrNotExist) {
		if err = w.put(w.imagePath(r.Digest), r); err == nil {
			lease, err = w.use(r.Digest)
		}
	}
	return lease, err
}

func (w *work) name(ctx context.Context, r *record) error {
	unlock, err := w.lock(ctx, catalogue)
	if err != nil {
		return err
	}
	defer unlock()
	return w.put(w.namePath(r.Name), r)
}

// dropIfNameless does nothing after a cancel, so that the next try finds the blobs.
func (w *work) dropIfNameless(ctx context.Context, r *record) {
	if ctx.Err() != nil {
		return
	}
	// What it cannot remove, `hotcell image prune` does.
	for _, l := range r.Layers {
		_ = os.Remove(w.claim(l.Digest))
	}
	_, _ = w.sweep(ctx, func(s *sweep) error {
		for _, image := range s.images {
			if image.Digest == r.Digest && image.names == nil {
				return s.remove(image)
			}
		}
		return nil
	})
}
