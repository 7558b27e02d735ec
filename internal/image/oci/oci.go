// Package oci reads the documents that describe an image, wherever they come
// from, and picks the image that this host can run. It trusts none of them.
package oci

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// Bounds on what describes an image.
const (
	MaxManifest = 4 << 20
	MaxConfig   = 8 << 20
	MaxLayers   = 256
	// MaxEnv bounds the variables, user and working folder together.
	MaxEnv     = 128 << 10
	maxNesting = 4
)

// A Source holds the parts of images. What it returns is not yet verified.
type Source interface {
	Manifest(ctx context.Context, digest string) (io.ReadCloser, error)
	Blob(ctx context.Context, digest string) (io.ReadCloser, error)
}

// An Image is all that hotcell needs to know of one. Its JSON is stored.
type Image struct {
	// Digest is that of the first manifest, which may be an index.
	Digest  string   `json:"digest"`
	Env     []string `json:"env,omitempty"`
	User    string   `json:"user,omitempty"`
	WorkDir string   `json:"workdir,omitempty"`
	// Layers are bottom first.
	Layers []Layer `json:"layers"`
}

// A Layer is a blob, and DiffID the digest of the tar that is in it.
type Layer struct {
	Digest string `json:"digest"`
	Size   int64  `json:"size"`
	DiffID string `json:"diff_id"`
}

// A manifest is that of an image or of an index.
type manifest struct {
	SchemaVersion int
	ArtifactType  string
	Manifests     []v1.Descriptor
	Config        v1.Descriptor
	Layers        []v1.Descriptor
}

// Resolve reads the image of a manifest, or this host's image of an index.
func Resolve(ctx context.Context, source Source, data []byte) (*Image, error) {
	digest := Digest(data)
	for range maxNesting {
		var m manifest
		if err := json.Unmarshal(data, &m); err != nil {
			return nil, fmt.Errorf("its manifest is malformed: %w", err)
		} else if m.SchemaVersion != 2 {
			return nil, fmt.Errorf("its manifest has schema %d, not 2: push it again with a current tool", m.SchemaVersion)
		}
		if m.Manifests == nil {
			return m.image(ctx, source, digest)
		}
		chosen, err := choose(m.Manifests)
		if err != nil {
			return nil, err
		}
		if data, err = Fetch(ctx, source.Manifest, chosen, MaxManifest); err != nil {
			return nil, err
		}
	}
	return nil, fmt.Errorf("its indexes are nested more than %d deep", maxNesting-1)
}

func (m *manifest) image(ctx context.Context, source Source, digest string) (*Image, error) {
	switch {
	case m.Config.MediaType != types.OCIConfigJSON && m.Config.MediaType != types.DockerConfigJSON:
		return nil, notAnImage(strings.TrimSpace(m.ArtifactType + " " + string(m.Config.MediaType)))
	case len(m.Layers) == 0:
		return nil, errors.New("it has no layers, and so nothing to run")
	case len(m.Layers) > MaxLayers:
		return nil, fmt.Errorf("it has %d layers, and at most %d are allowed: squash it", len(m.Layers), MaxLayers)
	}
	for _, l := range m.Layers {
		if !isTar(l.MediaType) {
			return nil, notAnImage(string(l.MediaType))
		}
	}
	data, err := Fetch(ctx, source.Blob, m.Config, MaxConfig)
	if err != nil {
		return nil, err
	}
	image, diffIDs, err := parseConfig(data)
	if err != nil {
		return nil, err
	} else if len(diffIDs) != len(m.Layers) {
		return nil, fmt.Errorf("its manifest lists %d layers and its config %d: build it again", len(m.Layers), len(diffIDs))
	}
	image.Digest = digest
	// A layer's own URLs are dropped: an image must not choose whom hotcell calls.
	for i, l := range m.Layers {
		if err := errors.Join(check(l), CheckDigest(diffIDs[i])); err != nil {
			return nil, err
		}
		image.Layers = append(image.Layers, Layer{l.Digest.String(), l.Size, diffIDs[i]})
	}
	return image, nil
}

func isTar(t types.MediaType) bool {
	name := string(t)
	return (strings.HasPrefix(name, "application/vnd.oci.image.layer.") || strings.HasPrefix(name, "application/vnd.docker.image.rootfs.")) &&
		!strings.HasSuffix(name, "+encrypted")
}

func notAnImage(kind string) error {
	return fmt.Errorf("it is not a container image, but an artifact of type %.200q: name an image instead", kind)
}

func parseConfig(data []byte) (image *Image, diffIDs []string, err error) {
	var c struct {
		OS, Architecture string
		Config           struct {
			Env              []string
			User, WorkingDir string
		}
		RootFS struct {
			DiffIDs []string `json:"diff_ids"`
		}
	}
	if err := json.Unmarshal(data, &c); err != nil {
		return nil, nil, fmt.Errorf("its config is malformed: %w", err)
	}
	if p := (v1.Platform{OS: c.OS, Architecture: c.Architecture}); !runsHere(p) {
		return nil, nil, wrongPlatform([]string{p.String()})
	}
	image = &Image{Env: c.Config.Env, User: c.Config.User, WorkDir: c.Config.WorkingDir}
	if err := image.CheckSettings(); err != nil {
		return nil, nil, err
	}
	return image, c.RootFS.DiffIDs, nil
}

// CheckSettings makes sure that its variables, user and working folder can be given to a process.
func (i *Image) CheckSettings() error {
	switch text := strings.Join(i.Env, " ") + i.User + i.WorkDir; {
	case len(text) > MaxEnv:
		return fmt.Errorf("its ENV, USER and WORKDIR are longer than %d bytes: move some into a file", MaxEnv)
	case strings.Contains(text, "\x00"):
		return errors.New("its ENV, USER or WORKDIR has a NUL byte: build it again")
	}
	return nil
}
