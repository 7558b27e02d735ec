//go:build linux

package fleet

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/artifact"
	"github.com/hotcell-sandbox/hotcell/internal/cache"
	"github.com/hotcell-sandbox/hotcell/internal/image"
	"github.com/hotcell-sandbox/hotcell/internal/image/store"
	"github.com/hotcell-sandbox/hotcell/internal/linux/owners"
	"github.com/hotcell-sandbox/hotcell/internal/linux/scratch"
	"github.com/hotcell-sandbox/hotcell/internal/supervisor"
)

// A tenant's builds have an image store of their own, so that a digest opens nothing to another.

// MaxBuildUpload bounds the archive of one COPY.
const MaxBuildUpload = 8 << 30

// What is only cached lasts for cacheRest after its last use. Where the quota is short it goes at once,
// but for an upload that a build may be about to read.
const cacheRest, uploadRest = 7 * 24 * time.Hour, 10 * time.Minute

func (f *Fleet) workshop(tenant string) string {
	if f.sharing != nil {
		return filepath.Join(f.supervisor.State.BucketCache(), "builds", tenant)
	}
	return filepath.Join(f.supervisor.State.Builds(), tenant)
}

func (f *Fleet) uploadsOf(tenant string) string { return filepath.Join(f.workshop(tenant), "files") }

// disksOf is where microVMs keep their disks of the tenant's images.
func (f *Fleet) disksOf(tenant string) string { return filepath.Join(f.workshop(tenant), "disks") }

func (f *Fleet) imagesOf(tenant string) supervisor.Images {
	return func() (*store.Store, error) { return f.openImages(tenant, 0) }
}

// openImages bounds the layers of one image by largest, unless that is zero.
func (f *Fleet) openImages(tenant string, largest int64) (*store.Store, error) {
	options, err := store.OptionsFromEnv()
	if err != nil {
		return nil, err
	}
	options.MaxBytes, options.MaxImage, options.Owners = store.Unlimited, largest, image.Owners
	return store.Open(filepath.Join(f.workshop(tenant), "images"), options)
}

// workshopBytes counts what it can see.
func (f *Fleet) workshopBytes(tenant string) (size int64) {
	if images, err := f.imagesOf(tenant)(); err == nil {
		size, _ = images.Bytes(context.Background())
	}
	size += scratch.Measure(f.disksOf(tenant), math.MaxInt64).Bytes
	f.eachUpload(tenant, func(_ string, info fs.FileInfo) { size += max(info.Size(), 4096) })
	if f.sharing != nil {
		return max(size, f.tenant(tenant).catalog.layerBytes()) // what is here may be a copy of that
	}
	return size
}

func (f *Fleet) eachUpload(tenant string, visit func(path string, info fs.FileInfo)) {
	entries, _ := os.ReadDir(f.uploadsOf(tenant)) // most tenants have none
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			visit(filepath.Join(f.uploadsOf(tenant), entry.Name()), info)
		}
	}
}

// tidyWorkshop removes what no template or snapshot rests on, and has not been used for a while.
func (f *Fleet) tidyWorkshop(t *tenant, rest time.Duration) error {
	if _, err := os.Stat(f.workshop(t.name)); err != nil {
		return nil //nolint:nilerr // It has built nothing.
	}
	var err error
	// They are made again when they are wanted. The folder's time is that of the newest.
	if info, unseen := os.Stat(f.disksOf(t.name)); unseen == nil && time.Since(info.ModTime()) > rest {
		_, err = cache.Cache{Dir: f.disksOf(t.name)}.Trim(0)
	}
	f.eachUpload(t.name, func(path string, info fs.FileInfo) {
		if time.Since(info.ModTime()) > max(rest, uploadRest) {
			err = errors.Join(err, os.RemoveAll(path))
		}
	})
	// First, so that an image which a new snapshot has come to rest on counts as used.
	since := time.Now().Add(-rest)
	needed, unknown := t.catalog.builtImages()
	images, unopened := f.imagesOf(t.name)()
	if unopened != nil || unknown {
		return errors.Join(err, unopened)
	}
	return errors.Join(err, images.Forget(f.stopping, func(name string) bool { return needed[name] }, since))
}

