//go:build linux

package state

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/internal/artifact"
	"github.com/hotcell-sandbox/hotcell/internal/audit"
	"github.com/hotcell-sandbox/hotcell/internal/linux/cgroup"
	"github.com/hotcell-sandbox/hotcell/internal/linux/owners"
	"github.com/hotcell-sandbox/hotcell/internal/linux/proctree"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
	"github.com/hotcell-sandbox/hotcell/internal/tier"
)

// maxRecord is well above the record of the largest contract.
const maxRecord = 32 << 20

// Sweep removes what runs left when their hotcell died, and gives each a
// receipt. What it cannot remove yet stays on record for the next sweep.
func (d *Dir) Sweep() error {
	if d.Contained() {
		return nil // what is left is evidence
	}
	entries, err := os.ReadDir(d.runs)
	for _, entry := range entries {
		if !receipt.IsID(entry.Name()) {
			continue // not hotcell's
		}
		// A failure means that the run is alive, or that another sweep has it.
		if claim, unavailable := d.lock(entry.Name(), 0, unix.LOCK_EX|unix.LOCK_NB); unavailable == nil {
			err = errors.Join(err, claim.recover(entry.Name()))
		}
	}
	return err
}

func (c *Claim) recover(id string) error {
	data, err := io.ReadAll(io.LimitReader(c.file, maxRecord))
	if err != nil {
		return errors.Join(err, c.Abandon(nil))
	}
	if !json.Valid(data) {
		return c.Release(nil) // it died while writing this, so it made nothing
	}
	var rec record
	if json.Unmarshal(data, &rec) != nil || rec.Version != recordVersion || rec.Receipt == nil || rec.Receipt.ID != id {
		return c.Abandon(nil) // a later release's, and its to remove
	}
	for _, residue := range rec.Residue {
		// First, so that what is left of the workload holds still to be killed.
		if residue.Kind == tier.Cgroup && owns(id, residue) {
			cgroup.Halt(residue.Path)
		}
	}
	for _, residue := range rec.Residue {
		err = errors.Join(err, remove(residue, id))
	}
	if err = errors.Join(err, artifact.InFolder(c.dir.Artifacts()).Abandon(context.Background(), cmp.Or(rec.Receipt.Tenant, audit.LocalTenant), id)); err != nil {
		return errors.Join(fmt.Errorf("run %s: %w", id, err), c.Abandon(nil))
	}
	if _, err := os.Stat(c.dir.receiptPath(id)); err == nil {
		return c.Release(nil)
	}
	r := rec.Receipt
	r.Outcome, r.ExitCode = receipt.Failed, receipt.ExitFailure
	const died = "hotcell died during this run; a later run removed what it left"
	r.Messages = append(r.Messages, died)
	r.Lifecycle = append(r.Lifecycle, receipt.Step{State: receipt.Collected, Time: time.Now().UTC()})
	command := audit.NewCommand(1, r.Contract.Command, r.Contract.Env)
	if sum := hashIn(r); sum != "" {
		command.Argv, command.SHA256 = nil, sum
	}
	// A server knows which of its own were in use, and records those.
	if err := c.Release(r); err != nil || r.Tenant != "" {
		return err
	}
	// With the command, since the run may have died before its own event was written.
	e := audit.OfReceipt(r, died)
	e.Command = command
	audit.Trail{Log: c.dir.Log, Tenant: audit.LocalTenant, Sandbox: id, Caller: audit.Caller{Run: cmp.Or(r.RunID, id)}}.Record(e)
	return c.dir.Log.Flush()
}

// remove removes one thing, and only if it bears the name of the run.
func remove(residue tier.Residue, id string) error {
	if residue == (tier.Residue{Kind: tier.Processes, Path: id}) {
		for _, p := range proctree.MarkFor(id).Kill(0) {
			if !p.Zombie {
				return fmt.Errorf("process %d has not ended", p.Pid)
			}
		}
		return nil
	}
	if !owns(id, residue) {
		return fmt.Errorf("%s is not the run's own", residue.Path)
	}
	switch residue.Kind {
	case tier.Cgroup:
		return cgroup.Remove(residue.Path)
	case tier.Folder:
		return owners.Remove(residue.Path)
	case tier.File:
		if err := os.Remove(residue.Path); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	default:
		return fmt.Errorf("cannot remove %s, a %q", residue.Path, residue.Kind)
	}
}

func owns(id string, residue tier.Residue) bool {
	return filepath.IsAbs(residue.Path) && strings.Contains(filepath.Base(residue.Path), id)
}
