//go:build linux

package cgroup

import (
	"errors"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Freeze returns once the workload has stopped, or lets it go on.
func (g *Group) Freeze(frozen bool) error { return g.freeze(workloadLeaf, frozen) }

// FreezeAll is Freeze for the agent too.
func (g *Group) FreezeAll(frozen bool) error { return g.freeze("", frozen) }

func (g *Group) freeze(leaf string, frozen bool) error {
	if !g.Has(Freezer) {
		return errors.New("it has no freezer")
	}
	file, values := "freezer.state", map[bool]string{true: "FROZEN", false: "THAWED"}
	if g.v2 {
		file, values = "cgroup.freeze", map[bool]string{true: "1", false: "0"}
	}
	const patience = 4 * time.Second
	for pause := 100 * time.Microsecond; pause < patience; pause *= 2 {
		// Again each time, since v1 may miss a process that was forking.
		if err := write(g.outer[Freezer]+leaf, file, values[frozen]); err != nil || !frozen {
			return err
		}
		if g.meter(Freezer, leaf, "cgroup.events", "frozen") == 1 || slices.Contains(g.words(Freezer, leaf, "freezer.state"), "FROZEN") {
			return nil
		}
		time.Sleep(pause)
	}
	return errors.New("a process is stuck in the kernel")
}

// Members lists the group's processes, in whatever namespace each is. One may come twice.
func (g *Group) Members() (pids []int) {
	for _, dir := range slices.Concat(g.AgentDirs(), g.WorkloadDirs()) {
		text, _ := os.ReadFile(dir + "/cgroup.procs") // one that is gone has none
		for word := range strings.FieldsSeq(string(text)) {
			if pid, _ := strconv.Atoi(word); pid > 0 {
				pids = append(pids, pid)
			}
		}
	}
	return pids
}
