package supervisor

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/audit"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
)

func (b *Sandbox) tenant() string { return cmp.Or(b.results.Tenant, audit.LocalTenant) }

func (b *Sandbox) trailOf(caller audit.Caller) audit.Trail {
	r := &b.receipt
	caller.Run = cmp.Or(caller.Run, r.ID)
	return audit.Trail{Log: b.state.Log, Tenant: b.tenant(), Sandbox: cmp.Or(r.Sandbox, r.ID), Caller: caller, Erased: b.results.Erased}
}

// enlist begins the sandbox's part of the audit log, now that a caller has it.
func (b *Sandbox) enlist(caller audit.Caller) {
	r, first := &b.receipt, b.trailOf(caller)
	r.RunID = caller.Run
	// What follows may be on another's word, or on nobody's.
	b.trail = first
	b.trail.Key = ""
	b.warden.mu.Lock()
	b.hold.trail = b.trail
	b.warden.mu.Unlock()
	b.gateway.Observe(decisions{b.trail, &b.denials})

	for _, step := range r.Lifecycle {
		e := audit.Event{Time: step.Time, Kind: audit.KindLifecycle, Action: string(step.State)}
		if step.State == receipt.Provisioned {
			e.Subject = string(r.Tier) + " " + r.Image.Name
			if r.Image.Digest != "" {
				e.Subject += " " + r.Image.Digest
			}
		}
		first.Record(e)
	}
	if rules := b.contract.Network.Allow; len(rules) > 0 {
		first.Record(audit.Event{Kind: audit.KindNetwork, Action: "granted", Grant: &audit.Grant{Rules: rules}})
	}
}

// decisions records a gateway's.
type decisions struct {
	audit.Trail
	denials *audit.Sieve
}

func (d decisions) Decided(decision receipt.Decision, open bool) {
	decision.Fix = ""
	e := audit.Event{Time: decision.Time, Kind: audit.KindNetwork, Action: "allowed", Subject: decision.Host, Network: &decision}
	if open {
		e.Action = "open"
	}
	if decision.Allowed {
		d.Record(e)
	} else {
		e.Action = "denied"
		d.denials.Record(d.Trail, e)
	}
}

// program names a command's in a message, unless the text of commands is not to be kept.
func (b *Sandbox) program(name string) string {
	if b.state.Log.HashOnly.Load() {
		return "the command"
	}
	return fmt.Sprintf("%.200q", name)
}

// announce records a command that is about to start, which after an error it must not.
func announce(ctx context.Context, trail audit.Trail, user string, command *audit.Command) error {
	if err := trail.Ready(ctx); err != nil {
		return err
	}
	err := trail.Commit(audit.Event{Kind: audit.KindCommand, Action: "started", User: user, Command: command})
	if err != nil {
		trail.Record(exitEvent(command.Number, time.Now(), receipt.Failed, receipt.ExitFailure, "it was not started: "+audit.ErrUnwritable.Error(), new(tallies)))
	}
	return err
}

// tallies are of a command's stdin, stdout and stderr, as they were passed on.
type tallies [3]audit.Tally

func exitEvent(number int64, started time.Time, outcome receipt.Outcome, code int, reason string, output *tallies) audit.Event {
	stdin := output[0].Content()
	if stdin.Size == 0 {
		stdin = audit.Content{}
	}
	return audit.Event{Kind: audit.KindExit, Action: string(outcome), Reason: reason, Exit: &audit.Exit{
		Number: number, Started: started.UTC(), Code: code, Stdin: stdin, Stdout: output[1].Content(), Stderr: output[2].Content(),
	}}
}

// recordResults records how a one-shot run's command ended, and what any sandbox was lent and has left.
func (b *Sandbox) recordResults(exitCode int) {
	r := &b.receipt
	if !b.announced.IsZero() {
		e := exitEvent(1, b.announced, r.Outcome, exitCode, "", &b.sums)
		e.Time = b.announced.Add(time.Duration(r.Usage.ElapsedSeconds * float64(time.Second)))
		b.trail.Record(e)
	}
	for _, in := range r.Inputs {
		b.trail.Record(audit.Event{Kind: audit.KindFile, Action: "input", Subject: in.Path, Size: &in.Size, SHA256: in.SHA256})
	}
	for _, out := range r.Exports {
		b.trail.Record(audit.Event{Kind: audit.KindArtifact, Action: "export", Subject: out.Path, Size: &out.Size, SHA256: out.SHA256})
	}
	if r.Patch != nil {
		b.trail.Record(audit.Event{Kind: audit.KindArtifact, Action: "patch", Size: &r.Patch.Size, SHA256: r.Patch.SHA256})
	}
}

// recordReceipt ends the sandbox's part of the log.
func (b *Sandbox) recordReceipt() error {
	b.denials.Settle()
	b.trail.Record(audit.OfReceipt(&b.receipt, b.reason))
	// A server tries again, and takes no work until it has succeeded.
	if err := b.state.Log.Flush(); b.state.Log.Lazy {
		return err
	}
	return nil
}
