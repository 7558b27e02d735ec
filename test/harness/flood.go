//go:build linux

package harness

import (
	"context"
	"io"
	"sync"
	"time"

	"github.com/hotcell-sandbox/hotcell"
	"github.com/hotcell-sandbox/hotcell/contract"
)

// NoisyPolicy is a config with limits that keep the floods small. It has no quota.
const NoisyPolicy = `[tenant.noisy.limits]
memory = "256MiB"
pids = 256
disk = "256MiB"
`

// Each flood goes past its limit, and then exits with other than 0. Each also has a bound
// of its own, of twice the limit, in case that does not hold.
var floods = map[string]string{
	"forks":  "for i in $(seq 512); do sleep $NAP & done; wait",
	"memory": "head -c 512M /dev/zero | tail",
	"disk":   "head -c 512M /dev/zero >f; s=$?; sync f; rm f; exit $s",
	"output": "head -c 128M /dev/zero",
}

// pace returns how many callers create and kill sandboxes without pause, and how many seconds
// each of a flood's forks lives. On gVisor, both a create and a fork cost some thirty times more.
func pace() (stormers int, nap string) {
	if Mounted() == contract.GVisor {
		return 2, "20"
	}
	return 32, "0.2"
}

// Flood has a tenant run every flood over and over, and a storm of creates. stop returns how
// often each reached its limit, and how many sandboxes were made.
func Flood(noisy *hotcell.Client) (stop func() map[string]int, _ error) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	var mu sync.Mutex
	rounds := map[string]int{}
	repeat := func(name string, round func() bool) {
		running.Go(func() {
			done := 0
			// One that has yet to count is given a while to.
			for deadline := time.Now().Add(30 * time.Second); ctx.Err() == nil || done == 0 && time.Now().Before(deadline); {
				if round() {
					done++
				}
			}
			mu.Lock()
			defer mu.Unlock()
			rounds[name] += done
		})
	}
	stop = func() map[string]int {
		cancel()
		running.Wait()
		return rounds
	}
	always := context.Background()
	stormers, nap := pace()
	for name, script := range floods {
		b, err := noisy.Create(always, hotcell.Options{Timeout: time.Hour, Env: map[string]string{"NAP": nap}})
		if err != nil {
			stop()
			return nil, err
		}
		repeat(name, func() bool {
			exit, err := b.Exec(always, hotcell.Command{Argv: []string{"sh", "-c", script}, Stdout: io.Discard})
			return err == nil && exit.Code != 0
		})
	}
	for range stormers {
		repeat("creates", func() bool {
			b, err := noisy.Create(always, hotcell.Options{})
			return err == nil && b.Kill(always) == nil
		})
	}
	return stop, nil
}
