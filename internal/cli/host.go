//go:build linux

package cli

import (
	"errors"
	"os"
	"sync"

	"github.com/hotcell-sandbox/hotcell/internal/image/store"
	"github.com/hotcell-sandbox/hotcell/internal/linux/cgroup"
	"github.com/hotcell-sandbox/hotcell/internal/state"
	"github.com/hotcell-sandbox/hotcell/internal/supervisor"
	"github.com/hotcell-sandbox/hotcell/internal/tier"
	"github.com/hotcell-sandbox/hotcell/internal/tier/process"
)

// openSupervisor returns a supervisor for this host, which meanwhile removes what
// dead runs have left. Call done once its sandboxes have been collected.
func openSupervisor() (s *supervisor.Supervisor, done func(), err error) {
	dir, err := state.Open()
	if err != nil {
		return nil, nil, err
	}
	swept := make(chan error)
	go func() { swept <- dir.Sweep() }()
	s, leave := supervisorOf(dir)
	return s, func() { leave(<-swept) }, nil
}

// supervisorOf sweeps nothing. leave reports its own failure along with an earlier one.
func supervisorOf(dir *state.Dir) (s *supervisor.Supervisor, leave func(earlier error)) {
	// Before any child is started: hotcell can step aside only if it is alone.
	cgroups := ownCgroup()
	s = &supervisor.Supervisor{State: dir, Tiers: hostTiers(cgroups), Fallback: process.Tier{Cgroups: cgroups}, Version: version()}
	s.Images = func() (*store.Store, error) { return openImages(dir, onStderr()) }
	s.Progress = func(line string) { say(os.Stderr, line) }
	return s, func(earlier error) {
		if err := errors.Join(earlier, s.Close(), cgroups.Close()); err != nil {
			say(os.Stderr, "cannot clean up: "+err.Error())
		}
	}
}

var ownCgroup = sync.OnceValue(cgroup.Own)

// hostTiers returns the tiers of this release, the default first.
func hostTiers(cgroups *cgroup.Parent) []tier.Tier {
	return linuxTiers(cgroups)
}
