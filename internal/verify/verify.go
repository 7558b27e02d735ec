//go:build linux

// Package verify tests hotcell's promises on the host that it runs on.
//
// It drives the binary as a user would, with the probes of that same binary as
// the workload, or on the wasm tier with modules that it writes. A check judges by
// what the host observes, and each denial has a twin that must succeed, so that a
// sandbox cannot pass by failing at everything.
// Every target is a canary, a server or a process that the check made itself.
package verify

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
)

// A Promise is one of the seven things that a sandbox is good for.
type Promise string

// The promises.
const (
	Filesystem Promise = "filesystem"
	Network    Promise = "network"
	Identity   Promise = "identity"
	Resources  Promise = "resources"
	Lifecycle  Promise = "lifecycle"
	Tenancy    Promise = "tenancy"
	Effects    Promise = "effects"
)

// Promises returns them all, in order.
func Promises() []Promise {
	return []Promise{Filesystem, Network, Identity, Resources, Lifecycle, Tenancy, Effects}
}

// A Status is what came of a check.
type Status string

// The statuses. Refused means that the tier turns down such a contract, and
// Skipped that the check could not be made.
const (
	Held    Status = "held"
	Broken  Status = "broken"
	Refused Status = "refused"
	Skipped Status = "skipped"
)

const reportVersion = 1

// A Report is the outcome of a verification.
type Report struct {
	Version int `json:"version"`
	// Forked is set if each probe was executed by a forked interpreter.
	Forked bool    `json:"forked,omitempty"`
	Tiers  []Tier  `json:"tiers"`
	Checks []Check `json:"checks"`
}

// A Tier is the configuration under which a tier was checked.
type Tier struct {
	Name contract.Tier `json:"name"`
	// Unusable is why no sandbox starts, if none does.
	Unusable    string                           `json:"unusable,omitempty"`
	Trusted     []receipt.Component              `json:"trusted,omitempty"`
	Defaults    map[contract.Limit]receipt.Limit `json:"defaults,omitempty"`
	Assumptions []string                         `json:"assumptions,omitempty"`
}

// A Check is one test of a promise, on one tier.
type Check struct {
	Promise Promise       `json:"promise"`
	Tier    contract.Tier `json:"tier"`
	Name    string        `json:"name"`
	Status  Status        `json:"status"`
	Detail  string        `json:"detail,omitempty"`
	// Time is set in one that has been kept.
	Time time.Time `json:"time,omitzero"`
}

// A check returns nil if the promise held, a verdict, or what shows it broken.
type check struct {
	promise Promise
	name    string
	run     func(*trial) error
}

// A verdict is a status that needs a reason.
type verdict struct {
	status Status
	why    string
}

func (v *verdict) Error() string { return v.why }

func skip(format string, args ...any) error { return &verdict{Skipped, fmt.Sprintf(format, args...)} }

func checks(tier contract.Tier, forked bool) []check {
	if tier == contract.WASM {
		return append(moduleChecks(), brokerChecks()...)
	}
	all := slices.Concat(filesystemChecks(), sourceChecks(), networkChecks(), identityChecks(), resourceChecks(), lifecycleChecks(), tenancyChecks())
	if tier == contract.MicroVM {
		all = append(all, machineChecks()...)
	}
	if !forked { // where a probe stands has no bearing on these
		all = slices.Concat(all, snapshotChecks(), brokerChecks())
	}
	return all
}

// Run checks promises on tiers, with the hotcell at the path binary. With forked set, each
// probe stands where a cell of a preloaded interpreter would.
func Run(ctx context.Context, binary string, tiers []contract.Tier, promises []Promise, forked bool) (_ *Report, err error) {
	l, err := newLab(binary)
	if err != nil {
		return nil, fmt.Errorf("cannot set up the checks: %w: set TMPDIR to a folder where you can write and run programs", err)
	}
	defer func() { err = errors.Join(err, l.close()) }()
	l.forked = forked

	isIsolated := os.Getenv(isolatedVariable) != ""
	if isIsolated {
		if err := claimEveryAddress(); err != nil {
			return nil, err
		}
	}
	unwanted := func(c check) bool { return !slices.Contains(promises, c.promise) }

	report := &Report{Version: reportVersion, Forked: forked}
	for _, name := range tiers {
		own, isolated := checks(name, forked), gatewayChecks()
		if isIsolated {
			own, isolated = isolated, nil
		}
		own, isolated = slices.DeleteFunc(own, unwanted), slices.DeleteFunc(isolated, unwanted)
		tier := l.describe(ctx, name)
		report.Tiers, report.Checks = append(report.Tiers, tier), append(report.Checks, l.checkTier(ctx, &tier, own, isolated)...)
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
	}
	return report, nil
}

func (l *lab) checkTier(ctx context.Context, tier *Tier, own, isolated []check) (results []Check) {
	all := func(checks []check, outcome error) (results []Check) {
		for _, c := range checks {
			results = append(results, conclude(c, tier.Name, outcome))
		}
		return results
	}
	if tier.Unusable != "" {
		return all(slices.Concat(own, isolated), skip("no sandbox starts on this tier"))
	}
	for _, c := range own {
		if ctx.Err() == nil {
			results = append(results, conclude(c, tier.Name, l.try(ctx, tier.Name, c.run)))
		}
	}
	if len(isolated) == 0 {
		return results
	}
	// A tier that takes no rules says so without any namespace. Nothing is dialed.
	err := l.try(ctx, tier.Name, func(t *trial) error {
		_, err := t.run([]string{"--allow", allowed}, must("hostname"))
		return err
	})
	var more []Check
	if err == nil {
		more, err = l.isolate(ctx, tier.Name, isolated)
	}
	if err != nil {
		more = all(isolated, err)
	}
	return append(results, more...)
}

func conclude(c check, tier contract.Tier, outcome error) Check {
	result := Check{Promise: c.promise, Tier: tier, Name: c.name, Status: Held}
	if outcome == nil {
		return result
	}
	result.Status, result.Detail = Broken, strings.ReplaceAll(outcome.Error(), "\n", "; ")
	// Not errors.As: a verdict joined to a finding must not hide it.
	if v, ok := outcome.(*verdict); ok { //nolint:errorlint // See above.
		result.Status = v.status
	}
	return result
}

// describe starts one sandbox, and reads the configuration from its receipt.
func (l *lab) describe(ctx context.Context, name contract.Tier) Tier {
	tier := Tier{Name: name}
	if name == contract.Pod {
		tier.Unusable = "each check goes by what this host observes, and a pod runs on another: `hotcell doctor` starts one, which tests its network"
		return tier
	}
	err := l.try(ctx, name, func(t *trial) error {
		r, err := t.run(nil, must("hostname"))
		if err == nil {
			tier.Trusted, tier.Defaults, tier.Assumptions = r.receipt.Trusted, r.receipt.Limits, r.receipt.Assumptions
		}
		return err
	})
	if err != nil {
		tier.Unusable = err.Error()
	}
	return tier
}

// Summary returns the status of a promise on a tier: that of its weightiest check.
func (r *Report) Summary(promise Promise, tier contract.Tier) Status {
	for _, status := range []Status{Broken, Held, Refused} {
		if slices.ContainsFunc(r.Checks, func(c Check) bool { return c.Promise == promise && c.Tier == tier && c.Status == status }) {
			return status
		}
	}
	return Skipped
}

// Count returns how many checks have a status.
func (r *Report) Count(status Status) (n int) {
	for _, c := range r.Checks {
		if c.Status == status {
			n++
		}
	}
	return n
}
