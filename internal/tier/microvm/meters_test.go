//go:build linux

package microvm

import (
	"math"
	"testing"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
	"github.com/hotcell-sandbox/hotcell/internal/tier"
)

func TestAnAgentsWordIsBounded(t *testing.T) {
	w := &wall{memory: 100, plan: &tier.Plan{Limits: contract.Limits{Pids: 10}}}
	w.inside.Store(new(wire.Meters))
	w.Inform(wire.Meters{Memory: math.MaxInt64, Pids: math.MaxInt64, OOMKills: 2, IOBytes: 5})
	w.Inform(wire.Meters{Memory: -1, Cache: math.MinInt64, Pids: 3, OOMKills: -7, ForksRefused: -1})
	if got, want := *w.inside.Load(), (wire.Meters{PeakMemory: 100, Pids: 3, PeakPids: 10, OOMKills: 2, IOBytes: 5}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
