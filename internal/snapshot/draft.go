package snapshot

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hotcell-sandbox/hotcell/internal/durable"
)

// Begin returns an empty snapshot, whose manifest and folder are to be filled. Until it is
// committed a crash removes it. That suits the one from which a fork is made.
func (s *Store) Begin(tenant string) (*Snapshot, error) {
	if !isName(tenant) {
		return nil, fmt.Errorf("%q is not a tenant's name", tenant)
	}
	n := &Snapshot{Manifest: &Manifest{ID: "snap" + strings.ToLower(rand.Text()[:20]), Tenant: tenant, Created: time.Now().UTC()}, store: s}
	n.Dir = n.hidden()
	return n, os.MkdirAll(n.PartsDir(), 0o700)
}

// share lets a jail read it, which has ids of its own. The folders above keep all others out.
func (n *Snapshot) share() error {
	err := os.Chmod(n.PartsDir(), 0o755)
	for _, part := range n.Parts {
		err = cmp.Or(err, os.Chmod(filepath.Join(n.PartsDir(), part.Name), 0o444))
	}
	return err
}

// Close lists the files that have been written. It can then be restored.
func (n *Snapshot) Close() error {
	names, err := namesIn(n.PartsDir())
	for _, name := range names {
		info, unseen := os.Stat(filepath.Join(n.PartsDir(), name))
		if err = cmp.Or(err, unseen); err == nil {
			n.Parts = append(n.Parts, Part{Name: name, Size: info.Size()})
		}
	}
	return cmp.Or(err, n.share())
}

// Commit returns once a snapshot that has been closed is on the disk, with its checksums.
func (n *Snapshot) Commit() error {
	var work errgroup.Group
	work.Go(func() error { return n.store.sync(n.PartsDir()) })
	for i, part := range n.Parts {
		path := filepath.Join(n.PartsDir(), part.Name)
		work.Go(func() error { return n.store.sync(path) })
		work.Go(func() (err error) {
			n.Parts[i], err = n.store.sum(path)
			return err
		})
	}
	if n.Memory != nil && n.Memory.Agent == OwnAgent {
		work.Go(func() (err error) {
			n.Memory.Agent, err = n.store.keepAgent()
			return err
		})
	}
	err := work.Wait()
	text, unencoded := n.encode()
	if err = cmp.Or(err, unencoded); err == nil {
		err = durable.Create(filepath.Join(n.Dir, manifestFile), text)
	}
	if err != nil {
		return err
	}
	return n.shelve()
}

// shelve gives a draft's folder its name.
func (n *Snapshot) shelve() error {
	shelf := n.store.shelf(n.Tenant)
	err := os.Rename(n.Dir, filepath.Join(shelf, n.ID))
	if err != nil {
		return err
	}
	for _, part := range n.Parts {
		if known, ok := n.store.sums.LoadAndDelete(filepath.Join(n.PartsDir(), part.Name)); ok {
			n.store.sums.Store(filepath.Join(shelf, n.ID, partsFolder, part.Name), known)
		}
	}
	n.Dir, n.committed = filepath.Join(shelf, n.ID), true
	// A tenant's first may have made each of the folders above it.
	for dir := shelf; err == nil && dir != filepath.Dir(filepath.Dir(n.store.dir)); dir = filepath.Dir(dir) {
		err = n.store.sync(dir)
	}
	return err
}
