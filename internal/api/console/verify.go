//go:build linux

package console

import (
	"fmt"
	"slices"

	"github.com/hotcell-sandbox/hotcell/internal/verify"
)

func (v *visit) verification() error {
	report, err := verify.Latest(v.fleet.Home())
	if err != nil {
		return err
	} else if len(report.Checks) == 0 {
		return v.show("Verification", el("h1", "Verification"),
			el("p.empty", "Nothing has been checked yet. Run ", el("code", "hotcell verify"), " as the server's user, with its state directory."))
	}
	head, body := el("tr", el("th", "Promise")), el("tbody")
	var tiers []node
	for _, tier := range report.Tiers {
		head.AppendChild(el("th", string(tier.Name)))
		tiers = append(tiers, v.checks(report, &tier))
	}
	for _, promise := range verify.Promises() {
		row := el("tr", el("th", string(promise)))
		for _, tier := range report.Tiers {
			row.AppendChild(el("td", statusOf(report.Summary(promise, tier.Name))))
		}
		body.AppendChild(row)
	}
	return v.show("Verification", el("div.title", el("h1", "Verification"), el("span.quiet", "what ", el("code", "hotcell verify"), " last found on this host")),
		el("div.wide", el("table.matrix", el("thead", head), body)),
		el("p.quiet", "Refused means that the tier turns down such a contract."), el("div", tiers))
}

func statusOf(status verify.Status) node {
	if status == verify.Skipped {
		return badge("not checked")
	}
	return badge(string(status))
}

// checks tells a tenant which held, and only the operator why one did not: that may be a way out.
func (v *visit) checks(report *verify.Report, tier *verify.Tier) node {
	own := verify.Report{Checks: slices.DeleteFunc(slices.Clone(report.Checks), func(c verify.Check) bool { return c.Tier != tier.Name })}
	if len(own.Checks) == 0 {
		return nil
	}
	rows := table("Promise", "Check", "Result")
	for _, c := range own.Checks {
		rows.add(string(c.Promise), []node{el("span", c.Name), when(v.key.Operator, el("small", c.Detail))}, statusOf(c.Status))
	}
	oldest := slices.MinFunc(own.Checks, func(a, b verify.Check) int { return a.Time.Compare(b.Time) }).Time
	return section(string(tier.Name),
		facts("Checked", moment(oldest, dayAndTime), "Trusted", components(tier.Trusted), "Cannot start", when(v.key.Operator && tier.Unusable != "", el("span", tier.Unusable))),
		el("details", el("summary", fmt.Sprintf("%d checks held, %d broken, %d refused, %d not checked",
			own.Count(verify.Held), own.Count(verify.Broken), own.Count(verify.Refused), own.Count(verify.Skipped))), rows.or("")))
}
