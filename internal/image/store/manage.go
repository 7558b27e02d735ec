//go:build linux

package store

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/hostfs"
	"github.com/hotcell-sandbox/hotcell/internal/image/oci"
)

// ShortDigest is how many digits of a digest are enough for [Store.Remove].
const ShortDigest = 12

// An Entry is one name of an image.
type Entry struct {
	// Name is empty if every name that the image had has passed to another.
	Name   string `json:"name"`
	Digest string `json:"digest"`
	Origin Origin `json:"origin"`
	// Bytes counts its blobs and unpacked layers, those that it shares included.
	Bytes    int64     `json:"bytes"`
	LastUsed time.Time `json:"last_used"`
	InUse    bool      `json:"in_use"`
}

// A Listing is what the store holds.
type Listing struct {
	// Images are most recently used first.
	Images []Entry `json:"images"`
	// Steps counts the images that only the cache of builds holds, which are not listed.
	Steps int `json:"steps"`
	// Bytes counts what is shared once.
	Bytes    int64 `json:"bytes"`
	MaxBytes int64 `json:"max_bytes"`
}

// List changes nothing.
func (s *Store) List(ctx context.Context) (*Listing, error) {
	listing := &Listing{Images: []Entry{}, MaxBytes: s.maxBytes}
	if !hostfs.Exists(s.path(workDir)) { // the last folder to be made
		return listing, nil
	}
	unlock, err := s.lock(ctx, catalogue)
	if err != nil {
		return nil, err
	}
	defer unlock()
	v, err := s.survey()
	if err != nil {
		return nil, err
	}
	listing.Bytes = v.bytes
	for _, image := range slices.Backward(v.images) {
		if image.onlyCached() {
			listing.Steps++
			continue
		}
		entry := Entry{Digest: image.Digest, Origin: image.Origin, LastUsed: image.used.UTC(), InUse: true}
		if file, err := seize(s.imagePath(image.Digest)); err == nil {
			entry.InUse = false
			_ = hostfs.Unlock(file)
		}
		for _, p := range slices.Concat(image.blobs, image.layers) {
			entry.Bytes += p.bytes
		}
		names := image.given()
		if len(names) == 0 {
			listing.Images = append(listing.Images, entry)
		}
		slices.SortFunc(names, func(a, b *record) int { return cmp.Compare(a.Name, b.Name) })
		for _, r := range names {
			entry.Name, entry.Origin = r.Name, r.Origin
			listing.Images = append(listing.Images, entry)
		}
	}
	return listing, nil
}

// Remove removes a name, and with the last one the image. A digest, or its first
// digits, removes the image with all its names. An image in use is refused.
func (s *Store) Remove(ctx context.Context, text string) error {
	ref, malformed := s.parse(text)
	digits := oci.Hex(cmp.Or(ref.digest, text))
	_, err := s.change(ctx, func(s *sweep) error {
		var byDigest []*stored
		for _, image := range s.images {
			if ref.digest == "" && slices.ContainsFunc(image.names, func(r *record) bool { return r.Name == ref.name }) {
				if len(image.given()) > 1 {
					return os.Remove(s.namePath(ref.name))
				}
				return s.remove(image)
			}
			if len(digits) >= ShortDigest && strings.HasPrefix(oci.Hex(image.Digest), digits) {
				byDigest = append(byDigest, image)
			}
		}
		switch len(byDigest) {
		case 0:
			return cmp.Or(malformed, errors.New("it is not in the cache: see `hotcell image list`"))
		case 1:
			return s.remove(byDigest[0])
		}
		return errors.New("several digests start so: give more digits")
	})
	if err != nil {
		return failed(ctx, "remove", text, err)
	}
	return nil
}

// Pruned is what [Store.Prune] removed.
type Pruned struct {
	Images int
	Bytes  int64
}

// Prune removes the images that have no name, the cache of builds, and what interrupted
// work has left. With all, it removes every image, imported or not. Those in use always stay.
func (s *Store) Prune(ctx context.Context, all bool) (Pruned, error) {
	return s.removeEach(ctx, func(image *stored) bool { return all || len(image.given()) == 0 })
}

// Forget removes what only the cache of builds holds, unless it has been used since a time,
// or keep wants it. Keep is given names as [Store.Derive] returns them, and must not use the store.
func (s *Store) Forget(ctx context.Context, keep func(name string) bool, unusedSince time.Time) error {
	_, err := s.removeEach(ctx, func(image *stored) bool {
		return image.onlyCached() && image.used.Before(unusedSince) && !keep(builtName(image.Digest))
	})
	return err
}

// Bytes returns what its blobs, unpacked layers and records take. It reads no record.
func (s *Store) Bytes(ctx context.Context) (int64, error) {
	if !hostfs.Exists(s.path(workDir)) {
		return 0, nil
	}
	unlock, err := s.lock(ctx, catalogue)
	if err != nil {
		return 0, err
	}
	defer unlock()
	v, err := s.surveyParts()
	for _, dir := range []string{imagesDir, namesDir} {
		err = errors.Join(err, each(s.path(dir), func(_ string, info fs.FileInfo) error {
			v.bytes += max(info.Size(), 4096)
			return nil
		}))
	}
	return v.bytes, err
}

func (s *Store) removeEach(ctx context.Context, unwanted func(*stored) bool) (pruned Pruned, err error) {
	pruned.Bytes, err = s.change(ctx, func(s *sweep) error {
		for _, image := range s.images {
			if !unwanted(image) {
				continue
			}
			if err := s.remove(image); err == nil {
				pruned.Images++
			} else if !errors.Is(err, errInUse) {
				return err
			}
		}
		return nil
	})
	return pruned, err
}

func (s *Store) change(ctx context.Context, choose func(*sweep) error) (freed int64, err error) {
	w, err := s.begin(ctx)
	if err != nil {
		return 0, err
	}
	defer w.end()
	return w.sweep(ctx, choose)
}
