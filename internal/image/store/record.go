//go:build linux

package store

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/internal/image/layer"
	"github.com/hotcell-sandbox/hotcell/internal/image/oci"
)

// formatVersion is that of the records. Fields may be added without raising it.
const formatVersion = 1

// An Origin is how an image came by a name.
type Origin string

// The origins.
const (
	FromRegistry Origin = "registry"
	FromPath     Origin = "path"
	// FromImport images cannot be fetched again.
	FromImport Origin = "import"
	// FromBuild images cannot either. Their name is one that a user gave.
	FromBuild Origin = "build"
	// FromStep images are the cache of builds: what a step made, or a base that was adopted.
	FromStep Origin = "step"
)

// A record describes an image. There is one for each name, so that a start reads
// only that, and one for the digest, which is locked while the image is in use.
type record struct {
	Version int    `json:"version"`
	Name    string `json:"name"`
	Origin  Origin `json:"origin"`
	// Fingerprint is that of a path when it was read.
	Fingerprint string `json:"fingerprint,omitempty"`
	oci.Image
}

// A layerRecord lies beside an unpacked layer.
type layerRecord struct {
	Version int `json:"version"`
	layer.Usage
}

// open is os.Open without the calls that try to make a file pollable.
func open(path string) (*os.File, error) {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &os.PathError{Op: "open", Path: path, Err: err}
	}
	return os.NewFile(uintptr(fd), path), nil
}

func readRecord(path string) (*record, error) {
	file, err := open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return decodeRecord(file)
}

func decodeRecord(file *os.File) (*record, error) {
	r := new(record)
	data, err := io.ReadAll(file)
	if err != nil {
		return nil, err
	}
	if err = json.Unmarshal(data, r); err == nil {
		err = oci.CheckDigest(r.Digest)
	}
	return r, judge(file.Name(), r.Version, err)
}

func readUsage(dir string) (layer.Usage, error) {
	var r layerRecord
	data, err := os.ReadFile(dir + ".json")
	if err != nil {
		return r.Usage, err
	}
	err = json.Unmarshal(data, &r)
	return r.Usage, judge(dir+".json", r.Version, err)
}

// judge looks at the version first: a newer record need not decode.
func judge(path string, version int, malformed error) error {
	switch {
	case version > formatVersion:
		return fmt.Errorf("%s has format %d, and this hotcell reads only %d: upgrade hotcell, or set HOTCELL_HOME to another folder", path, version, formatVersion)
	case malformed != nil || version < 1:
		return fmt.Errorf("%s is damaged: delete it", path)
	}
	return nil
}

// put stores a record, whole or not at all.
func (w *work) put(path string, r any) error {
	file, err := os.CreateTemp(w.scratch, "record")
	if err != nil {
		return err
	}
	if err := errors.Join(json.NewEncoder(file).Encode(r), w.seal(file)); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}
