package supervisor

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"strconv"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/egress"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
)

// planNetwork makes the gateway. That of a session is ready for rules to come,
// unless its tier has no network to capture.
func (b *Sandbox) planNetwork() (err error) {
	live := b.plan.Session && b.traits.Network
	switch {
	case live:
		b.gateway, err = egress.NewLive(context.Background(), b.receipt.ID, &b.contract, b.results.Reach)
	case b.results.Tenant != "":
		b.gateway, err = egress.NewWithin(context.Background(), b.receipt.ID, &b.contract, b.results.Reach)
	default:
		b.gateway, err = egress.New(context.Background(), b.receipt.ID, &b.contract)
	}
	if err == nil && b.saved != nil && b.saved.Authority != nil {
		err = b.gateway.Inherit(b.saved.Authority, time.Duration(b.contract.Limits.Timeout))
	}
	if err != nil {
		return err
	}
	b.gateway.Consult(b.holder)
	b.plan.Connections, b.plan.Loopback = live || b.gateway.HasRules() || b.plan.Broker != nil && b.traits.Network, b.gateway.Loopback()
	for _, rule := range b.contract.Network.Allow {
		target, _ := rule.Target() // it has been validated
		b.plan.Targets = append(b.plan.Targets, target)
	}
	if live || b.gateway.HasRules() {
		b.plan.Image.Trust(b.gateway.Authority())
	}
	if b.gateway.HasRules() {
		b.receipt.Network.Access = "rules"
	}
	return nil
}

// mostRefusals bounds the lines about what the sandbox could not reach.
const mostRefusals = 10

// reportNetwork lists what was denied, with what would permit it, and what was
// allowed but could not be reached.
func (b *Sandbox) reportNetwork() {
	decisions := b.receipt.Network.Decisions
	connected := map[string]bool{}
	for _, d := range decisions {
		connected[d.Host] = connected[d.Host] || d.Via != receipt.DNS
	}
	var lines []string
	times := map[string]int{}
	for _, d := range decisions {
		// A connection says all that its lookup does, and more.
		if d.Reason == "" || d.Effect != "" || d.Via == receipt.DNS && connected[d.Host] {
			continue
		}
		if b.results.Tenant != "" {
			d.Fix = "" // it is a flag of hotcell run
		}
		line := describeRefusal(&d)
		if times[line]++; times[line] == 1 {
			lines = append(lines, line)
		}
	}
	for _, line := range lines[:min(len(lines), mostRefusals)] {
		if times[line] > 1 {
			line += fmt.Sprintf(" (%d times)", times[line])
		}
		b.say("%s", line)
	}
	if more := len(lines) - mostRefusals; more > 0 {
		b.say("and %d more that were denied or not reached, which the receipt lists", more)
	}
}

func describeHost(d *receipt.Decision) string {
	if d.Port == 0 {
		return d.Host
	}
	return net.JoinHostPort(d.Host, strconv.Itoa(int(d.Port)))
}

func describeRequest(d *receipt.Decision) string {
	if d.Method == "" {
		return describeHost(d)
	}
	return fmt.Sprintf("%.20s %s%.100s", d.Method, describeHost(d), cmp.Or(d.Path, "/"))
}

func describeRefusal(d *receipt.Decision) string {
	switch {
	case d.Allowed:
		return fmt.Sprintf("could not reach %s: %s", describeHost(d), d.Reason)
	case d.Fix == "":
		return fmt.Sprintf("denied %s: %s", describeRequest(d), d.Reason)
	default:
		return fmt.Sprintf("denied %s: %s; %s would permit it", describeRequest(d), d.Reason, d.Fix)
	}
}
