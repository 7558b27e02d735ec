package telemetry

import (
	"context"
	"crypto/rand"

	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"

	"github.com/hotcell-sandbox/hotcell/internal/audit"
)

func parentOf(traceparent string) trace.SpanContext {
	return trace.SpanContextFromContext(propagation.TraceContext{}.Extract(context.Background(), propagation.MapCarrier{"traceparent": traceparent}))
}

// Traceparent returns a caller's in its plain form. One that is malformed is none, as W3C has it.
func Traceparent(given string) string {
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(trace.ContextWithSpanContext(context.Background(), parentOf(given)), carrier)
	return carrier["traceparent"]
}

// spanOf returns that of a command that has ended, unless its caller has chosen not to sample.
// It has none of the command's text, since a collector is not the audit log.
func spanOf(e *audit.Event) *tracepb.Span {
	parent, ids := parentOf(e.Trace), make([]byte, 24)
	if e.Exit == nil || parent.IsValid() && !parent.IsSampled() {
		return nil
	}
	_, _ = rand.Read(ids) // it never fails
	span := &tracepb.Span{
		TraceId: ids[:16], SpanId: ids[16:], Name: "hotcell.exec", Kind: tracepb.Span_SPAN_KIND_SERVER,
		StartTimeUnixNano: uint64(e.Exit.Started.UnixNano()), EndTimeUnixNano: uint64(max(e.Time.UnixNano(), e.Exit.Started.UnixNano())),
		Attributes: []*commonpb.KeyValue{
			text("hotcell.tenant", e.Tenant), text("hotcell.sandbox", e.Sandbox), text("hotcell.run_id", e.Run),
			number("hotcell.command.number", e.Exit.Number), text("hotcell.outcome", e.Action), number("process.exit.code", int64(e.Exit.Code)),
			number("hotcell.stdout.size", e.Exit.Stdout.Size), number("hotcell.stderr.size", e.Exit.Stderr.Size),
		},
	}
	if traceID, spanID := parent.TraceID(), parent.SpanID(); parent.IsValid() {
		span.TraceId, span.ParentSpanId = traceID[:], spanID[:]
	}
	if e.Exit.Code != 0 {
		span.Status = &tracepb.Status{Code: tracepb.Status_STATUS_CODE_ERROR, Message: e.Action}
	}
	return span
}

func text(key, value string) *commonpb.KeyValue {
	return &commonpb.KeyValue{Key: key, Value: &commonpb.AnyValue{Value: &commonpb.AnyValue_StringValue{StringValue: value}}}
}

func number(key string, value int64) *commonpb.KeyValue {
	return &commonpb.KeyValue{Key: key, Value: &commonpb.AnyValue{Value: &commonpb.AnyValue_IntValue{IntValue: value}}}
}
