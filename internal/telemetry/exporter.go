package telemetry

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	resourcepb "go.opentelemetry.io/proto/otlp/resource/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/hotcell-sandbox/hotcell/internal/audit"
)

const (
	exportPeriod, exportPatience = time.Second, 10 * time.Second
	// Past mostQueued spans, as while a receiver is down, new ones are dropped.
	mostQueued, mostSent = 16_384, 2048
)

// An Exporter sends spans to a receiver, as OTLP in protobuf over HTTP. It never holds up a command.
type Exporter struct {
	url      string
	header   http.Header
	resource *resourcepb.Resource
	// Failed, if set, is told when exports begin to fail.
	Failed func(error)

	// sending holds a token during a flush, which guards failing.
	sending chan struct{}
	failing bool

	mu    sync.Mutex
	queue []*tracepb.Span
	timer *time.Timer
	// backoff is added to the period, and grows while the receiver asks for patience.
	backoff time.Duration
}

// NewExporter returns one for a receiver's base URL, or else for the one that OpenTelemetry's
// variables name. If there is none, it returns nil.
func NewExporter(endpoint, version string) (*Exporter, error) {
	variable := func(name string) string {
		return cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_TRACES_"+name), os.Getenv("OTEL_EXPORTER_OTLP_"+name))
	}
	x := &Exporter{url: strings.TrimRight(cmp.Or(endpoint, variable("ENDPOINT")), "/") + "/v1/traces", header: http.Header{}, sending: make(chan struct{}, 1)}
	if endpoint == "" {
		if variable("ENDPOINT") == "" || strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true") || os.Getenv("OTEL_TRACES_EXPORTER") == "none" {
			return nil, nil
		} else if protocol := variable("PROTOCOL"); protocol == "grpc" {
			return nil, errors.New("spans are sent over HTTP, and OTEL_EXPORTER_OTLP_PROTOCOL is grpc: set it to http/protobuf, and name the receiver's port for that, which is usually 4318")
		}
		x.url = cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"), x.url)
	}
	if err := CheckEndpoint(x.url); err != nil {
		return nil, fmt.Errorf("OTEL_EXPORTER_OTLP_ENDPOINT: %w", err)
	}
	for name, value := range pairs(variable("HEADERS")) {
		x.header.Set(name, value)
	}
	x.header.Set("Content-Type", "application/x-protobuf")
	attributes := pairs(os.Getenv("OTEL_RESOURCE_ATTRIBUTES"))
	attributes["service.name"] = cmp.Or(os.Getenv("OTEL_SERVICE_NAME"), attributes["service.name"], "hotcell")
	attributes["service.version"], x.resource = version, new(resourcepb.Resource)
	for name, value := range attributes {
		x.resource.Attributes = append(x.resource.Attributes, text(name, value))
	}
	return x, nil
}

// CheckEndpoint refuses what cannot be a receiver's URL.
func CheckEndpoint(endpoint string) error {
	if u, err := url.Parse(endpoint); err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" {
		return errors.New("it is not a URL of HTTP: write one such as http://127.0.0.1:4318")
	}
	return nil
}

// pairs reads a=b,c=d, whose values may have percent escapes.
func pairs(list string) map[string]string {
	all := map[string]string{}
	for pair := range strings.SplitSeq(list, ",") {
		name, value, found := strings.Cut(pair, "=")
		if value, err := url.PathUnescape(strings.TrimSpace(value)); found && err == nil {
			all[strings.TrimSpace(name)] = value
		}
	}
	return all
}

// Observe queues the span of an event that has one.
func (x *Exporter) Observe(e *audit.Event) {
	if e.Exit == nil {
		return
	} else if span := spanOf(e); span != nil {
		x.enqueue([]*tracepb.Span{span})
	}
}

func (x *Exporter) enqueue(spans []*tracepb.Span) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.queue = append(x.queue, spans[:min(len(spans), mostQueued-len(x.queue))]...); x.timer == nil {
		x.timer = time.AfterFunc(exportPeriod+x.backoff, func() { x.Flush(exportPatience) })
	}
}

// Flush sends what is queued, and gives up after patience. What may succeed later is kept.
func (x *Exporter) Flush(patience time.Duration) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	select {
	case x.sending <- struct{}{}:
		defer func() { <-x.sending }()
	case <-ctx.Done():
		x.mu.Lock()
		x.timer = nil
		x.mu.Unlock()
		x.enqueue(nil) // for another try
		return
	}
	x.mu.Lock()
	spans := x.queue
	if x.queue = nil; x.timer != nil {
		x.timer.Stop()
		x.timer = nil
	}
	x.mu.Unlock()
	for batch := range slices.Chunk(spans, mostSent) {
		again, err := x.send(ctx, batch)
		x.mu.Lock()
		if x.backoff = min(2*x.backoff+exportPeriod/2, time.Minute); !again {
			x.backoff = 0
		}
		if x.mu.Unlock(); again {
			x.enqueue(batch)
		}
		if err != nil && !x.failing && x.Failed != nil {
			x.Failed(err)
		}
		x.failing = err != nil
	}
}

func (x *Exporter) send(ctx context.Context, spans []*tracepb.Span) (again bool, _ error) {
	// It has the encoding of an export request, whose own package would bring gRPC along.
	body, err := proto.Marshal(&tracepb.TracesData{ResourceSpans: []*tracepb.ResourceSpans{{
		Resource: x.resource, ScopeSpans: []*tracepb.ScopeSpans{{Scope: &commonpb.InstrumentationScope{Name: "hotcell"}, Spans: spans}},
	}}})
	if err != nil {
		return false, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, x.url, bytes.NewReader(body))
	if err != nil {
		return false, err
	}
	request.Header = x.header
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		return true, err
	}
	defer reply.Body.Close()
	_, _ = io.Copy(io.Discard, io.LimitReader(reply.Body, 64<<10)) // only so that the connection is kept
	if reply.StatusCode/100 == 2 {
		return false, nil
	}
	retryable := []int{http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout}
	return slices.Contains(retryable, reply.StatusCode), errors.New("the receiver answered " + reply.Status)
}
