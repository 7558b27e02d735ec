//go:build linux

package store

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/hotcell-sandbox/hotcell/internal/hostfs"
	"github.com/hotcell-sandbox/hotcell/internal/image/layer"
	"github.com/hotcell-sandbox/hotcell/internal/image/oci"
	"github.com/hotcell-sandbox/hotcell/internal/linux/owners"
	"github.com/hotcell-sandbox/hotcell/internal/stream"
)

// folderNames returns a name for each layer, bottom first. It is a hash of the diff
// ids so far, since how a layer unpacks depends on those below. Unlike in OCI's chain
// id the first is hashed too, or an image could claim a whole chain as its first.
func folderNames(layers []oci.Layer) []string {
	names := make([]string, len(layers))
	var chain [sha256.Size]byte
	for i, l := range layers {
		chain = sha256.Sum256(append(chain[:], l.DiffID...))
		names[i] = base64.RawURLEncoding.EncodeToString(chain[:16])
	}
	return names
}

// Unpack returns the image's layers, top first, as the names of folders in root.
// It unpacks those that are missing. They last until the image is closed.
func (i *Image) Unpack(ctx context.Context, scheme owners.Scheme) (root string, layers []string, err error) {
	if err := i.ensureLayers(ctx, scheme); err != nil {
		return "", nil, failed(ctx, "unpack", i.Name, err)
	}
	layers = folderNames(i.layers)
	slices.Reverse(layers)
	return i.store.path(layersDir, scheme.Name()), layers, nil
}

// Files returns the image's unpacked layers, under the scheme of [Options.Owners] if the host allows that.
func (i *Image) Files(ctx context.Context) (stack layer.Stack, scheme owners.Scheme, err error) {
	if i.store.owners != nil {
		scheme = i.store.owners()
	}
	root, names, err := i.Unpack(ctx, scheme)
	if errors.Is(err, owners.ErrHelper) {
		scheme = owners.Scheme{}
		root, names, err = i.Unpack(ctx, scheme)
	}
	for _, name := range names {
		stack = append(stack, root+"/"+name)
	}
	return stack, scheme, err
}

func (i *Image) ensureLayers(ctx context.Context, scheme owners.Scheme) error {
	root, names := i.store.path(layersDir, scheme.Name()), folderNames(i.layers)
	if !slices.ContainsFunc(names, func(name string) bool { return !hostfs.Exists(root + "/" + name) }) {
		return nil
	}
	w, err := i.store.begin(ctx)
	if err != nil {
		return err
	}
	defer w.end()
	if err := os.MkdirAll(root, 0o700); err != nil {
		return err
	}
	progress := &tally{store: w.Store, stage: Unpacking, image: i.Name}
	for n, l := range i.layers {
		if !hostfs.Exists(root + "/" + names[n]) {
			progress.total += l.Size
		}
	}
	progress.add(0)
	defer w.report(Event{Stage: Finished, Image: i.Name})

	target := layer.Target{Dir: w.scratch + "/layer", Scheme: scheme, Limits: w.limits, Sync: w.durable}
	for n, l := range i.layers {
		dir := root + "/" + names[n]
		usage, err := w.ensureLayer(ctx, l, dir, target, progress)
		if err != nil {
			return fmt.Errorf("layer %d of %d: %w", n+1, len(names), err)
		}
		target.Lower = slices.Insert(target.Lower, 0, dir)
		target.LowerUsage.Bytes += usage.Bytes
		target.LowerUsage.Entries += usage.Entries
	}
	w.evict(ctx)
	return nil
}

func (w *work) ensureLayer(ctx context.Context, l oci.Layer, dir string, target layer.Target, progress *tally) (usage layer.Usage, err error) {
	unlock, err := w.lock(ctx, "layer "+target.Scheme.Name()+" "+filepath.Base(dir))
	if err != nil {
		return usage, err
	}
	defer unlock()
	if hostfs.Exists(dir) {
		if usage, err = readUsage(dir); errors.Is(err, fs.ErrNotExist) {
			return usage, nil // a record that was damaged, and then deleted
		}
		return usage, err
	}
	blob, err := os.Open(w.blobPath(l.Digest))
	if err != nil {
		return usage, fmt.Errorf("%w: remove the image with `hotcell image rm`, and get it again", err)
	}
	defer blob.Close()
	content, _, err := oci.Decompress(io.TeeReader(blob, progress))
	if err != nil {
		return usage, err
	}
	defer content.Close()
	// Other images will trust this folder by its name, which the diff id makes.
	if usage, err = layer.Unpack(target, oci.Verify(stream.Cancelable(ctx, content), l.DiffID, -1)); err != nil {
		return usage, err
	}
	if err := w.put(dir+".json", layerRecord{formatVersion, usage}); err != nil {
		return usage, err
	}
	return usage, os.Rename(target.Dir, dir)
}
