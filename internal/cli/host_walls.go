//go:build linux

package cli

import (
	"github.com/hotcell-sandbox/hotcell/internal/linux/cgroup"
	"github.com/hotcell-sandbox/hotcell/internal/tier"
	"github.com/hotcell-sandbox/hotcell/internal/tier/container"
	"github.com/hotcell-sandbox/hotcell/internal/tier/gvisor"
	"github.com/hotcell-sandbox/hotcell/internal/tier/microvm"
	"github.com/hotcell-sandbox/hotcell/internal/tier/process"
)

// linuxTiers returns the tiers that run Linux programs, the default first.
func linuxTiers(cgroups *cgroup.Parent, microVMs string) []tier.Tier {
	return []tier.Tier{container.Tier{Cgroups: cgroups}, process.Tier{Cgroups: cgroups}, gvisor.Tier{Cgroups: cgroups}, microvm.Tier{Cgroups: cgroups, Home: microVMs}}
}
