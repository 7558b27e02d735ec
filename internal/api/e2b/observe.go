//go:build linux

package e2b

import (
	"cmp"
	"encoding/json"
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/api/rest"
	"github.com/hotcell-sandbox/hotcell/internal/fleet"
	"github.com/hotcell-sandbox/hotcell/internal/supervisor"
)

type metric struct {
	Timestamp     time.Time `json:"timestamp"`
	TimestampUnix int64     `json:"timestampUnix"`
	CPUCount      int       `json:"cpuCount"`
	CPUUsedPct    float64   `json:"cpuUsedPct"`
	MemUsed       int64     `json:"memUsed"`
	MemTotal      int64     `json:"memTotal"`
	MemCache      int64     `json:"memCache"`
	DiskUsed      int64     `json:"diskUsed"`
	DiskTotal     int64     `json:"diskTotal"`
}

func metricOf(u fleet.Use) metric {
	return metric{instant(u.Time), u.Time.Unix(), u.Processors, math.Round(u.CPU*1e4) / 100, u.Memory, u.MemoryLimit, u.Cache, u.Disk, u.DiskLimit}
}

// number reads a parameter of the query.
func number(r *http.Request, name string, otherwise int64) (int64, error) {
	text := r.URL.Query().Get(name)
	if text == "" {
		return otherwise, nil
	}
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || n < 0 {
		return 0, rest.Malformed("%s must be a whole number, and not negative", name)
	}
	return n, nil
}

func metrics(w http.ResponseWriter, r *http.Request, b *fleet.Sandbox) error {
	start, startErr := number(r, "start", 0)
	end, endErr := number(r, "end", math.MaxInt64)
	if err := cmp.Or(startErr, endErr); err != nil {
		return err
	}
	all := []metric{}
	for _, u := range b.Uses() {
		if start <= u.Time.Unix() && u.Time.Unix() <= end {
			all = append(all, metricOf(u))
		}
	}
	return rest.Reply(w, http.StatusOK, all)
}

func (a *api) latestMetrics(w http.ResponseWriter, r *http.Request, tenant string) error {
	ids := strings.Split(strings.Join(r.URL.Query()["sandbox_ids"], ","), ",")
	if len(ids) > rest.MaxPage {
		return rest.Malformed("sandbox_ids may have %d ids", rest.MaxPage)
	}
	uses, err := a.fleet.LatestUses(r.Context(), tenant, ids)
	if err != nil {
		return err
	}
	latest := map[string]metric{}
	for id, u := range uses {
		latest[id] = metricOf(u)
	}
	return rest.Reply(w, http.StatusOK, map[string]any{"sandboxes": latest})
}

type logEntry struct {
	Timestamp time.Time         `json:"timestamp"`
	Level     supervisor.Level  `json:"level"`
	Message   string            `json:"message"`
	Fields    map[string]string `json:"fields"`
}

// entriesOf returns the log from the time, in milliseconds, that a parameter gives.
func entriesOf(r *http.Request, b *fleet.Sandbox, parameter string) ([]logEntry, error) {
	start, startErr := number(r, parameter, 0)
	limit, limitErr := number(r, "limit", math.MaxInt64)
	entries := []logEntry{}
	var log []supervisor.Entry
	if session := b.Session(); session != nil {
		log = session.Log()
	}
	for _, e := range log {
		if e.Time.UnixMilli() >= start && int64(len(entries)) < limit {
			entries = append(entries, logEntry{instant(e.Time), e.Level, e.Message, map[string]string{"logger": clientID}})
		}
	}
	return entries, cmp.Or(startErr, limitErr)
}

func logs(w http.ResponseWriter, r *http.Request, b *fleet.Sandbox) error {
	entries, err := entriesOf(r, b, "start")
	if err != nil {
		return err
	}
	lines := make([]map[string]any, len(entries))
	for i, e := range entries {
		line, err := json.Marshal(map[string]any{"timestamp": e.Timestamp, "level": e.Level, "logger": clientID, "message": e.Message})
		if err != nil {
			return err
		}
		lines[i] = map[string]any{"timestamp": e.Timestamp, "line": string(line)}
	}
	return rest.Reply(w, http.StatusOK, map[string]any{"logs": lines, "logEntries": entries})
}

func logEntries(w http.ResponseWriter, r *http.Request, b *fleet.Sandbox) error {
	entries, err := entriesOf(r, b, "cursor")
	if err != nil {
		return err
	}
	return rest.Reply(w, http.StatusOK, map[string]any{"logs": entries})
}
