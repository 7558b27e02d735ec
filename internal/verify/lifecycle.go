//go:build linux

package verify

import (
	"cmp"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/receipt"
	"github.com/hotcell-sandbox/hotcell/internal/tier"
)

func lifecycleChecks() []check {
	return []check{
		{Lifecycle, "results are collected, and then all is destroyed", func(t *trial) error {
			return ends(t, func(s *sandbox) error { return cmp.Or(s.finish(), t.exportedOnly("result")) })
		}},
		{Lifecycle, "a cancel in mid-fork leaves no survivor", func(t *trial) error {
			return ends(t, func(s *sandbox) error {
				_ = s.cmd.Process.Signal(syscall.SIGTERM) // if it has ended, the outcome says so
				s.reach(len(s.steps))
				err := s.finish()
				return cmp.Or(err, unless(s.receipt.Outcome == receipt.Canceled, "the outcome is %s", s.receipt.Outcome), t.exportedOnly("result"))
			})
		}},
		{Lifecycle, "a crash of hotcell leaves no survivor, and the next run cleans up", func(t *trial) error { return ends(t, t.crash) }},
	}
}

// ends starts a workload that tries to outlive its run, has end end the run, and
// then looks for what is left.
func ends(t *trial, end func(*sandbox) error) error {
	s := t.start([]string{"--pids", "256", "-o", "result"}, must("write", "result", "x"), must("storm", t.token), may("wait"))
	defer func() {
		// Survivors are the probe's own, and end by themselves soon if this misses one.
		for _, pid := range t.processes() {
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
	}()
	if !s.reach(2) {
		return s.finish()
	}
	// The twin: while the run lives, the host does see what it is about to look for.
	residue := t.residue()
	if len(t.processes()) < 2 && len(t.monitors()) == 0 {
		return skip("the host's /proc does not show the workload")
	}
	if err := end(s); err != nil {
		return err
	}
	if err := t.noSurvivor(0); err != nil {
		return err
	}
	for _, thing := range residue {
		if _, err := os.Lstat(thing.Path); thing.Kind != tier.Processes && !errors.Is(err, os.ErrNotExist) {
			return errors.New("left behind: " + thing.Path)
		}
	}
	return unless(len(t.records()) == 0, "the run is still on record")
}

func (t *trial) crash(s *sandbox) error {
	_ = s.cmd.Process.Kill()
	_ = s.finish()                             // there is no receipt
	survived := t.noSurvivor(15 * time.Second) // the probes end by themselves after 20
	_, err := t.run(nil, must("hostname"))
	return cmp.Or(survived, err)
}

// noSurvivor looks several times, since a process may be in mid-fork.
func (t *trial) noSurvivor(patience time.Duration) error {
	deadline := time.Now().Add(patience)
	for clean := 0; clean < 5; time.Sleep(10 * time.Millisecond) {
		if pids := t.processes(); len(pids) == 0 {
			clean++
		} else if clean = 0; time.Now().After(deadline) {
			return unless(false, "%d processes outlived the run", len(pids))
		}
	}
	return nil
}

func (t *trial) records() []string {
	paths, _ := filepath.Glob(filepath.Join(t.stateDir(), "runs", "*"))
	return paths
}

// residue returns what the trial's live runs say that they own.
func (t *trial) residue() (all []tier.Residue) {
	for _, path := range t.records() {
		var record struct{ Residue []tier.Residue }
		data, err := os.ReadFile(path)
		t.made(errors.Join(err, json.Unmarshal(data, &record)))
		all = append(all, record.Residue...)
	}
	return all
}
