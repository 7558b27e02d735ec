//go:build linux

package gvisor

import (
	"math"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestTheWatch(t *testing.T) {
	const idle, limit, mib = 50 << 20, 100 << 20, 1 << 20
	for name, test := range map[string]struct {
		// use gives what the workload holds after some kills.
		use            func(kills int64) int64
		settled, whole bool
		kills          int64
	}{
		"leaves a workload at its limit alone": {use: func(int64) int64 { return limit }},
		"kills until it is enough":             {use: func(kills int64) int64 { return limit + (3-kills)*10*mib }, kills: 3},
		"slows where kills change nothing":     {use: func(int64) int64 { return limit + 10*mib }, kills: 18},
		"keeps on where each frees little":     {use: func(kills int64) int64 { return limit + (40-kills)*mib/2 }, kills: 40},
		"kills nothing during an export":       {use: func(int64) int64 { return limit + 10*mib }, settled: true},
		"ends it all past the reserve":         {use: func(int64) int64 { return limit + memoryReserve }, whole: true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var running atomic.Bool
				m := &watch{limit: limit, kill: func() {}, killAll: func() {}}
				m.settled.Store(test.settled)
				m.start(func() int64 {
					if !running.Swap(true) {
						return idle
					}
					return idle + test.use(m.kills.Load())
				}, math.MaxInt64)
				time.Sleep(time.Minute)
				if m.stop(); m.kills.Load() != test.kills || m.killedAll.Load() != test.whole {
					t.Errorf("%d kills, and of the whole %v; want %d and %v", m.kills.Load(), m.killedAll.Load(), test.kills, test.whole)
				}
			})
		})
	}
}
