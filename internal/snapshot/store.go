package snapshot

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/artifact"
)

const manifestFile, partsFolder = "manifest.json", "parts"

// A Store is the snapshots in one blob store. It is safe for concurrent use, by one process.
type Store struct {
	dir string
	// sums holds a [*knownSum] for the path of each file that has been read.
	sums sync.Map
	// keepingAgent is held to copy hotcell's own binary.
	keepingAgent sync.Mutex

	// bucket is set if the folder is its cache. movingAgent is held to copy a binary to it or from it.
	bucket      artifact.Bucket
	movingAgent sync.Mutex
}

// InFolder returns the store within that of artifacts, which is made when it is first written.
func InFolder(artifacts string) *Store { return &Store{dir: filepath.Join(artifacts, "v1")} }

// Folder returns where all that is a tenant's lies. It goes when the tenant's artifacts are erased.
func (s *Store) Folder(tenant string) string { return filepath.Join(s.dir, "tenants", tenant) }

func (s *Store) shelf(tenant string) string { return filepath.Join(s.Folder(tenant), "snapshots") }

// A Snapshot is one on disk, or on its way there.
type Snapshot struct {
	*Manifest
	Dir string
	// Err is set for one whose manifest cannot be read, and which then has only its ID and Tenant.
	Err error

	store *Store
	// committed is unset for one that only this process has seen, and that has no checksums.
	committed bool
}

// PartsDir is the folder that a wall is given. The manifest, which is the host's alone, lies above it.
func (n *Snapshot) PartsDir() string { return filepath.Join(n.Dir, partsFolder) }

// Tenants lists those that may have any.
func (s *Store) Tenants() ([]string, error) { return namesIn(filepath.Join(s.dir, "tenants")) }

func namesIn(dir string) (names []string, _ error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names, err
}

// Load returns a tenant's, and removes what a crash has left half made. None may be in the making.
func (s *Store) Load(tenant string) (all []*Snapshot, _ error) {
	names, err := namesIn(s.shelf(tenant))
	for _, name := range names {
		if dir := filepath.Join(s.shelf(tenant), name); strings.HasPrefix(name, ".") {
			err = errors.Join(err, os.RemoveAll(dir))
		} else {
			all = append(all, s.open(tenant, name))
			_ = all[len(all)-1].share() // as after a backup. One that is damaged is refused when it is used.
		}
	}
	return all, err
}

func (s *Store) open(tenant, id string) *Snapshot {
	text, _ := os.ReadFile(filepath.Join(s.shelf(tenant), id, manifestFile)) // nil tells
	return s.Recall(tenant, id, text)
}

// Recall returns the snapshot of a manifest. One that is in a bucket must be fetched before each use.
func (s *Store) Recall(tenant, id string, text []byte) *Snapshot {
	found := &Snapshot{Dir: filepath.Join(s.shelf(tenant), id), store: s, committed: true}
	var err error
	if text == nil {
		err = damaged("its manifest cannot be read")
	} else if found.Manifest, err = decode(text); err == nil && (found.Tenant != tenant || found.ID != id) {
		err = fmt.Errorf("%w: it was made under another tenant or id", ErrBound)
	}
	if found.Err = err; err != nil {
		found.Manifest = &Manifest{ID: id, Tenant: tenant}
	}
	return found
}

// Check refuses a snapshot that is not a tenant's, or is not as it was saved.
func (n *Snapshot) Check(tenant string) error {
	if n.Tenant != tenant {
		return fmt.Errorf("%w: it is another tenant's", ErrBound)
	} else if !n.committed {
		return nil
	} else if now := n.store.open(n.Tenant, n.ID); now.Err != nil {
		return now.Err
	}
	for _, part := range n.Parts {
		if found, err := n.store.sum(filepath.Join(n.PartsDir(), part.Name)); err != nil || found != part {
			return damaged(fmt.Sprintf("its file %s does not match its checksum", part.Name))
		}
	}
	return nil
}

// Touch notes a use, from which its retention runs anew.
func (n *Snapshot) Touch() { _ = os.Chtimes(n.Dir, time.Time{}, time.Now()) } // at worst it expires early

// Used returns when it was made or last touched.
func (n *Snapshot) Used() time.Time {
	info, err := os.Stat(n.Dir)
	if err != nil {
		return n.Created
	}
	return info.ModTime()
}

// Remove removes it from the folder, whole even if the host crashes. It is safe to repeat.
func (n *Snapshot) Remove() error {
	for _, part := range n.Parts {
		n.store.sums.Delete(filepath.Join(n.PartsDir(), part.Name))
	}
	doomed := n.hidden()
	if n.committed {
		if err := os.Rename(n.Dir, doomed); errors.Is(err, fs.ErrNotExist) {
			return nil
		} else if err != nil {
			return err
		}
		return errors.Join(n.store.sync(filepath.Dir(doomed)), os.RemoveAll(doomed))
	}
	return os.RemoveAll(doomed)
}

// hidden is its folder while it is being made or removed.
func (n *Snapshot) hidden() string { return filepath.Join(n.store.shelf(n.Tenant), "."+n.ID) }
