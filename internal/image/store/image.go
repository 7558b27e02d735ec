//go:build linux

package store

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/internal/hostfs"
	"github.com/hotcell-sandbox/hotcell/internal/image/oci"
)

// An Image is in use, and so stays in the store, until it is closed or its process ends.
type Image struct {
	// Name is the reference in its usual form, or an absolute path. Digest is what
	// NAME@DIGEST finds it by.
	Name, Digest  string
	Env           []string
	User, WorkDir string

	store  *Store
	layers []oci.Layer
	lease  *os.File
}

// Close lets the image be evicted or removed.
func (i *Image) Close() error { return hostfs.Unlock(i.lease) }

// Get returns an image from the cache, or else pulls it or reads its path. A tag
// that is cached is not looked up again.
func (s *Store) Get(ctx context.Context, ref string) (*Image, error) { return s.get(ctx, ref, false) }

// Pull is [Store.Get], but asks the registry what a tag means now.
func (s *Store) Pull(ctx context.Context, ref string) (*Image, error) { return s.get(ctx, ref, true) }

func (s *Store) get(ctx context.Context, text string, refresh bool) (*Image, error) {
	if digits, ok := strings.CutPrefix(text, builtPrefix); ok && oci.CheckDigest("sha256:"+digits) == nil {
		return s.getBuilt("sha256:" + digits)
	}
	ref, err := s.parse(text)
	if err != nil {
		return nil, err
	}
	if ref.remote == nil {
		image, err := s.getPath(ctx, ref)
		if err != nil {
			return nil, failed(ctx, "read", text, err)
		}
		return image, nil
	}
	if !refresh {
		if image, err := s.cached(ref, ""); image != nil || err != nil {
			return image, err
		}
	}
	image, err := s.pull(ctx, ref, refresh)
	if err != nil {
		return nil, failed(ctx, "pull", text, hintAtPath(text, err))
	}
	return image, nil
}

// cached returns nil if the image is not there, or its path has changed.
func (s *Store) cached(ref reference, fingerprint string) (image *Image, err error) {
	var r *record
	var lease *os.File
	if ref.digest != "" {
		if lease, err = s.use(ref.digest); err == nil {
			if r, err = decodeRecord(lease); err != nil {
				_ = hostfs.Unlock(lease)
			}
		}
	} else if r, err = readRecord(s.namePath(ref.name)); err == nil {
		if r.Fingerprint != fingerprint {
			return nil, nil
		}
		lease, err = s.use(r.Digest)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return s.newImage(ref.name, &r.Image, lease), nil
}

// use takes a lease on an image, and notes the time for eviction.
func (s *Store) use(digest string) (*os.File, error) {
	lease, err := hold(s.imagePath(digest), unix.LOCK_SH)
	if err == nil {
		_ = unix.UtimesNano(lease.Name(), nil) // at worst it is evicted early
	}
	return lease, err
}

func (s *Store) newImage(name string, i *oci.Image, lease *os.File) *Image {
	return &Image{Name: name, Digest: i.Digest, Env: i.Env, User: i.User, WorkDir: i.WorkDir, store: s, layers: i.Layers, lease: lease}
}
