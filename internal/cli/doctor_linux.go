package cli

import (
	"github.com/hotcell-sandbox/hotcell/internal/linux/owners"
	"github.com/hotcell-sandbox/hotcell/internal/supervisor"
	"github.com/hotcell-sandbox/hotcell/internal/tier/microvm"
	"github.com/hotcell-sandbox/hotcell/internal/tier/microvm/kernel"
)

// moveCaches has the tiers keep nothing outside the supervisor's state directory, which has been replaced.
func moveCaches(s *supervisor.Supervisor) error {
	for i, walls := range s.Tiers {
		if machines, ok := walls.(microvm.Tier); ok {
			s.Tiers[i] = microvm.Tier{Cgroups: machines.Cgroups, Home: s.State.MicroVM()}
			return kernel.Borrow(machines.Home, s.State.MicroVM())
		}
	}
	return nil
}

// removeAll also removes an image that was unpacked with subordinate ids.
func removeAll(dir string) { _ = owners.Remove(dir) }
