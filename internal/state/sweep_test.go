//go:build linux

package state

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/internal/receipt"
	"github.com/hotcell-sandbox/hotcell/internal/tier"
)

// crash leaves what the death of a run's hotcell would.
func crash(t *testing.T, d *Dir, residue ...tier.Residue) {
	claim, err := d.Claim(started(runID), residue)
	check(t, err)
	check(t, claim.file.Close())
}

func TestSweepWaitsForDeath(t *testing.T) {
	d, file := open(t), leftover(t, runID+".part")
	group := filepath.Join(t.TempDir(), "hotcell-"+runID)
	check(t, os.MkdirAll(group+"/workload", 0o700))
	claim, err := d.Claim(started(runID), []tier.Residue{
		{Kind: tier.File, Path: file.Path + ".never-made"}, {Kind: tier.Cgroup, Path: group + ".never-made"},
		file, {Kind: tier.Cgroup, Path: group},
	})
	check(t, err)
	check(t, d.Sweep())
	if !d.recorded() || !exists(file.Path) || !exists(group) || exists(d.receiptPath(runID)) {
		t.Fatal("a live run was swept")
	}

	check(t, claim.file.Close())
	check(t, d.Sweep())
	if d.recorded() || exists(file.Path) || exists(group) {
		t.Error("a dead run was not swept")
	}
	if r := readReceipt(t, d.receiptPath(runID)); r.Outcome != receipt.Failed || r.ExitCode != receipt.ExitFailure || len(r.Messages) != 1 {
		t.Errorf("got %+v", r)
	}
}

func TestSweepKeepsTheRunsOwnReceipt(t *testing.T) {
	d, r, file := open(t), started(runID), leftover(t, runID)
	claim, err := d.Claim(r, []tier.Residue{file})
	check(t, err)
	r.Outcome = receipt.Timeout
	check(t, errors.Join(d.Keep(r), claim.Abandon(), d.Sweep()))
	if d.recorded() || exists(file.Path) || readReceipt(t, d.receiptPath(runID)).Outcome != receipt.Timeout {
		t.Error("the run was not swept, or its receipt was replaced")
	}
}

func TestSweepOfOneTenant(t *testing.T) {
	d, r := open(t), started(runID)
	r.Tenant = "ann"
	claim, err := d.Claim(r, nil)
	check(t, err)
	if check(t, errors.Join(claim.Abandon(), d.SweepTenant("bob"))); !d.recorded() {
		t.Error("another's run was swept")
	}
	if check(t, d.SweepTenant("ann")); d.recorded() {
		t.Error("its own was not")
	}
}

func TestSweepOfOneTenantWaitsForAnother(t *testing.T) {
	d, r := open(t), started(runID)
	r.Tenant = "ann"
	claim, err := d.Claim(r, nil)
	check(t, err)
	check(t, claim.Abandon())
	var other sync.WaitGroup
	defer other.Wait()
	inHand := make(chan struct{})
	other.Go(func() {
		if err := d.sweep(unix.LOCK_SH, func(string) bool {
			close(inHand)
			time.Sleep(100 * time.Millisecond)
			return true
		}); err != nil {
			t.Error(err)
		}
	})
	<-inHand
	if check(t, d.SweepTenant("ann")); !exists(d.receiptPath(runID)) {
		t.Error("the receipt is still to be written, and an erasure would miss it")
	}
}

func TestSweepRefusesWhatIsNotTheRunsOwn(t *testing.T) {
	unknown := leftover(t, runID)
	unknown.Kind = "mount"
	t.Chdir(filepath.Dir(unknown.Path))
	beneath := filepath.Join(t.TempDir(), runID, "other")
	check(t, os.MkdirAll(beneath, 0o700))
	for name, foreign := range map[string]tier.Residue{
		"another name":    leftover(t, "precious"),
		"an unknown kind": unknown,
		"a relative path": {Kind: tier.File, Path: runID},
		"a parent's name": {Kind: tier.Cgroup, Path: beneath},
	} {
		d, own := open(t), leftover(t, runID)
		crash(t, d, foreign, own)
		if err := d.Sweep(); err == nil || !exists(foreign.Path) || !d.recorded() || exists(d.receiptPath(runID)) {
			t.Errorf("%s was not refused and kept on record: %v", name, err)
		}
		if exists(own.Path) {
			t.Errorf("%s kept the rest from being removed", name)
		}
	}
}

func TestSweepOfRecordsItCannotUse(t *testing.T) {
	file := leftover(t, runID)
	text := func(version int, id string) string {
		return fmt.Sprintf(`{"version":%d,"residue":[{"kind":"file","path":%q}],"receipt":{"id":%q}}`, version, file.Path, id)
	}
	for record, kept := range map[string]bool{
		"": false, text(1, runID)[:40]: false,
		text(2, runID): true, text(1, "another"): true, `{"version":1}`: true, `{"version":2,"residue":"new"}`: true,
	} {
		d := open(t)
		check(t, os.WriteFile(filepath.Join(d.runs, runID), []byte(record), 0o600))
		check(t, d.Sweep())
		if d.recorded() != kept || !exists(file.Path) || exists(d.receiptPath(runID)) {
			t.Errorf("%q was acted on, or its being kept is not %v", record, kept)
		}
	}
}

func TestConcurrentSweepsSpareLiveClaims(t *testing.T) {
	d := open(t)
	var runs, sweeps sync.WaitGroup
	var done atomic.Bool
	for i := range 3 {
		sweeps.Go(func() {
			for !done.Load() {
				if err := d.Sweep(); err != nil {
					t.Error(err)
				}
			}
		})
		runs.Go(func() {
			for j := range 200 {
				claim, err := d.Claim(started(fmt.Sprintf("20260102t030405-%08x%08x", i, j)), nil)
				if err == nil {
					err = claim.Release() // fails if the record has gone
				}
				if err != nil {
					t.Error(err)
				}
			}
		})
	}
	runs.Wait()
	done.Store(true)
	sweeps.Wait()
	if left, _ := filepath.Glob(filepath.Dir(d.runs) + "/*/*"); len(left) > 0 {
		t.Errorf("left %v", left)
	}
}
