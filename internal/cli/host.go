//go:build linux

package cli

import (
	"errors"
	"os"

	"github.com/hotcell-sandbox/hotcell/internal/image/store"
	"github.com/hotcell-sandbox/hotcell/internal/linux/cgroup"
	"github.com/hotcell-sandbox/hotcell/internal/state"
	"github.com/hotcell-sandbox/hotcell/internal/supervisor"
	"github.com/hotcell-sandbox/hotcell/internal/tier"
	"github.com/hotcell-sandbox/hotcell/internal/tier/container"
	"github.com/hotcell-sandbox/hotcell/internal/tier/process"
)

// openSupervisor returns a supervisor for this host, which meanwhile removes what
// dead runs have left. Call done once its sandboxes have been collected.
func openSupervisor() (s *supervisor.Supervisor, done func(), err error) {
	return openSupervisorWith((*state.Dir).Sweep)
}

func openSupervisorWith(sweep func(*state.Dir) error) (s *supervisor.Supervisor, done func(), err error) {
	dir, err := state.Open()
	if err != nil {
		return nil, nil, err
	}
	swept := make(chan error)
	go func() { swept <- sweep(dir) }()
	// Before any child is started: hotcell can step aside only if it is alone.
	cgroups := cgroup.Own()
	s = &supervisor.Supervisor{State: dir, Tiers: hostTiers(cgroups), Fallback: process.Tier{Cgroups: cgroups}, Version: version()}
	s.Images = func() (*store.Store, error) { return openImages(dir) }
	s.Progress = func(line string) { say(os.Stderr, line) }
	return s, func() {
		if err := errors.Join(<-swept, cgroups.Close()); err != nil {
			say(os.Stderr, "cannot clean up: "+err.Error())
		}
	}, nil
}

// hostTiers returns the tiers of this release, the default first.
func hostTiers(cgroups *cgroup.Parent) []tier.Tier {
	return []tier.Tier{container.Tier{Cgroups: cgroups}, process.Tier{Cgroups: cgroups}}
}
