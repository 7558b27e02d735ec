package telemetry

import (
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"testing"
	"time"
)

func TestProcessGaugesFollowWhatIsHeld(t *testing.T) {
	const many, size = 50, 32 << 20
	read := func() map[string]float64 {
		debug.FreeOSMemory()
		values := map[string]float64{}
		for _, g := range ProcessGauges() {
			values[g.Name] = g.Value
		}
		return values
	}
	before, held := read(), slices.Repeat([]byte{1}, size)
	for range many {
		file, err := os.Open(os.DevNull)
		if err != nil {
			t.Fatal(err)
		}
		defer file.Close()
		go func() {
			runtime.LockOSThread()
			<-t.Context().Done()
		}()
	}
	after := read()
	for deadline := time.Now().Add(time.Minute); after["go_threads"] < many && time.Now().Before(deadline); {
		after = read()
	}
	runtime.KeepAlive(held)
	for name, want := range map[string]float64{
		"go_goroutines": many, "go_threads": many, "process_open_fds": many,
		"go_memstats_heap_alloc_bytes": size, "go_gc_heap_live_bytes": size, "process_resident_memory_bytes": size,
	} {
		// The race detector's own pages are resident too, and are two or three for each.
		if grown := after[name] - before[name]; grown < want/2 || grown > want*6 {
			t.Errorf("%s has grown by %v, want about %v", name, grown, want)
		}
	}
	if name := "go_memstats_last_gc_time_seconds"; after[name] <= before[name] || after[name] > float64(time.Now().Unix()+1) {
		t.Errorf("%s went from %v to %v", name, before[name], after[name])
	}
}