// evictIfShort comes before a build, whose steps may add only a share of what is left.
func (f *Fleet) evictIfShort(t *tenant) {
	if quota := f.Config().Policies.Of(t.name).Storage; quota > 0 && f.storageLeft(t) < quota/2 && !f.supervisor.State.Contained() {
		_ = f.tidyWorkshop(t, 0) // the build then has less room
		t.storage.forget()
	}
}

// eraseWorkshop also removes, on a server with a bucket, its copies of the tenant's snapshots, and
// what it kept of the tenant before it had one.
func (f *Fleet) eraseWorkshop(tenant string) error {
	err := owners.Remove(f.workshop(tenant))
	if dir := f.supervisor.State; f.sharing != nil {
		err = errors.Join(err, os.RemoveAll(f.snapshots.Folder(tenant)), owners.Remove(filepath.Join(dir.Builds(), tenant)),
			artifact.InFolder(dir.Artifacts()).Erase(context.Background(), tenant))
	}
	return err
}

func checkHash(hash string) error {
	if !artifact.IsDigest(hash) {
		return refuse(Malformed, "%.80q is not a hash of files: give 64 hexadecimal digits, in lower case", hash)
	}
	return nil
}

// HasUpload reports whether a tenant has sent the archive that it calls by a hash.
func (f *Fleet) HasUpload(tenant, hash string) (bool, error) {
	if err := checkHash(hash); err != nil {
		return false, err
	}
	return os.Chtimes(filepath.Join(f.uploadsOf(tenant), hash), time.Time{}, time.Now()) == nil, nil
}

// Upload keeps an archive of a given size for a tenant's builds. The hash is only its name.
func (f *Fleet) Upload(ctx context.Context, tenant, hash string, size int64, content io.Reader) error {
	t := f.tenant(tenant)
	defer f.busy(t)()
	if err := cmp.Or(checkHash(hash), context.Cause(t.ctx), f.Health()); err != nil {
		return err
	} else if size < 0 || size > MaxBuildUpload {
		return refuse(Malformed, "an archive needs a Content-Length, of at most %d GiB: divide the COPY", MaxBuildUpload>>30)
	} else if free, least := f.freeDisk(); free-size < least {
		return refuse(Unavailable, "the server's disk has no room for this archive: try again later")
	}
	done, err := f.store(t, max(size, 4096))
	if err != nil {
		return err
	}
	defer done()
	if err := os.MkdirAll(f.uploadsOf(tenant), 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(f.uploadsOf(tenant), ".")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	defer context.AfterFunc(t.ctx, func() { _ = file.Close() })() // which ends the copy
	_, err = io.CopyN(file, content, size)
	if err = errors.Join(err, file.Sync(), file.Close(), context.Cause(ctx)); err != nil {
		return refuse(Malformed, "the archive did not arrive whole: %w", err)
	}
	return os.Rename(file.Name(), filepath.Join(f.uploadsOf(tenant), hash))
}

func (f *Fleet) openUpload(tenant, hash string) (io.ReadCloser, error) {
	if there, err := f.HasUpload(tenant, hash); !there {
		return nil, cmp.Or(err, errors.New("its files have not been uploaded, or have expired: build again"))
	}
	return os.Open(filepath.Join(f.uploadsOf(tenant), hash))
}

// SignUpload returns what lets anyone send one archive for a tenant, or "" for a tenant that the server has not met.
// It holds until the server stops, or the tenant is erased.
func (f *Fleet) SignUpload(tenant, hash, expiry string) string {
	f.mu.Lock()
	t := f.tenants[tenant]
	if f.mu.Unlock(); t == nil {
		return ""
	}
	mac := hmac.New(sha256.New, []byte(t.linkKey))
	fmt.Fprintf(mac, "%q %q", hash, expiry)
	return hex.EncodeToString(mac.Sum(nil))
}
