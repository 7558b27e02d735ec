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

	"github.com/hotcell-sandbox/hotcell/internal/audit"
	"github.com/hotcell-sandbox/hotcell/internal/hostfs"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
	"github.com/hotcell-sandbox/hotcell/internal/tier"
)

// maxRecord is well above the record of the largest contract.
const maxRecord = 32 << 20

// Sweep removes what runs left when their hotcell died, and gives each a
// receipt. What it cannot remove yet stays on record for the next sweep.
func (d *Dir) Sweep() error { return d.sweep(hostfs.Shared, func(string) bool { return true }) }

// SweepTenant is [Dir.Sweep] for the runs of one tenant. It waits for other sweeps, which
// may have one of those in hand and write its receipt later.
func (d *Dir) SweepTenant(name string) error {
	return d.sweep(hostfs.Exclusive, func(tenant string) bool { return tenant == name })
}

func (d *Dir) sweep(how hostfs.Mode, chosen func(tenant string) bool) error {
	if d.Contained() {
		return nil // what is left is evidence
	}
	turn, err := hostfs.LockFolder(d.runs, how)
	if err != nil {
		return err
	}
	defer turn.Close()
	err = d.eachOrphan(d.runs, func(c *Claim, id string, rec record) error {
		if rec.Receipt == nil || rec.Receipt.ID != id || !chosen(rec.Receipt.Tenant) {
			return c.Abandon()
		}
		return c.recover(id, rec)
	})
	// An enclosure that stays holds a run that is still on record, and is tried again with it.
	_ = d.eachOrphan(d.enclosures(), (*Claim).recoverEnclosure)
	return err
}

// A recovery deals with the record of a hotcell that has died, and releases or abandons the claim.
type recovery func(c *Claim, id string, rec record) error

// eachOrphan calls deal for each record in folder that is of this version, and whose hotcell has died.
func (d *Dir) eachOrphan(folder string, deal recovery) error {
	entries, err := os.ReadDir(folder)
	for _, entry := range entries {
		if !receipt.IsID(entry.Name()) {
			continue // not hotcell's
		}
		// A failure means that its hotcell is alive, or that another sweep has it.
		if claim, unavailable := d.lock(filepath.Join(folder, entry.Name()), 0, hostfs.Exclusive|hostfs.NoWait); unavailable == nil {
			err = errors.Join(err, claim.read(entry.Name(), deal))
		}
	}
	return err
}

func (c *Claim) read(id string, deal recovery) error {
	data, err := io.ReadAll(io.LimitReader(c.file, maxRecord))
	if err != nil {
		return errors.Join(err, c.Abandon())
	}
	if !json.Valid(data) {
		return c.Release() // it died while writing this, so it made nothing
	}
	var rec record
	if json.Unmarshal(data, &rec) != nil || rec.Version != recordVersion {
		return c.Abandon() // a later release's, and its to remove
	}
	return deal(c, id, rec)
}

func (c *Claim) recover(id string, rec record) (err error) {
	for _, residue := range rec.Residue {
		// First, so that what is left of the workload holds still to be killed.
		if residue.Kind == tier.Cgroup && owns(id, residue) {
			haltCgroup(residue.Path)
		}
	}
	for _, residue := range rec.Residue {
		err = errors.Join(err, remove(residue, id))
	}
	if err = errors.Join(err, c.dir.ArtifactsOf(rec.Receipt.Tenant).Abandon(context.Background(), cmp.Or(rec.Receipt.Tenant, audit.LocalTenant), id)); err != nil {
		return errors.Join(fmt.Errorf("run %s: %w", id, err), c.Abandon())
	}
	if err := c.dir.conclude(rec.Receipt); err != nil {
		return errors.Join(err, c.Abandon())
	}
	return c.Release()
}

// conclude sees that a run which has been swept has a receipt, and is in the log.
func (d *Dir) conclude(r *receipt.Receipt) error {
	// The run may have died before any event of its own was written.
	command := audit.NewCommand(1, r.Contract.Command, r.Contract.Env)
	command.SHA256 = cmp.Or(r.CommandSHA256, command.SHA256)
	reason := "hotcell died during this run; a later run removed what it left"
	if text, err := d.Receipt(r.ID); err == nil {
		reason = "hotcell did not finish after this run; a later run did"
		_ = json.Unmarshal(text, r) // the event then has no hash of it
	} else {
		r.Outcome, r.ExitCode, r.Messages = receipt.Failed, receipt.ExitFailure, append(r.Messages, reason)
		r.Lifecycle = append(r.Lifecycle, receipt.Step{State: receipt.Collected, Time: time.Now().UTC()})
		if d.Testify != nil {
			d.Testify(r)
		}
		if err := d.Keep(r); err != nil {
			return err
		}
	}
	// A server knows which of its own were in use, and records those.
	if r.Tenant != "" {
		return nil
	} else if err := d.Log.Err(); err != nil {
		return err
	}
	e := audit.OfReceipt(r, reason)
	e.Command = command
	audit.Trail{Log: d.Log, Tenant: audit.LocalTenant, Sandbox: cmp.Or(r.Sandbox, r.ID), Caller: audit.Caller{Run: cmp.Or(r.RunID, r.ID)}}.Record(e)
	return d.Log.Flush()
}

// remove removes one thing, and only if it bears the name of the run.
func remove(residue tier.Residue, id string) error {
	if residue == (tier.Residue{Kind: tier.Processes, Path: id}) {
		return killProcesses(id)
	}
	if !owns(id, residue) {
		return fmt.Errorf("%s is not the run's own", residue.Path)
	}
	switch residue.Kind {
	case tier.Cgroup:
		return removeCgroup(residue.Path)
	case tier.Folder:
		return removeFolder(residue.Path)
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
