//go:build linux

package store

import (
	"context"
	"errors"
	"os"

	"github.com/hotcell-sandbox/hotcell/internal/hostfs"
	"github.com/hotcell-sandbox/hotcell/internal/linux/owners"
)

// A work is one change to the store. All that is unfinished, or on its way out,
// lies in its folder, which is locked for as long as its process lives.
type work struct {
	*Store
	scratch string
	held    *os.File
}

// begin also removes the folders of works that were killed.
func (s *Store) begin(ctx context.Context) (*work, error) {
	for _, dir := range []string{blobsDir, imagesDir, layersDir, namesDir, workDir} {
		if err := os.MkdirAll(s.path(dir), 0o700); err != nil {
			return nil, err
		}
	}
	// Under the lock, no folder is seen between its making and its locking.
	unlock, err := s.lock(ctx, catalogue)
	if err != nil {
		return nil, err
	}
	others, _ := os.ReadDir(s.path(workDir)) // making one reports what is wrong
	for _, other := range others {
		if held, err := seize(s.path(workDir, other.Name())); err == nil {
			defer (&work{s, held.Name(), held}).end()
		}
	}
	defer unlock()
	w := &work{Store: s}
	if w.scratch, err = os.MkdirTemp(s.path(workDir), ""); err == nil {
		w.held, err = seize(w.scratch)
	}
	return w, err
}

func (w *work) end() {
	if err := errors.Join(owners.Remove(w.scratch), hostfs.Unlock(w.held)); err != nil {
		w.notice(err.Error())
	}
}

// seal closes a file that is about to get its name.
func (w *work) seal(file *os.File) (err error) {
	if w.durable {
		err = file.Sync()
	}
	return errors.Join(err, file.Close())
}
