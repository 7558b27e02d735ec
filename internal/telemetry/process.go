package telemetry

import (
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// ProcessGauges describes this process, under the names that Prometheus's Go client uses, so
// that the usual dashboards work. Those that come from /proc are left out where there is none.
func ProcessGauges() []Gauge {
	heap := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}, {Name: "/gc/heap/live:bytes"}}
	metrics.Read(heap)
	var collections debug.GCStats
	debug.ReadGCStats(&collections)
	threads, _ := runtime.ThreadCreateProfile(nil)
	gauges := []Gauge{
		{Name: "go_goroutines", Help: "Goroutines that exist.", Value: float64(runtime.NumGoroutine())},
		{Name: "go_threads", Help: "Threads that Go's runtime has.", Value: float64(threads)},
		{Name: "go_memstats_heap_alloc_bytes", Help: "Objects on the heap, with those yet to be collected.", Value: float64(heap[0].Value.Uint64())},
		{Name: "go_gc_heap_live_bytes", Help: "What the last collection found alive.", Value: float64(heap[1].Value.Uint64())},
		{Name: "go_memstats_last_gc_time_seconds", Help: "When the last collection ended, since 1970.", Value: float64(collections.LastGC.UnixMicro()) / 1e6},
	}
	if open, err := os.ReadDir("/proc/self/fd"); err == nil {
		// One was that of the listing.
		gauges = append(gauges, Gauge{Name: "process_open_fds", Help: "Open descriptors.", Value: float64(len(open) - 1)})
	}
	var size, resident int
	pages, _ := os.ReadFile("/proc/self/statm") // the scan fails too
	if _, err := fmt.Sscan(string(pages), &size, &resident); err == nil {
		gauges = append(gauges, Gauge{Name: "process_resident_memory_bytes", Help: "Resident memory.", Value: float64(resident) * float64(os.Getpagesize())})
	}
	return gauges
}
