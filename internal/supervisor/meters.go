package supervisor

import (
	"sync"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/egress"
	"github.com/hotcell-sandbox/hotcell/internal/guest"
	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
	"github.com/hotcell-sandbox/hotcell/internal/tier"
)

// The host's meters are read as often as they can be at a tenth of one CPU,
// within these bounds. The agent's only inform, and are read at the slowest.
const (
	fastestTick = 25 * time.Millisecond
	slowestTick = 250 * time.Millisecond
)

// meters keeps the highest value that each meter has shown.
type meters struct {
	host tier.Usage
	// network is set once the sandbox is gone.
	network *egress.Report

	mu     sync.Mutex
	inside wire.Usage
}

// sampleHost reads the wall's meters, and returns how soon to do so again.
func (m *meters) sampleHost(wall tier.Wall) time.Duration {
	began := time.Now()
	now, was := wall.Usage(), m.host
	m.host = tier.Usage{
		Memory: max(was.Memory, now.Memory), OutOfMemory: was.OutOfMemory || now.OutOfMemory,
		Pids: max(was.Pids, now.Pids), ForkRefused: was.ForkRefused || now.ForkRefused,
		CPUTime: max(was.CPUTime, now.CPUTime), Throttled: max(was.Throttled, now.Throttled),
		IOBytes: max(was.IOBytes, now.IOBytes), Starved: now.Starved || was.Starved && !now.OutOfMemory, KilledWhole: was.KilledWhole || now.KilledWhole,
		Disk: max(was.Disk, now.Disk), Inodes: max(was.Inodes, now.Inodes), OutOfDisk: was.OutOfDisk || now.OutOfDisk,
	}
	return min(max(10*time.Since(began), fastestTick), slowestTick)
}

// sampleInside reads the agent's meters in the background, until stop is called.
func (m *meters) sampleInside(agent *guest.Client) (stop func()) {
	stopped := make(chan struct{})
	go func() {
		for {
			select {
			case <-stopped:
				return
			case <-time.After(slowestTick):
			}
			usage, err := agent.Measure()
			if err != nil {
				return
			}
			m.noteInside(usage)
		}
	}()
	return func() { close(stopped) }
}

// noteInside takes in a reading, and returns the highest values so far.
func (m *meters) noteInside(now wire.Usage) wire.Usage {
	m.mu.Lock()
	defer m.mu.Unlock()
	was := m.inside
	m.inside = wire.Usage{Disk: max(was.Disk, now.Disk), Inodes: max(was.Inodes, now.Inodes), OpenFiles: max(was.OpenFiles, now.OpenFiles), Pids: max(was.Pids, now.Pids)}
	return m.inside
}
