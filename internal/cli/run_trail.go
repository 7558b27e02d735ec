package cli

import (
	"cmp"
	"fmt"
	"os"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/audit"
	"github.com/hotcell-sandbox/hotcell/internal/state"
	"github.com/hotcell-sandbox/hotcell/internal/telemetry"
)

func (o *runOptions) caller() (caller audit.Caller, err error) {
	if given := os.Getenv(traceVariable); given != "" {
		caller.Trace = telemetry.Traceparent(given)
	}
	caller.Run = cmp.Or(o.runID, os.Getenv(runIDVariable))
	if err = audit.CheckRunID(caller.Run); err != nil {
		err = fmt.Errorf("--run-id: %w", err)
	}
	return caller, err
}

// recordRefusal returns the refusal, which matters more than whether it could be recorded.
func recordRefusal(caller audit.Caller, argv []string, refusal error) error {
	if dir, err := state.Open(); err == nil {
		e := audit.Event{Kind: audit.KindRefusal, Action: "run", Reason: refusal.Error(), Command: audit.NewCommand(1, argv, nil)}
		audit.Trail{Log: dir.Log, Tenant: audit.LocalTenant, Caller: caller}.Record(e)
		_ = dir.Log.Flush()
	}
	return refusal
}

// exportSpans has a run's span sent by finish, if the environment names a receiver. The
// variables may be meant for other programs, so no fault of theirs fails the run.
func exportSpans(log *audit.Log) (finish func()) {
	complain := func(err error) { say(os.Stderr, "cannot export the span: "+err.Error()) }
	spans, err := telemetry.NewExporter("", version())
	if err != nil {
		complain(err)
	}
	if spans == nil {
		return func() {}
	}
	spans.Failed, log.Observe = complain, spans.Observe
	return func() { spans.Flush(time.Second) }
}
