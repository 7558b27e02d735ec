//go:build linux

package local

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/linux/cgroup"
	"github.com/hotcell-sandbox/hotcell/internal/tier"
)

// planLimits chooses an enforcer for each limit but those on scratch files.
func (c *Child) planLimits(id, tenant string) error {
	limits := &c.limits
	var files unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &files); err != nil {
		return err
	}
	c.Agent.OpenFiles, c.facts.OpenFiles = uint64(limits.OpenFiles), contract.Count(files.Max)

	c.group = c.parent.Group("hotcell-"+id, cgroup.Limits{
		Memory: int64(limits.Memory), Pids: int64(limits.Pids), CPUs: max(float64(limits.CPUs), 0), IO: max(int64(limits.IO), 0),
		Lasting: c.session, Tenant: tenant,
	})
	for _, dir := range c.group.Dirs() {
		c.facts.Residue = append(c.facts.Residue, tier.Residue{Kind: tier.Cgroup, Path: dir})
	}
	c.facts.Enforcers = map[contract.Limit]tier.Enforcer{
		contract.LimitMemory:    c.enforcer(cgroup.Memory, "a watcher"),
		contract.LimitCPUs:      c.enforcer(cgroup.CPU, "CPU affinity"),
		contract.LimitCPUTime:   c.enforcer(cgroup.CPUTime, "a watcher"),
		contract.LimitPids:      c.enforcer(cgroup.Pids, "an rlimit"),
		contract.LimitIO:        c.enforcer(cgroup.IO, ""),
		contract.LimitOpenFiles: {Name: "an rlimit"},
	}
	c.facts.Freezer = c.enforcer(cgroup.Freezer, "signals")
	if !c.group.Has(cgroup.Pids) {
		c.Agent.Processes = uint64(limits.Pids)
	}

	available, err := ownCPUs()
	if limits.CPUs > 0 && int(math.Ceil(float64(limits.CPUs))) < len(available) {
		// From a random place, so that sandboxes do not crowd onto the first ones.
		first := rand.IntN(len(available)) //nolint:gosec // It only spreads load.
		available = slices.Concat(available[first:], available[:first])[:int(math.Ceil(float64(limits.CPUs)))]
		c.Agent.CPUs = available
	}
	c.CPUs = len(available)
	return err
}

// enforcer returns the cgroup controller, or the next best thing.
func (c *Child) enforcer(controller cgroup.Controller, nextBest string) tier.Enforcer {
	switch err := c.parent.Missing(controller); {
	case err != nil:
		return tier.Enforcer{Name: nextBest, Missing: err, Fix: c.parent.Fix()}
	case c.parent.V2:
		return tier.Enforcer{Name: "cgroup v2"}
	default:
		return tier.Enforcer{Name: "cgroup v1"}
	}
}

func ownCPUs() (cpus []int, err error) {
	var set unix.CPUSet
	if err := unix.SchedGetaffinity(0, &set); err != nil {
		return nil, fmt.Errorf("cannot list the processors: %w", err)
	}
	for cpu, count := 0, set.Count(); len(cpus) < count; cpu++ {
		if set.IsSet(cpu) {
			cpus = append(cpus, cpu)
		}
	}
	return cpus, nil
}
