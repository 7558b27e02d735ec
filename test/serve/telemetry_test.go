//go:build linux

package serve_test

import (
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"go.opentelemetry.io/collector/pdata/ptrace/ptraceotlp"

	"github.com/hotcell-sandbox/hotcell"
	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/test/harness"
)

// A receiver reads requests with the OpenTelemetry Collector's own decoder. It is busy at first.
type receiver struct {
	mu    sync.Mutex
	tries int
	spans []string
}

func (rec *receiver) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	rec.mu.Lock()
	defer rec.mu.Unlock()
	body, _ := io.ReadAll(r.Body)
	request := ptraceotlp.NewExportRequest()
	if rec.tries++; rec.tries == 1 {
		w.WriteHeader(http.StatusServiceUnavailable)
		return
	} else if r.URL.Path != "/v1/traces" || r.Header.Get("Content-Type") != "application/x-protobuf" || r.Header.Get("Authorization") != "Bearer t" || request.UnmarshalProto(body) != nil {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	for _, resource := range request.Traces().ResourceSpans().All() {
		for _, span := range resource.ScopeSpans().At(0).Spans().All() {
			trace, parent, fields := span.TraceID(), span.ParentSpanID(), span.Attributes().AsRaw()
			rec.spans = append(rec.spans, fmt.Sprintln(resource.Resource().Attributes().AsRaw()["service.name"], span.Name(), hex.EncodeToString(trace[:]), hex.EncodeToString(parent[:]),
				fields["hotcell.tenant"], fields["process.exit.code"], span.Status().Code(), span.EndTimestamp() > span.StartTimestamp()))
		}
	}
}

func (rec *receiver) all() []string {
	rec.mu.Lock()
	defer rec.mu.Unlock()
	return slices.Clone(rec.spans)
}

func TestSpansJoinTheCallersTrace(t *testing.T) {
	harness.LocalFiles(t)
	c, rec := once(t), new(receiver)
	collector := httptest.NewServer(rec)
	defer collector.Close()
	const trace = "4bf92f3577b34da6a3ce929d0e0e4736"
	under := func(parent, flags string) string {
		return "00-" + trace + "-" + strings.Repeat(parent, 16) + "-" + flags
	}
	c.Env = []string{"OTEL_EXPORTER_OTLP_HEADERS=Authorization=Bearer%20t"}
	s, u := serve(t, c, "--config", c.Write("c.toml", "traces.endpoint = '"+collector.URL+"'"))

	b, err := u.Create(hotcell.WithTraceparent(t.Context(), under("a", "01")), hotcell.Options{})
	harness.Must(t, err)
	for _, traceparent := range []string{"", "malformed", under("b", "01"), under("f", "00")} {
		_, err := b.Exec(hotcell.WithTraceparent(t.Context(), traceparent), hotcell.Command{Argv: []string{"true"}})
		harness.Must(t, err)
	}
	eventually(t, "the spans", func() bool { return len(rec.all()) == 3 })
	_, err = u.Run(hotcell.WithTraceparent(t.Context(), under("c", "01")), hotcell.Run{Contract: contract.Contract{Command: []string{"false"}}})
	harness.Must(t, err)
	s.Stop()
	c.Env = append(c.Env, "OTEL_EXPORTER_OTLP_ENDPOINT="+collector.URL, "TRACEPARENT="+under("d", "01"))
	c.Run("true").Expect(t, 0, "")

	span := func(parent, rest string) string {
		return "hotcell hotcell.exec " + trace + " " + strings.Repeat(parent, 16) + " " + rest + " true\n"
	}
	harness.Equal(t, "the spans", strings.Join(rec.all(), ""),
		span("a", "default 0 Unset")+span("a", "default 0 Unset")+span("b", "default 0 Unset")+span("c", "default 1 Error")+span("d", "local 0 Unset"))
	harness.Equal(t, "the log's", first(t, c.Events("--tenant", "local"), "command started").Trace, under("d", "01"))
}

func TestMetricsAndAlerts(t *testing.T) {
	c := once(t)
	s, u := serve(t, c)
	u.create(hotcell.Options{}).expect("exit 1", 1, "")
	u.call("GET /nothing", "")
	metrics := request(t, "GET", s.URL+"/metrics", "", "Authorization", "Bearer "+s.NewOperatorKey()).body
	harness.Contains(t, metrics, `hotcell_sandboxes{tenant="default"} 1`, `hotcell_reserved_memory_bytes{tenant="default"} 2147483648`, "hotcell_admitting 1",
		`hotcell_events_total{tenant="default",kind="exit",action="exited"} 1`, `kind="refusal",action="404"} 1`, "hotcell_start_seconds_count 1", "\ngo_goroutines ", "\nprocess_open_fds ")

	const alerts = "../../deploy/alerts.yml"
	rules, err := os.ReadFile(alerts)
	harness.Must(t, err)
	for _, name := range regexp.MustCompile(`hotcell_\w+`).FindAllString(string(rules), -1) {
		harness.Contains(t, metrics, "\n"+name)
	}
	for _, args := range [][]string{{"check", "metrics"}, {"check", "rules", alerts}} {
		promtool := exec.CommandContext(t.Context(), harness.Need(t, "promtool"), args...)
		promtool.Stdin = strings.NewReader(metrics)
		if said, err := promtool.CombinedOutput(); err != nil {
			t.Errorf("promtool %s: %v\n%s", args, err, said)
		}
	}
}
