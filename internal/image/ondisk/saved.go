//go:build linux

package ondisk

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"path"
	"strings"

	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/hotcell-sandbox/hotcell/internal/image/oci"
	"github.com/hotcell-sandbox/hotcell/internal/stream"
)

type savedImage struct {
	Config           string
	RepoTags, Layers []string
}

// readSaved reads what `docker save` wrote before version 25. It returns nil if
// the files are not that.
func readSaved(ctx context.Context, open files, tag string) (*source, error) {
	var images []savedImage
	data, _ := open.read("manifest.json", oci.MaxManifest) // nothing is no JSON
	if json.Unmarshal(data, &images) != nil || len(images) == 0 || images[0].Config == "" {
		return nil, nil //nolint:nilerr // A root filesystem may have a file of that name.
	}
	var choices []choice
	var owners []savedImage
	for _, image := range images {
		if len(image.RepoTags) == 0 {
			image.RepoTags = []string{""}
		}
		for _, name := range image.RepoTags {
			choices = append(choices, choice{name, strings.TrimSuffix(path.Base(image.Config), ".json")})
			owners = append(owners, image)
		}
	}
	i, err := pick(choices, tag)
	if err != nil {
		return nil, err
	}
	image := owners[i]
	if len(image.Layers) > oci.MaxLayers {
		return nil, fmt.Errorf("it has more than %d layers: squash it", oci.MaxLayers)
	}
	config, err := open.read(image.Config, oci.MaxConfig)
	if err != nil {
		return nil, err
	}
	var layers []descriptor
	names := map[string]string{}
	for _, name := range image.Layers {
		d, err := open.describe(ctx, name)
		if err != nil {
			return nil, err
		}
		layers, names[d.Digest] = append(layers, d), name
	}
	s := assemble(config, layers, func(digest string) (io.ReadCloser, error) { return open(names[digest]) })
	s.name = choices[i].name
	return s, nil
}

// A descriptor is written out here so that no library's change alters a digest.
type descriptor struct {
	MediaType types.MediaType `json:"mediaType"`
	Digest    string          `json:"digest"`
	Size      int64           `json:"size"`
}

func (open files) describe(ctx context.Context, name string) (descriptor, error) {
	file, err := open(name)
	if err != nil {
		return descriptor{}, err
	}
	defer file.Close()
	return describe(ctx, file)
}

func describe(ctx context.Context, layer io.Reader) (descriptor, error) {
	digest, size, err := oci.Sum(stream.Cancelable(ctx, layer))
	return descriptor{types.OCIUncompressedLayer, digest, size}, err
}

// assemble writes a manifest for an image that came without one. The same content
// always gets the same digest.
func assemble(config []byte, layers []descriptor, blob func(string) (io.ReadCloser, error)) *source {
	manifest, _ := json.Marshal(struct { // strings and numbers cannot fail
		SchemaVersion int          `json:"schemaVersion"`
		Config        descriptor   `json:"config"`
		Layers        []descriptor `json:"layers"`
	}{2, descriptor{types.OCIConfigJSON, oci.Digest(config), int64(len(config))}, layers})
	return &source{manifest: manifest, config: config, blob: blob}
}
