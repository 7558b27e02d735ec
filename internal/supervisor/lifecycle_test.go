//go:build linux

package supervisor

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
)

const wholeLife = "requested provisioned running stopping terminated collected"

func TestOutcomes(t *testing.T) {
	for name, c := range map[string]struct {
		arrange func(*mock)
		outcome receipt.Outcome
		code    int
		message string
	}{
		"success": {func(*mock) {}, receipt.Exited, 0, ""},
		"code":    {func(m *mock) { m.answers[wire.Wait] = reply(wire.Reply{Exit: wire.Exit{Code: 3}}) }, receipt.Exited, 3, ""},
		"signal":  {func(m *mock) { m.answers[wire.Wait] = reply(wire.Reply{Exit: wire.Exit{Signal: 11}}) }, receipt.Signaled, 139, ""},
		"not found": {func(m *mock) { m.answers[wire.Start] = reply(wire.Reply{Error: "nowhere", Status: wire.NotFound}) },
			receipt.Exited, 127, "nowhere"},
		"timeout": {func(m *mock) {
			m.answers[wire.Wait], m.contract.Limits.Timeout = silence, contract.Duration(time.Second)
		},
			receipt.Timeout, 124, "timeout limit"},
		"cpu-time": {func(m *mock) {
			m.answers[wire.Wait], m.contract.Limits.CPUTime, m.usage.CPUTime = silence, contract.Duration(time.Second), time.Second
		}, receipt.CPUTime, 124, "cpu-time limit"},
		"memory":              {func(m *mock) { m.answers[wire.Wait], m.usage.OutOfMemory = silence, true }, receipt.Memory, 137, "memory limit"},
		"memory at the end":   {func(m *mock) { m.usage.OutOfMemory = true }, receipt.Memory, 137, "memory limit"},
		"the host's memory":   {func(m *mock) { m.usage.OutOfMemory, m.usage.Starved = true, true }, receipt.Memory, 137, "before the limit"},
		"output at the limit": {func(m *mock) { m.contract.Limits.MaxOutput = 5 }, receipt.Exited, 0, ""},
		"output over it":      {func(m *mock) { m.contract.Limits.MaxOutput = 4 }, receipt.Output, 137, "max-output limit"},
	} {
		withMock(t, name, func(t *testing.T, m *mock) {
			c.arrange(m)
			r := m.run(t)
			m.wantEnd(t, r, c.outcome, c.code, c.message)
			if lifecycle(r) != wholeLife || len(r.Exports) != 1 || len(m.files("out/result")) != 1 {
				t.Errorf("went through %q, and exported %v", lifecycle(r), r.Exports)
			}
			if got := m.stdout.String(); got != "hello"[:r.Usage.OutputBytes] {
				t.Errorf("printed %q, and counted %d bytes", got, r.Usage.OutputBytes)
			}
			m.wantGone(t)
		})
	}
}

func TestStepsAreSafeToRepeat(t *testing.T) {
	withMock(t, "run and collect", func(t *testing.T, m *mock) {
		b := m.ran(t)
		b.Run(t.Context(), Stdio{Out: io.Discard})
		first := b.Collect(t.Context())
		b.Run(t.Context(), Stdio{Out: io.Discard})
		second := b.Collect(t.Context())
		m.wantEnd(t, second, receipt.Exited, 0, "")
		if first != second || m.starts.Load() != 1 || len(second.Exports) != 1 || lifecycle(second) != wholeLife || m.stdout.String() != "hello" {
			t.Errorf("%d starts printed %q and gave %+v", m.starts.Load(), &m.stdout, second)
		}
	})
}

func TestCollectWithoutARun(t *testing.T) {
	for name, c := range map[string]struct {
		cause error
		code  int
	}{"never asked": {nil, 143}, "interrupted first": {Interrupted(2), 130}} {
		withMock(t, name, func(t *testing.T, m *mock) {
			b, err := m.provision()
			check(t, err)
			if c.cause != nil {
				ctx, cancel := context.WithCancelCause(t.Context())
				cancel(c.cause)
				b.Run(ctx, Stdio{Out: io.Discard})
			}
			r := b.Collect(t.Context())
			m.wantEnd(t, r, receipt.Canceled, c.code, "")
			if m.starts.Load() != 0 || len(m.files("out")) > 0 || lifecycle(r) != "requested provisioned terminated collected" {
				t.Errorf("something ran or was exported: %s", lifecycle(r))
			}
			m.wantGone(t)
		})
	}
}

func TestCanceledCollectHasOneOutcome(t *testing.T) {
	// Repeated, since a select among ready channels chooses at random.
	for range 10 {
		withMock(t, "canceled", func(t *testing.T, m *mock) {
			m.contract.Export = nil
			b := m.ran(t)
			synctest.Wait()
			ctx, cancel := context.WithCancel(t.Context())
			cancel()
			m.wantEnd(t, b.Collect(ctx), receipt.Canceled, 143, "")
			m.wantGone(t)
		})
	}
}

func TestUndestroyedSandbox(t *testing.T) {
	withMock(t, "stays on record", func(t *testing.T, m *mock) {
		m.destroyErr = errors.New("it is stuck")
		r := m.run(t)
		if len(m.files("runs/*")) != 1 || strings.Contains(lifecycle(r), "collected") {
			t.Errorf("the record is gone, or the run counts as collected: %s", lifecycle(r))
		}
		check(t, m.supervisor.State.Sweep())
		m.wantGone(t)
		m.wantEnd(t, r, receipt.Exited, 125, "it is stuck")
	})
}

func TestFailedProvisioningLeavesNothing(t *testing.T) {
	for words, arrange := range map[string]func(*mock){
		"no gvisor tier": func(m *mock) { m.contract.Tier = contract.GVisor },
		"does not exist": func(m *mock) { m.contract.Input = []contract.Input{{Source: m.home + "/missing"}} },
		"cannot build":   func(m *mock) { m.buildErr = errors.New("cannot build") },
		"last words":     func(m *mock) { m.mute = true },
	} {
		withMock(t, "refused", func(t *testing.T, m *mock) {
			arrange(m)
			if _, err := m.provision(); err == nil || !strings.Contains(err.Error(), words) || len(m.files("receipts/*")) > 0 {
				t.Errorf("got %v, want %q and no receipt", err, words)
			}
			m.wantGone(t)
		})
	}
}
