// Package artifact keeps the exports, patches, plots and files of runs until they expire.
//
// It asks of a bucket only what every object store gives: whole writes that are
// seen at once, and listings. Beneath v1/tenants/TENANT/ are:
//
//	runs/RUN.json         a run's manifest
//	pending/RUN.json      the manifest that a Keep is working on
//	doomed/ID.json        the digests that a Prune may be about to delete
//	blobs/AB/DIGEST       content, shared by the tenant's runs
//	blobs/AB/DIGEST.RUN   a run's own copy of content that was doomed
//
// Keep and Prune need no lock. Each announces itself and only then reads the
// other's announcements, so at least one sees the other: either Prune spares the
// content, or Keep stores a copy that Prune does not know of.
package artifact

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
)

// ErrNotFound is the answer for what never was, has expired, or is another tenant's.
var ErrNotFound = errors.New("no such artifact, or it has expired")

const (
	tenantsPrefix = "v1/tenants/"
	prunedKey     = "v1/pruned"
	// ProbePrefix begins the keys with which a bucket is tried. A prune removes those that a crash has left.
	ProbePrefix = prunedKey + ".probe-"
)

// maxManifest bounds what is read whole.
const maxManifest = 128 << 20

// A Store holds artifacts. Any number of goroutines and processes may use one.
type Store struct{ bucket Bucket }

// InFolder returns the store in a local folder, which is made when it is first written.
func InFolder(dir string) *Store { return &Store{Folder(dir)} }

// InBucket returns the store in a bucket.
func InBucket(bucket Bucket) *Store { return &Store{bucket} }

// Erase removes all that is a tenant's.
func (s *Store) Erase(ctx context.Context, tenant string) error {
	t, err := spaceOf(tenant)
	if err != nil {
		return err
	}
	return s.remove(ctx, string(t))
}

// PrefixOf returns what begins each of the keys that [Store.Erase] removes.
func PrefixOf(tenant string) string { return tenantsPrefix + tenant + "/" }

// A space is the prefix of one tenant's keys.
type space string

func spaceOf(tenant string) (space, error) {
	if !isName(tenant) {
		return "", fmt.Errorf("%q is not a tenant's name; use letters, digits, - and _", tenant)
	}
	return space(PrefixOf(tenant)), nil
}

func (t space) runs() string    { return string(t) + "runs/" }
func (t space) pending() string { return string(t) + "pending/" }
func (t space) blobs() string   { return string(t) + "blobs/" }
func (t space) doomed() string  { return string(t) + "doomed/" }

func (t space) shard(prefix string) string { return t.blobs() + prefix + "/" }
func (t space) blob(digest string) string  { return t.shard(digest[:2]) + digest }

func (t space) ownCopy(digest, runID string) string { return t.blob(digest) + "." + runID }

// isName reports whether a tenant or a run's id is safe as a part of a key.
func isName(name string) bool {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_"
	return name != "" && len(name) <= 128 && strings.Trim(name, allowed) == ""
}

// IsDigest reports whether text is a SHA-256 in lower-case hexadecimal.
func IsDigest(text string) bool {
	return len(text) == 64 && strings.Trim(text, "0123456789abcdef") == ""
}

func (s *Store) readAll(ctx context.Context, key string) ([]byte, error) {
	content, err := s.bucket.Open(ctx, key)
	if err != nil {
		return nil, err
	}
	defer content.Close()
	return io.ReadAll(io.LimitReader(content, maxManifest)) // one that is cut short reads as damaged
}

func (s *Store) writeAll(ctx context.Context, key string, data []byte) error {
	return s.bucket.Write(ctx, key, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}

func (s *Store) remove(ctx context.Context, key string) error {
	if err := s.bucket.Remove(ctx, key); !isMissing(err) {
		return err
	}
	return nil
}
