//go:build linux

package verify

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hotcell-sandbox/hotcell/internal/linux/proctree"
)

// processes returns the host's live processes that are the trial's workloads, or that hold them.
func (t *trial) processes() []int { return append(t.probes(), t.runtimes()...) }

func (t *trial) probes() []int {
	return withCommandLine(func(line []byte) bool {
		return bytes.HasPrefix(line, []byte(t.probe+"\x00probe\x00")) && bytes.Contains(line, []byte(t.token))
	})
}

// runtimes returns the programs whose last argument, or whose --id, is that of a run of the trial's. Where a
// sandbox has a kernel of its own, they are all that the host sees of it.
func (t *trial) runtimes() []int {
	receipts, _ := filepath.Glob(filepath.Join(t.stateDir(), "receipts", "*.json"))
	runs := append(t.records(), receipts...)
	return withCommandLine(func(line []byte) bool {
		return slices.ContainsFunc(runs, func(path string) bool {
			id := "\x00" + strings.TrimSuffix(filepath.Base(path), ".json") + "\x00"
			return bytes.HasSuffix(line, []byte(id)) || bytes.Contains(line, []byte("\x00--id"+id))
		})
	})
}

// beneathRuntimes returns the processes that runtimes have started, among which are those
// that execute the workload's code.
func (t *trial) beneathRuntimes() (pids []int) {
	for _, runtime := range t.runtimes() {
		tree, _ := proctree.Tree(runtime) // one that has ended has none
		for _, p := range tree {
			if p.Pid != runtime && !p.Zombie {
				pids = append(pids, p.Pid)
			}
		}
	}
	return pids
}

func withCommandLine(matches func(line []byte) bool) []int {
	all, _ := proctree.Pids()
	return slices.DeleteFunc(all, func(pid int) bool {
		line, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
		return !matches(line)
	})
}
