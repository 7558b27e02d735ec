package supervisor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/audit"
	"github.com/hotcell-sandbox/hotcell/internal/broker"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
)

// planAuthority makes the holder of the sandbox's grants, which has none until a caller has the sandbox.
func (s *Supervisor) planAuthority(b *Sandbox) error {
	if err := b.results.Operations.Declares(b.contract.Operation); err != nil {
		return err
	}
	open := s.Broker
	if open == nil {
		open = func() (*broker.Broker, error) { return nil, errors.New("there is no ledger for grants here") }
	} else if b.results.Tenant == "" && hasGrants(&b.contract) {
		go open() //nolint:errcheck // Meanwhile, since the launch mostly waits. The issue reports a failure.
	}
	if b.holder = broker.NewHolder(open, b.results.Operations, b.receipt.ID); len(b.contract.Operation) > 0 {
		b.plan.Broker = b.holder
	}
	return nil
}

func hasGrants(c *contract.Contract) bool {
	return len(c.Operation) > 0 || slices.ContainsFunc(c.Network.Allow, func(rule contract.Rule) bool { return rule.Secret != "" })
}

// Testify is that of a [state.Dir].
func (s *Supervisor) Testify(r *receipt.Receipt) {
	// A server's sandbox may have been granted stored secrets, which its contract does not show.
	if r.Tenant == "" && !hasGrants(&r.Contract) {
		return
	}
	b, err := s.Broker()
	if err == nil {
		r.Authority, err = b.Testify(context.Background(), r.ID)
	}
	if err != nil {
		r.Messages = append(r.Messages, "the ledger could not be read, so this may lack grants and effects")
	} else if len(r.Grants) > 0 {
		r.Contract.Subject = r.Grants[0].Subject // a caller's comes after the run's record
	}
}

// Mandate says for whom a session acts. Line and Family are those of a [broker.Mandate].
type Mandate struct {
	Caller audit.Caller
	// Subject is for one whose contract names none.
	Subject      string
	Line, Family string
}

// Authorize issues the grants of a session's contract. It comes before [Session.Begin], or else
// every secret and operation is refused.
func (s *Session) Authorize(ctx context.Context, m Mandate) error { return s.b.authorize(ctx, m) }

func (b *Sandbox) authorize(ctx context.Context, m Mandate) error {
	b.contract.Subject = cmp.Or(b.contract.Subject, m.Subject)
	b.receipt.Contract.Subject = b.contract.Subject
	trail := b.trailOf(m.Caller)
	trail.Key = ""
	return b.holder.Issue(ctx, &b.contract, broker.Mandate{Trail: trail, Line: m.Line, Family: m.Family})
}

// revoke cuts the sandbox off from all that is outside. It does not wait.
func (b *Sandbox) revoke() {
	b.gateway.Revoke()
	b.holder.Stop()
}

// closeAuthority lets a call that a command has left behind at its exit end, as the kernel would a write.
func (b *Sandbox) closeAuthority() {
	var patience time.Duration
	if b.receipt.Outcome == receipt.Exited {
		patience = flushPatience
	}
	b.receipt.Authority = b.holder.Close(patience)
}

// reportAuthority tells of what is left undone outside.
func (b *Sandbox) reportAuthority() {
	var lines []string
	for _, e := range b.receipt.Effects {
		if e.State == receipt.Unknown || e.State == receipt.Pending {
			how := fmt.Sprintf("`hotcell effect reconcile --broker FILE %s` asks the provider", e.ID)
			if o := b.results.Operations[e.Name]; o.Lookup == nil {
				how = fmt.Sprintf("ask the provider, and then run `hotcell effect resolve %s confirmed|failed`", e.ID)
			} else if b.results.Tenant != "" {
				how = "reconcile it"
			}
			lines = append(lines, fmt.Sprintf("the outcome of %s, effect %s, is unknown (%s): %s", e.Name, e.ID, cmp.Or(e.Reason, "it is under way"), how))
		}
	}
	for _, l := range b.receipt.Leases {
		if line := fmt.Sprintf("there was no lease of %s: %s", l.Name, l.Reason); l.State == receipt.NotDone && !slices.Contains(lines, line) {
			lines = append(lines, line)
		} else if !l.IsOver() {
			lines = append(lines, fmt.Sprintf("the lease %s of %s is %s (%s): `hotcell lease list` follows it", l.ID, l.Name, l.State, cmp.Or(l.Reason, "no answer yet")))
		}
	}
	for _, d := range b.receipt.Network.Decisions {
		if d.Effect == receipt.Unknown {
			lines = append(lines, fmt.Sprintf("the outcome of %s is unknown: it was sent, and no reply came", describeRequest(&d)))
		}
	}
	for _, line := range lines[:min(len(lines), mostRefusals)] {
		b.say("%s", line)
	}
	if more := len(lines) - mostRefusals; more > 0 {
		b.say("and %d more, which the receipt lists", more)
	}
}
