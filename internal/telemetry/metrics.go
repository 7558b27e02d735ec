// Package telemetry turns the events of the audit log into Prometheus metrics and
// OpenTelemetry spans. It writes both formats itself: their SDKs would be initialized at every
// start of hotcell, for a seventh of a short run's time.
package telemetry

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/audit"
)

// ContentType is that of what [Metrics.Text] returns.
const ContentType = "text/plain; version=0.0.4; charset=utf-8"

// bounds are those of the buckets of each histogram, in seconds.
var bounds = [...]float64{0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 2.5, 10, 30, 120, 600, 3600}

// Metrics counts what a server does. The zero one is ready, for concurrent use.
type Metrics struct {
	mu               sync.Mutex
	events           map[series]int64
	starts, commands histogram
}

// A series is of hotcell's own words and a tenant's name, which need no escaping.
type series struct{ tenant, kind, action string }

type histogram struct {
	// atMost counts those within each bound.
	atMost [len(bounds)]int64
	count  int64
	sum    float64
}

func (h *histogram) add(d time.Duration) {
	h.count, h.sum = h.count+1, h.sum+d.Seconds()
	for i, bound := range bounds {
		if d.Seconds() <= bound {
			h.atMost[i]++
		}
	}
}

func (h *histogram) write(w io.Writer, name, help string) {
	describe(w, name, "histogram", help)
	for i, bound := range bounds {
		fmt.Fprintf(w, "%s_bucket{le=\"%g\"} %d\n", name, bound, h.atMost[i])
	}
	fmt.Fprintf(w, "%[1]s_bucket{le=\"+Inf\"} %[2]d\n%[1]s_sum %[3]g\n%[1]s_count %[2]d\n", name, h.count, h.sum)
}

// Observe counts an event.
func (m *Metrics) Observe(e *audit.Event) {
	of := series{e.Tenant, string(e.Kind), e.Action}
	if e.Status != 0 {
		of.action = strconv.Itoa(e.Status)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.events == nil {
		m.events = map[series]int64{}
	}
	if m.events[of] += max(e.Count, 1); e.Exit != nil {
		m.commands.add(e.Time.Sub(e.Exit.Started))
	}
}

// Started counts how long a caller waited for a sandbox.
func (m *Metrics) Started(wait time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.starts.add(wait)
}

// Forget drops a tenant's series.
func (m *Metrics) Forget(tenant string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	maps.DeleteFunc(m.events, func(of series, _ int64) bool { return of.tenant == tenant })
}

// A Gauge is a present value, of the server or of one tenant.
type Gauge struct {
	Name, Help, Tenant string
	Value              float64
}

// Flag returns a gauge that is 1 or 0.
func Flag(name, help string, set bool) Gauge {
	if set {
		return Gauge{Name: name, Help: help, Value: 1}
	}
	return Gauge{Name: name, Help: help}
}

// Text returns the metrics in Prometheus's format. Gauges of one name must come together.
func (m *Metrics) Text(gauges []Gauge) string {
	var w strings.Builder
	for i, g := range gauges {
		if i == 0 || g.Name != gauges[i-1].Name {
			describe(&w, g.Name, "gauge", g.Help)
		}
		if g.Tenant != "" {
			g.Name += "{tenant=\"" + g.Tenant + "\"}"
		}
		fmt.Fprintln(&w, g.Name, strconv.FormatFloat(g.Value, 'f', -1, 64))
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	describe(&w, "hotcell_events_total", "counter", "Events of the audit log. A refused request's action is its status.")
	for _, of := range slices.SortedFunc(maps.Keys(m.events), func(a, b series) int {
		return cmp.Or(cmp.Compare(a.tenant, b.tenant), cmp.Compare(a.kind, b.kind), cmp.Compare(a.action, b.action))
	}) {
		fmt.Fprintf(&w, "hotcell_events_total{tenant=%q,kind=%q,action=%q} %d\n", of.tenant, of.kind, of.action, m.events[of])
	}
	m.starts.write(&w, "hotcell_start_seconds", "From a request for a sandbox until it is ready, the queue included.")
	m.commands.write(&w, "hotcell_command_seconds", "How long commands ran.")
	return w.String()
}

func describe(w io.Writer, name, kind, help string) {
	fmt.Fprintf(w, "# HELP %s %s\n# TYPE %[1]s %[3]s\n", name, help, kind)
}
