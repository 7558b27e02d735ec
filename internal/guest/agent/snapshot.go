//go:build linux

package agent

import (
	"errors"
	"io"
	"maps"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/internal/guest/bundle"
	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
)

// pack sends what a workload has written. The host has stopped it.
func (a *agent) pack(out io.Writer, areas *wire.Areas) error {
	return bundle.Pack(out, areas, func(area wire.Area) (*os.File, error) {
		upper := map[string]int{wire.RootArea: a.ImageChanges, wire.WorkspaceArea: a.Changes}[area.Name]
		switch {
		case !area.Overlay:
			return openAt(unix.AT_FDCWD, area.Path, unix.O_DIRECTORY)
		case upper == 0:
			return nil, errors.New("the agent has no view of its changes")
		default:
			return openAt(upper, ".", unix.O_DIRECTORY)
		}
	})
}

// renew mends what a sandbox has lost by being restored with its memory.
func (a *agent) renew(wake []byte) error {
	if a.Machine {
		return a.askInit(wire.InitRequest{Wake: wake, Freeze: new(false)})
	}
	// gVisor saves no address, route or redirect.
	for _, kept := range a.configurers {
		if err := kept.configure(kept.fd); err != nil {
			return err
		}
	}
	return nil
}

// keep ends those that nobody follows after a restore, such as a file operation that was under way.
func (a *agent) keep(ids []int) {
	a.mu.Lock()
	all := maps.Clone(a.processes)
	a.mu.Unlock()
	for id, p := range all {
		if !slices.Contains(ids, id) {
			a.reaper.signalGroup(p, unix.SIGKILL)
			a.release(id, p)
		}
	}
}
