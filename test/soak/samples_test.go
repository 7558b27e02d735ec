//go:build linux && soak

package soak_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/hotcell-sandbox/hotcell/test/harness"
)

// A measure is flat if it grows by no more than its slack, and so much for each sandbox. It is
// the least of the first third of the samples that is compared with the least of the last: a leak
// raises the floor, and what comes and goes does not.
type measure struct {
	name string
	// It is read from a metric, or else from the host.
	metric string
	unit   float64
	host   func(*load) int

	slack, each float64
}

var measures = [...]measure{
	// Free pages that Go has yet to return count, as do SQLite's caches.
	{name: "RSS KiB", metric: "process_resident_memory_bytes", unit: 1024, slack: 24 << 10, each: 2},
	// Some of it is bounded but slow to fill: the pacer's callers, and what the residents keep for their receipts.
	{name: "heap KiB", metric: "go_gc_heap_live_bytes", unit: 1024, slack: 768, each: 0.25},
	// The database opens its last few connections when it first needs them, with three each.
	{name: "descriptors", metric: "process_open_fds", unit: 1, slack: 12},
	// A resident is watched for a while after each use.
	{name: "goroutines", metric: "go_goroutines", unit: 1, slack: 10},
	// Go keeps as many as it has ever needed at once.
	{name: "threads", metric: "go_threads", unit: 1, slack: 12},
	{name: "mappings", host: (*load).mappings, slack: 64},
	{name: "children", host: (*load).children},
	{name: "folders", host: func(l *load) int { return len(l.transient()) }},
	{name: "pooled", metric: "hotcell_pooled_sandboxes", unit: 1},
}

// A sample is of the server at rest, with only its residents and its pool.
type sample struct {
	at              time.Duration
	jobs, sandboxes int64
	values          [len(measures)]float64
}

func sampleHeading() string {
	text := "   time    jobs sandboxes"
	for _, m := range measures {
		text += " " + m.name
	}
	return text
}

func (s sample) String() string {
	text := fmt.Sprintf("%7v %7d %9d", s.at.Round(time.Second), s.jobs, s.sandboxes)
	for i, m := range measures {
		text += fmt.Sprintf(" %*.0f", len(m.name), s.values[i])
	}
	return text
}

func (l *load) metrics() map[string]float64 {
	status, text, err := l.call(l.t.Context(), http.MethodGet, "/metrics", "", headers{"X-API-Key": l.operatorKey})
	if harness.Must(l.t, err); status != http.StatusOK {
		l.t.Fatalf("/metrics gave %d: %s", status, text)
	}
	values := map[string]float64{}
	for line := range strings.Lines(text) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		values[name], _ = strconv.ParseFloat(value, 64) // a comment has none
	}
	return values
}

func (l *load) mappings() int {
	text, err := os.ReadFile(fmt.Sprint("/proc/", l.server.Cmd.Process.Pid, "/maps"))
	harness.Must(l.t, err)
	return strings.Count(string(text), "\n")
}

// children counts the server's, with any that it has not reaped.
func (l *load) children() int {
	return len(harness.Processes("status", fmt.Sprintf("\nPPid:\t%d\n", l.server.Cmd.Process.Pid)))
}

// transient lists what is on disk only for as long as its sandbox, request or snapshot.
func (l *load) transient() (paths []string) {
	c := l.caller
	for _, dir := range []string{c.State + "/runs", c.State + "/scratch", c.State + "/uploads", c.State + "/temp", c.Snapshots(l.tenant), l.temp} {
		found, _ := filepath.Glob(dir + "/*")
		paths = append(paths, found...)
	}
	return paths
}

// rest returns once the jobs' sandboxes have ended, and the pool has filled.
func (l *load) rest() {
	harness.Eventually(l.t, patience, "the server to come to rest", func() bool {
		time.Sleep(50 * time.Millisecond)
		m := l.metrics()
		live, _ := filepath.Glob(l.caller.State + "/runs/*")
		for _, record := range live {
			l.names[filepath.Base(record)] = true
		}
		// The pool has one for each template but wasm's. The record that is over is the forked Pythons' parent's.
		pooled := int(m["hotcell_pooled_sandboxes"])
		return int(m[fmt.Sprintf("hotcell_sandboxes{tenant=%q}", l.tenant)]) == len(l.lanes) && pooled >= len(l.lanes)-1 && len(live) <= len(l.lanes)+pooled+1
	})
	for _, id := range l.abandoned {
		r, err := l.Receipt(l.t.Context(), id)
		harness.Must(l.t, err)
		harness.Equal(l.t, "the outcome of a sandbox that was left", r.Outcome, "timeout")
	}
	l.abandoned = nil
}

// collect has the server collect its garbage, by giving it some, since no route asks for that.
// The pieces are small, because what is allocated during a collection counts as alive.
func (l *load) collect() {
	const last = "go_memstats_last_gc_time_seconds"
	garbage := `{"templateID": "absent", "padding": "` + strings.Repeat("x", 32<<10) + `"}`
	for was, deadline := l.metrics()[last], time.Now().Add(patience); l.metrics()[last] == was; {
		for range 8 {
			status, _, err := l.call(l.t.Context(), http.MethodPost, "/v2/sandboxes", garbage, headers{"X-API-Key": l.key})
			if err != nil || status != http.StatusNotFound || time.Now().After(deadline) {
				l.t.Fatalf("no collection, after %d and %v", status, err)
			}
		}
	}
}

// sample takes the least of each measure over a few collections. It takes two to empty a sync.Pool.
func (l *load) sample() sample {
	l.rest()
	http.DefaultClient.CloseIdleConnections()
	s := sample{at: time.Since(l.began), jobs: l.jobs.Load(), sandboxes: l.sandboxes.Load()}
	for look := range 4 {
		l.collect()
		metrics := l.metrics()
		for i, m := range measures {
			value, there := metrics[m.metric]
			if m.host != nil {
				value = float64(m.host(l))
			} else if value /= m.unit; !there {
				l.t.Fatalf("/metrics has no %s", m.metric)
			}
			if look == 0 || value < s.values[i] {
				s.values[i] = value
			}
		}
	}
	return s
}

func judge(t *testing.T, samples []sample) {
	third := max(len(samples)/3, 1)
	early, late := samples[:third], samples[len(samples)-third:]
	between := float64(late[0].sandboxes - early[0].sandboxes)
	growths, bounds := fmt.Sprintf("%25s", "growth"), fmt.Sprintf("%25s", "bound")
	for i, m := range measures {
		least := func(of []sample) float64 {
			return slices.MinFunc(of, func(a, b sample) int { return int(a.values[i] - b.values[i]) }).values[i]
		}
		growth, bound := least(late)-least(early), m.slack+m.each*between
		growths, bounds = growths+fmt.Sprintf(" %*.0f", len(m.name), growth), bounds+fmt.Sprintf(" %*.0f", len(m.name), bound)
		if growth > bound {
			t.Errorf("%s: %.0f more after %.0f sandboxes, and the bound is %.0f", m.name, growth, between, bound)
		}
	}
	fmt.Printf("%s\n%s\n", growths, bounds)
}
