//go:build linux

package store

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/image/oci"
)

// An inventory is all that is in the store.
type inventory struct {
	// images are least recently used first.
	images []*stored
	// blobs are by their file's name, and layers by their folder's.
	blobs, layers map[string]*part
	// strays are the records of names whose image is gone.
	strays []string
	bytes  int64
}

type stored struct {
	*record
	names         []*record
	used          time.Time
	blobs, layers []*part
}

// A part is a blob, or a layer under all the schemes that it was unpacked for.
type part struct {
	paths []string
	bytes int64
	users int
}

// irreplaceable reports whether it has a name that could not be fetched again.
func (i *stored) irreplaceable() bool {
	return slices.ContainsFunc(i.names, func(r *record) bool { return r.Origin == FromImport || r.Origin == FromBuild })
}

// given returns its names but for those of steps.
func (i *stored) given() []*record {
	return slices.DeleteFunc(slices.Clone(i.names), func(r *record) bool { return r.Origin == FromStep })
}

// onlyCached reports whether it is there for nothing but builds.
func (i *stored) onlyCached() bool { return i.Origin == FromStep && len(i.given()) == 0 }

// surveyParts is [Store.survey] without the images.
func (s *Store) surveyParts() (*inventory, error) {
	v := &inventory{blobs: map[string]*part{}, layers: map[string]*part{}}
	return v, errors.Join(
		each(s.path(blobsDir), v.addBlob),
		each(s.path(layersDir), func(root string, _ fs.FileInfo) error { return each(root, v.addLayer) }))
}

// survey needs the catalogue's lock.
func (s *Store) survey() (*inventory, error) {
	v, err := s.surveyParts()
	byDigest := map[string]*stored{}
	err = errors.Join(err,
		each(s.path(imagesDir), func(path string, info fs.FileInfo) error {
			r, err := readRecord(path)
			if err == nil {
				byDigest[r.Digest] = v.addImage(r, info.ModTime())
			}
			return err
		}),
		each(s.path(namesDir), func(path string, _ fs.FileInfo) error {
			r, err := readRecord(path)
			if err != nil {
				return err
			} else if image := byDigest[r.Digest]; image != nil {
				image.names = append(image.names, r)
			} else {
				v.strays = append(v.strays, path)
			}
			return nil
		}))
	for _, name := range s.claimed() {
		if p := v.blobs[name]; p != nil {
			p.users++
		}
	}
	slices.SortFunc(v.images, func(a, b *stored) int { return a.used.Compare(b.used) })
	return v, err
}

func each(dir string, visit func(path string, info fs.FileInfo) error) error {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		info, err := entry.Info()
		if err == nil {
			err = visit(dir+"/"+entry.Name(), info)
		}
		if err != nil {
			return err
		}
	}
	return err
}

func partOf(parts map[string]*part, name string) *part {
	if parts[name] == nil {
		parts[name] = &part{}
	}
	return parts[name]
}

func (v *inventory) add(p *part, path string, bytes int64) {
	p.paths = append(p.paths, path)
	p.bytes += bytes
	v.bytes += bytes
}

func (v *inventory) addBlob(path string, info fs.FileInfo) error {
	v.add(partOf(v.blobs, info.Name()), path, info.Size())
	return nil
}

// addLayer takes a folder, and after it the record that has its size.
func (v *inventory) addLayer(path string, info fs.FileInfo) error {
	name, isRecord := strings.CutSuffix(info.Name(), ".json")
	if !isRecord {
		v.add(partOf(v.layers, name), path, 0)
		return nil
	}
	usage, err := readUsage(strings.TrimSuffix(path, ".json"))
	v.add(partOf(v.layers, name), path, usage.Bytes)
	return err
}

func (v *inventory) addImage(r *record, used time.Time) *stored {
	image := &stored{record: r, used: used}
	for n, name := range folderNames(r.Layers) {
		image.layers = append(image.layers, partOf(v.layers, name))
		if blob := partOf(v.blobs, oci.Hex(r.Layers[n].Digest)); !slices.Contains(image.blobs, blob) {
			image.blobs = append(image.blobs, blob)
		}
	}
	for _, p := range slices.Concat(image.blobs, image.layers) {
		p.users++
	}
	v.images = append(v.images, image)
	return image
}
