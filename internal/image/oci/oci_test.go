package oci

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
)

type documents map[string][]byte

func (d documents) Blob(_ context.Context, digest string) (io.ReadCloser, error) {
	data, ok := d[digest]
	if !ok {
		return nil, os.ErrNotExist
	}
	return io.NopCloser(bytes.NewReader(data)), nil
}

func (d documents) Manifest(ctx context.Context, digest string) (io.ReadCloser, error) {
	return d.Blob(ctx, digest)
}

// resolve reads three documents, each of which may point to the next with NEXT. No fuzzer would guess a digest.
func resolve(ctx context.Context, index, manifest, config string) (*Image, error) {
	source, data := documents{}, []byte(config)
	for _, text := range []string{manifest, index} {
		source[Digest(data)] = data
		data = []byte(strings.ReplaceAll(text, "NEXT", fmt.Sprintf(`"digest":%q,"size":%d`, Digest(data), len(data))))
	}
	return Resolve(ctx, source, data)
}

func FuzzResolve(f *testing.F) {
	const index = `{"schemaVersion":2,"manifests":[{"platform":{"os":"plan9"},NEXT},{NEXT}]}`
	const manifest = `{"schemaVersion":2,"config":{"mediaType":"application/vnd.oci.image.config.v1+json",NEXT},
		"layers":[{"mediaType":"application/vnd.oci.image.layer.v1.tar",NEXT}]}`
	config := `{"config":{"Env":["A=b"],"User":"1"},"rootfs":{"diff_ids":["` + Digest(nil) + `"]}}`
	if _, err := resolve(f.Context(), index, manifest, config); err != nil {
		f.Fatal(err)
	}
	f.Add(index, manifest, config)
	f.Add(index, manifest, strings.Replace(config, "A=b", `\u0000`, 1))
	f.Add(index, manifest, strings.Replace(config, Digest(nil), "sha256:../..", 1))
	f.Fuzz(func(t *testing.T, index, manifest, config string) {
		image, err := resolve(t.Context(), index, manifest, config)
		if err != nil {
			return
		}
		if len(image.Layers) == 0 || len(image.Layers) > MaxLayers || image.CheckSettings() != nil {
			t.Errorf("accepted %+v", image)
		}
		// Digests become paths.
		for _, l := range image.Layers {
			if both := Hex(l.Digest) + Hex(l.DiffID); len(both) != 128 || strings.ContainsAny(both, "./\x00") || l.Size < 0 {
				t.Errorf("accepted %+v", l)
			}
		}
	})
}
