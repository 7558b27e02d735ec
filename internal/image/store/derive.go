//go:build linux

package store

import (
	"archive/tar"
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/docker/go-units"

	"github.com/hotcell-sandbox/hotcell/internal/image/oci"
	"github.com/hotcell-sandbox/hotcell/internal/stream"
)

// No registry's image can be spelled with these, so none is ever pulled in a build's place.
const builtPrefix, stepPrefix = "build@", "step@"

// builtName always means the same image, where a step's key passes to a new one when it is run again.
func builtName(digest string) string { return builtPrefix + oci.Hex(digest) }

// IsStep reports whether the name in an [Event] is that of a build's step.
func IsStep(name string) bool { return strings.HasPrefix(name, stepPrefix) }

func (s *Store) getBuilt(digest string) (*Image, error) {
	image, err := s.cached(reference{name: builtName(digest), digest: digest}, "")
	if image == nil && err == nil {
		err = fmt.Errorf("the image %s is no longer kept: build it again", builtName(digest))
	}
	return image, err
}

// A Change is how an image differs from its parent.
type Change struct {
	// These replace the parent's.
	Env           []string
	User, WorkDir string
	// Layer, if set, writes an uncompressed tar, which may be hostile. One with no entry adds no layer.
	Layer func(io.Writer) error
	// MaxBytes bounds that tar, and what it unpacks to.
	MaxBytes int64
}

// Step returns what was last derived under a key, or nil.
func (s *Store) Step(key string) (*Image, error) {
	image, err := s.cached(reference{name: stepPrefix + key}, "")
	if image != nil {
		image.Name = builtName(image.Digest)
	}
	return image, err
}

// Derive adds an image to the cache of builds, under a key. The parent must be of this
// store. [Store.Get] finds the result by its name, and never pulls that.
func (s *Store) Derive(ctx context.Context, parent *Image, key string, c Change) (*Image, error) {
	r := &record{Name: stepPrefix + key, Origin: FromStep}
	r.Image = oci.Image{Digest: parent.Digest, Env: c.Env, User: c.User, WorkDir: c.WorkDir, Layers: slices.Clone(parent.layers)}
	if err := r.CheckSettings(); err != nil {
		return nil, err
	}
	return s.addBuilt(ctx, r.Name, func(w *work) (*Image, error) {
		if err := w.claimAll(parent); err != nil {
			return nil, err
		}
		if c.Layer != nil {
			if err := w.addLayer(ctx, &r.Image, &c); err != nil {
				return nil, err
			}
		}
		// What is hashed is no JSON, so no manifest can have this digest.
		described, err := json.Marshal(r.Image)
		if err != nil {
			return nil, err
		}
		r.Digest = oci.Digest(append([]byte("hotcell build 1\n"), described...))
		return w.commit(ctx, r)
	})
}

func (s *Store) addBuilt(ctx context.Context, lock string, fetch func(*work) (*Image, error)) (*Image, error) {
	image, err := s.add(ctx, lock, fetch)
	if err != nil {
		return nil, oneLine{err}
	}
	image.Name = builtName(image.Digest)
	return image, nil
}

func (w *work) claimAll(image *Image) error {
	for _, l := range image.layers {
		if err := link(w.blobPath(l.Digest), w.claim(l.Digest)); errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("%w: remove the image with `hotcell image rm`, and get it again", err)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// addLayer keeps the change's tar as a blob, and claims it.
func (w *work) addLayer(ctx context.Context, image *oci.Image, c *Change) error {
	file, err := os.CreateTemp(w.scratch, "blob")
	if err != nil {
		return err
	}
	defer file.Close()
	tooLarge := fmt.Errorf("its layer is larger than the %s that are allowed: divide it among several steps", units.BytesSize(float64(c.MaxBytes)))
	bounded := &boundedWriter{file, c.MaxBytes, tooLarge}
	buffered := bufio.NewWriterSize(bounded, 256<<10)
	if err = c.Layer(buffered); err == nil {
		err = buffered.Flush()
	}
	if bounded.left < 0 {
		return tooLarge
	} else if err != nil {
		return err
	}
	size := c.MaxBytes - bounded.left
	switch unpacked, err := weigh(io.NewSectionReader(file, 0, size), c.MaxBytes); {
	case err != nil || unpacked == 0:
		return err
	case unpacked > c.MaxBytes:
		return tooLarge
	case len(image.Layers) >= oci.MaxLayers:
		return fmt.Errorf("the image would have more than %d layers: join some steps", oci.MaxLayers)
	}
	digest, _, err := oci.Sum(stream.Cancelable(ctx, io.NewSectionReader(file, 0, size)))
	if err != nil {
		return err
	}
	image.Layers = append(image.Layers, oci.Layer{Digest: digest, Size: size, DiffID: digest})
	if err := w.seal(file); err != nil {
		return err
	}
	return link(file.Name(), w.claim(digest))
}

// weigh returns about what a tar unpacks to, holes included. It stops once that is past most.
func weigh(stream io.Reader, most int64) (bytes int64, err error) {
	const perEntry = 4096
	for archive := tar.NewReader(stream); bytes <= most; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil && !errors.Is(err, tar.ErrInsecurePath) { // the unpacker judges names
			return 0, fmt.Errorf("cannot read its layer: %w", err)
		}
		bytes += perEntry + min(max(header.Size, 0), most)
	}
	return bytes, nil
}

type boundedWriter struct {
	to   io.Writer
	left int64
	full error
}

func (b *boundedWriter) Write(p []byte) (int, error) {
	if b.left -= int64(len(p)); b.left < 0 {
		return 0, b.full
	}
	return b.to.Write(p)
}

// Tag gives an image of this store a name, which it keeps for good, and returns that in its usual form.
func (s *Store) Tag(ctx context.Context, image *Image, name string) (string, error) {
	ref, err := parseNewName(name)
	if err != nil {
		return "", err
	}
	w, err := s.begin(ctx)
	if err != nil {
		return "", err
	}
	defer w.end()
	return ref.name, w.name(ctx, &record{Version: formatVersion, Name: ref.name, Origin: FromBuild, Image: image.Described()})
}
