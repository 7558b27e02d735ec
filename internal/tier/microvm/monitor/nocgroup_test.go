//go:build linux

package monitor

import (
	"testing"
	"time"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/linux/cgroup"
	"github.com/hotcell-sandbox/hotcell/internal/linux/spawn"
	"github.com/hotcell-sandbox/hotcell/internal/tier"
	"github.com/hotcell-sandbox/hotcell/internal/tier/local"
)

func TestTheWatcherKillsOnlyAMonitorThatIsTooLarge(t *testing.T) {
	for limit, killed := range map[contract.Size]bool{1 << 10: true, 1 << 30: false} {
		j, err := NewJail(&tier.Plan{ID: "test", Limits: contract.Limits{Memory: limit}}, new(cgroup.Parent))
		if err != nil {
			t.Fatal(err)
		}
		j.watchedMemory = int64(limit)
		err = j.start(nil, local.Launch{Script: func(stdio []any) *spawn.Script {
			s := new(spawn.Script)
			s.Pause()
			s.Inherit(stdio...)
			s.Exec("/bin/sleep", []string{"sleep", "1"}, nil)
			return s
		}})
		if err != nil {
			t.Fatal(err)
		}
		select {
		case <-j.console.ended:
		case <-time.After(time.Minute):
		}
		if err := j.Destroy(); err != nil || j.Usage().OutOfMemory != killed {
			t.Errorf("under %s: %+v, %v", limit, j.Usage(), err)
		}
	}
}
