//go:build linux

package bench

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"runtime"
	"strings"
	"time"
)

const meminfo = "/proc/meminfo"

// field returns what follows a name and its colon in a file of /proc, to the end of that line.
func field(file, name string) string {
	for _, value := range fields(file, name) {
		return value
	}
	return ""
}

// fields is [field] for each line that has the name.
func fields(file, name string) (values []string) {
	text, _ := os.ReadFile(file) // one that cannot be read has no field
	for line := range strings.Lines(string(text)) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == name {
			values = append(values, strings.TrimSpace(value))
		}
	}
	return values
}

// BytesIn returns a field of a file in /proc that is in KiB, or zero.
func BytesIn(file, name string) (kibibytes int64) {
	_, _ = fmt.Sscan(field(file, name), &kibibytes)
	return kibibytes << 10
}

// taken returns the memory that the host could not give to another program, the kernel's included,
// less what this process holds.
func taken() int64 {
	// Free pages wait in lists of each processor's, which can come to hundreds of MiB, and
	// /proc/meminfo counts those as used.
	var waiting int64
	for _, count := range fields("/proc/zoneinfo", "count") {
		var pages int64
		_, _ = fmt.Sscan(count, &pages)
		waiting += pages * int64(os.Getpagesize())
	}
	return BytesIn(meminfo, "MemTotal") - BytesIn(meminfo, "MemAvailable") - waiting - BytesIn("/proc/self/status", "RssAnon")
}

// settle gives the kernel a few seconds at most to free what has ended.
func settle(ctx context.Context) {
	for range 10 {
		before := taken()
		if rest(ctx, 300*time.Millisecond); before-taken() < 256<<10 {
			return
		}
	}
}

func describeHost() Host {
	release, _ := os.ReadFile("/proc/sys/kernel/osrelease") // a figure stands without these
	load, _ := os.ReadFile("/proc/loadavg")
	h := Host{Processor: cmp.Or(field("/proc/cpuinfo", "model name"), runtime.GOARCH), Processors: runtime.NumCPU(), Kernel: strings.TrimSpace(string(release))}
	_, _ = fmt.Sscan(string(load), &h.Load)
	return h
}
