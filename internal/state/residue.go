//go:build linux

package state

import (
	"fmt"

	"github.com/hotcell-sandbox/hotcell/internal/linux/cgroup"
	"github.com/hotcell-sandbox/hotcell/internal/linux/owners"
	"github.com/hotcell-sandbox/hotcell/internal/linux/proctree"
)

func haltCgroup(path string)            { cgroup.Halt(path) }
func removeCgroup(path string) error    { return cgroup.Remove(path) }
func removeEnclosure(path string) error { return cgroup.RemoveEnclosure(path) }
func removeFolder(path string) error    { return owners.Remove(path) }

func killProcesses(id string) error {
	for _, p := range proctree.MarkFor(id).Kill(0) {
		if !p.Zombie {
			return fmt.Errorf("process %d has not ended", p.Pid)
		}
	}
	return nil
}
