//go:build linux

// Package store is the cache of images. Any number of processes may use it at
// once, and any of them may be killed at any point. docs/images.md describes what
// is on disk.
package store

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/image/layer"
	"github.com/hotcell-sandbox/hotcell/internal/image/oci"
	"github.com/hotcell-sandbox/hotcell/internal/image/registry"
	"github.com/hotcell-sandbox/hotcell/internal/linux/owners"
)

// DefaultMaxBytes is the size of the cache unless one is set.
const DefaultMaxBytes = 50 << 30

// Unlimited is the size of a store that evicts nothing.
const Unlimited = math.MaxInt64

// Options configure a [Store].
type Options struct {
	// Progress, which may be nil, gets one event at a time, and none for an image
	// that is cached and unpacked.
	Progress func(Event)
	// MaxBytes is the size above which images are evicted. Zero is the default.
	MaxBytes int64
	// MaxImage, if set, lowers the bound on one image's layers.
	MaxImage int64
	// Mirrors of Docker Hub come before those in Docker's own settings.
	Mirrors []string
	// Insecure lists the hosts, besides loopback, that may be reached without TLS.
	Insecure []string
	// Owners, if set, gives the scheme under which a new image is unpacked at once.
	// One that cannot be is then not kept.
	Owners func() owners.Scheme
	// Private is a folder that holds the store, and that no image may take in. By
	// default it is the store's own.
	Private string
}

// OptionsFromEnv reads HOTCELL_IMAGE_CACHE, HOTCELL_REGISTRY_MIRRORS and
// HOTCELL_INSECURE_REGISTRIES.
func OptionsFromEnv() (Options, error) {
	o := Options{MaxBytes: DefaultMaxBytes, Mirrors: listFromEnv("HOTCELL_REGISTRY_MIRRORS"), Insecure: listFromEnv("HOTCELL_INSECURE_REGISTRIES")}
	if text := os.Getenv("HOTCELL_IMAGE_CACHE"); text != "" {
		var size contract.Size
		if err := size.UnmarshalText([]byte(text)); err != nil {
			return o, fmt.Errorf("HOTCELL_IMAGE_CACHE: %w", err)
		}
		if o.MaxBytes = int64(size); size == contract.None {
			o.MaxBytes = Unlimited
		}
	}
	for _, mirror := range o.Mirrors {
		if _, err := registry.ParseMirror(mirror); err != nil {
			return o, fmt.Errorf("HOTCELL_REGISTRY_MIRRORS: %w", err)
		}
	}
	return o, nil
}

func listFromEnv(variable string) []string {
	return strings.Fields(strings.ReplaceAll(os.Getenv(variable), ",", " "))
}

// A Store is the cache in one folder.
type Store struct {
	dir      string
	private  string
	maxBytes int64
	client   registry.Client
	limits   layer.Limits
	owners   func() owners.Scheme
	// durable makes what is added reach the disk before its name does.
	durable bool

	reporting sync.Mutex
	progress  func(Event)
}

// Open touches nothing: folders are made when something is first added.
func Open(dir string, options Options) (*Store, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	s := &Store{dir: dir, maxBytes: cmp.Or(options.MaxBytes, DefaultMaxBytes), limits: layer.DefaultLimits(), owners: options.Owners, durable: true, progress: options.Progress}
	s.private, s.limits.Bytes = cmp.Or(options.Private, dir), min(s.limits.Bytes, cmp.Or(options.MaxImage, s.limits.Bytes))
	s.client = registry.Client{Mirrors: options.Mirrors, Insecure: options.Insecure, DaemonFiles: registry.DaemonFiles(), Notice: s.notice}
	return s, nil
}

// The folders of a store.
const (
	blobsDir  = "blobs"
	imagesDir = "images"
	layersDir = "layers"
	namesDir  = "names"
	workDir   = "work"
)

func (s *Store) path(parts ...string) string { return s.dir + "/" + strings.Join(parts, "/") }

func (s *Store) blobPath(digest string) string { return s.path(blobsDir, oci.Hex(digest)) }

func (s *Store) imagePath(digest string) string { return s.path(imagesDir, oci.Hex(digest)+".json") }

func (s *Store) namePath(name string) string {
	return s.path(namesDir, oci.Hex(oci.Digest([]byte(name)))+".json")
}

// failed names the image in an error. If ctx has ended, that is the true cause.
func failed(ctx context.Context, verb, name string, err error) error {
	return oneLine{fmt.Errorf("cannot %s the image %s: %w", verb, name, cmp.Or(context.Cause(ctx), err))}
}

// oneLine keeps an image's or a registry's words from passing for a line of hotcell's.
type oneLine struct{ error }

func (e oneLine) Error() string { return strings.ReplaceAll(e.error.Error(), "\n", "; ") }
func (e oneLine) Unwrap() error { return e.error }
