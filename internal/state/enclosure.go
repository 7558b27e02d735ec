package state

import (
	"errors"
	"path/filepath"

	"github.com/hotcell-sandbox/hotcell/internal/tier"
)

// enclosures is the folder of the records of servers' own cgroups. Each is like a run's, with no receipt.
func (d *Dir) enclosures() string { return filepath.Join(d.home, "cgroups") }

// ClaimEnclosure records that a server is about to make a cgroup for itself, whose name has id in it.
// The server calls remove when its last sandbox has gone. If it dies first, a sweep does that.
func (d *Dir) ClaimEnclosure(id, path string) (remove func() error, _ error) {
	if err := makePrivate(d.enclosures()); err != nil {
		return nil, unusable(err)
	}
	c, err := d.claim(filepath.Join(d.enclosures(), id), record{Version: recordVersion, Residue: []tier.Residue{{Kind: tier.Cgroup, Path: path}}})
	if err != nil {
		return nil, err
	}
	return func() error { return c.endEnclosure(path) }, nil
}

func (c *Claim) endEnclosure(path string) error {
	if err := removeEnclosure(path); err != nil {
		return errors.Join(err, c.Abandon())
	}
	return c.Release()
}

func (c *Claim) recoverEnclosure(id string, rec record) error {
	if len(rec.Residue) != 1 || !owns(id, rec.Residue[0]) {
		return c.Abandon()
	}
	return c.endEnclosure(rec.Residue[0].Path)
}
