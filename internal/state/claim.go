package state

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/hotcell-sandbox/hotcell/internal/hostfs"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
	"github.com/hotcell-sandbox/hotcell/internal/tier"
)

// recordVersion is the format of the files in runs/ and cgroups/.
const recordVersion = 1

// A record says what a run owns. It is written before any of that is made.
type record struct {
	Version int            `json:"version"`
	Residue []tier.Residue `json:"residue"`
	// Receipt is the start of the run's receipt, to be finished after a crash.
	Receipt *receipt.Receipt `json:"receipt"`
}

// A Claim is a live run's lock on its record. The kernel releases the lock when
// the process dies, which is how others know that it has.
type Claim struct {
	dir  *Dir
	file *os.File
}

// Claim records that the run of a receipt is about to make residue.
func (d *Dir) Claim(r *receipt.Receipt, residue []tier.Residue) (*Claim, error) {
	if d.Log.HashOnly.Load() {
		r = new(*r)
		HashCommand(r)
	}
	return d.claim(filepath.Join(d.runs, r.ID), record{recordVersion, residue, r})
}

func (d *Dir) claim(path string, rec record) (*Claim, error) {
	for {
		c, err := d.lock(path, os.O_CREATE|os.O_EXCL, hostfs.Exclusive)
		if errors.Is(err, errSwept) {
			continue // between its creation and its lock, it looked abandoned
		} else if err != nil {
			return nil, unusable(err)
		}
		if err := json.NewEncoder(c.file).Encode(rec); err != nil {
			return nil, unusable(errors.Join(err, c.Release()))
		}
		return c, nil
	}
}

var errSwept = errors.New("the record has been removed")

func (d *Dir) lock(path string, create int, how hostfs.Mode) (*Claim, error) {
	file, err := hostfs.OpenFile(path, os.O_RDWR|hostfs.NoFollow|create, 0o600)
	if err != nil {
		return nil, err
	}
	var info fs.FileInfo
	if err = hostfs.Lock(file, how); err == nil {
		info, err = file.Stat()
	}
	if err == nil && hostfs.Removed(file, info) {
		err = errSwept
	} else if err == nil && create == 0 && !hostfs.IsOwn(info) {
		err = os.ErrPermission // a record says what to remove, so only our own counts
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &Claim{d, file}, nil
}

// Release drops the record. The run's residue must be gone, and its receipt and its events kept.
func (c *Claim) Release() error { return errors.Join(os.Remove(c.file.Name()), c.file.Close()) }

// Abandon leaves the record for a later sweep, since something remains to be done.
func (c *Claim) Abandon() error { return hostfs.Unlock(c.file) }
