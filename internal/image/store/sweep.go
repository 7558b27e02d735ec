//go:build linux

package store

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/internal/hostfs"
)

var errInUse = errors.New("a sandbox or a pull is using it: try again when that has ended")

// A sweep removes things, under the catalogue's lock. It only moves blobs and
// layers to its work's folder, so the slow part is done after the lock is freed.
type sweep struct {
	*work
	*inventory
	// seized are the images that nobody may start to use until the sweep is over.
	seized []*os.File
	moved  int
}

// sweep drops what no image needs, and calls choose to drop more.
func (w *work) sweep(ctx context.Context, choose func(*sweep) error) (freed int64, err error) {
	unlock, err := w.lock(ctx, catalogue)
	if err != nil {
		return 0, err
	}
	defer unlock()
	// What a record that cannot be read needs is unknown, so then nothing goes.
	v, err := w.survey()
	if err != nil {
		return 0, err
	}
	s, before := &sweep{work: w, inventory: v}, v.bytes
	defer func() {
		for _, file := range s.seized {
			_ = hostfs.Unlock(file)
		}
	}()
	for _, path := range v.strays {
		err = errors.Join(err, os.Remove(path))
	}
	for _, parts := range []map[string]*part{v.blobs, v.layers} {
		for _, p := range parts {
			err = errors.Join(err, s.discardIfUnused(p))
		}
	}
	err = errors.Join(err, choose(s))
	return before - v.bytes, err
}

func (s *sweep) discardIfUnused(p *part) error {
	if p.users > 0 {
		return nil
	}
	for _, path := range p.paths {
		s.moved++
		if err := os.Rename(path, fmt.Sprint(s.scratch, "/old", s.moved)); err != nil {
			return err
		}
	}
	s.bytes -= p.bytes
	return nil
}

func (s *sweep) letGo(parts []*part) (err error) {
	for _, p := range parts {
		p.users--
		err = errors.Join(err, s.discardIfUnused(p))
	}
	return err
}

func (s *sweep) seize(image *stored) (*os.File, error) {
	file, err := seize(s.imagePath(image.Digest))
	if errors.Is(err, unix.EWOULDBLOCK) {
		return nil, errInUse
	}
	return file, err
}

// remove removes an image with all its names.
func (s *sweep) remove(image *stored) error {
	file, err := s.seize(image)
	if err != nil {
		return err
	}
	defer hostfs.Unlock(file) //nolint:errcheck // It was only locked.
	for _, r := range image.names {
		if err := os.Remove(s.namePath(r.Name)); err != nil {
			return err
		}
	}
	if err := os.Remove(file.Name()); err != nil {
		return err
	}
	return s.letGo(slices.Concat(image.layers, image.blobs))
}

// strip removes only what can be unpacked again. A layer that the image shares
// may go later in the sweep, so it stays seized.
func (s *sweep) strip(image *stored) error {
	file, err := s.seize(image)
	if err != nil {
		return err
	}
	s.seized = append(s.seized, file)
	return s.letGo(image.layers)
}

// evict brings the store under its size, as far as it can. The image that was
// added is good even if this fails.
func (w *work) evict(ctx context.Context) {
	_, err := w.sweep(ctx, func(s *sweep) error {
		for _, image := range s.images {
			if s.bytes <= s.maxBytes {
				break
			}
			drop := s.remove
			if image.irreplaceable() {
				drop = s.strip
			}
			if err := drop(image); err != nil && !errors.Is(err, errInUse) {
				return err
			}
		}
		return nil
	})
	if err != nil && ctx.Err() == nil {
		w.notice("cannot evict old images: " + err.Error())
	}
}
