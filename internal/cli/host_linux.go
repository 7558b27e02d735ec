package cli

import (
	"sync"

	"github.com/hotcell-sandbox/hotcell/internal/image/store"
	"github.com/hotcell-sandbox/hotcell/internal/linux/cgroup"
	"github.com/hotcell-sandbox/hotcell/internal/supervisor"
	"github.com/hotcell-sandbox/hotcell/internal/tier"
	"github.com/hotcell-sandbox/hotcell/internal/tier/process"
	"github.com/hotcell-sandbox/hotcell/internal/tier/wasm"
)

// equip gives a supervisor the tiers and the images that only Linux has.
func equip(s *supervisor.Supervisor) (done func() error) {
	// Before any child is started: hotcell can step aside only if it is alone.
	cgroups := ownCgroup()
	s.Tiers, s.Fallback = linuxTiers(cgroups, s.State.MicroVM()), process.Tier{Cgroups: cgroups}
	s.Tiers = append(s.Tiers, remoteTiers()...)
	s.Images = func() (*store.Store, error) {
		if s.Progress == nil {
			return openImages(s.State, nil)
		}
		return openImages(s.State, onStderr())
	}
	return cgroups.Close
}

var ownCgroup = sync.OnceValue(cgroup.Own)

// hostTiers returns the tiers whose sandboxes run on this host, the default first.
func hostTiers(cgroups *cgroup.Parent) []tier.Tier {
	return append(linuxTiers(cgroups, ""), new(wasm.Tier))
}
