// Package doctor finds what works on a host by trying it: each tier with a real
// sandbox, and each limit's enforcer with a contract that names the limit.
package doctor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
	"github.com/hotcell-sandbox/hotcell/internal/supervisor"
	"github.com/hotcell-sandbox/hotcell/internal/tier"
)

// A Report says what works.
type Report struct {
	Version int    `json:"version"`
	Tiers   []Tier `json:"tiers"`
}

// A Finding is whether something is usable, or why not and what to do.
type Finding struct {
	Usable  bool   `json:"usable"`
	Problem string `json:"problem,omitempty"`
	Fix     string `json:"fix,omitempty"`
}

// A Tier is the finding on one wall.
type Tier struct {
	Name contract.Tier `json:"name"`
	Finding
	Trusted     []receipt.Component `json:"trusted,omitempty"`
	Assumptions []string            `json:"assumptions,omitempty"`
	Enforcers   []Enforcer          `json:"enforcers,omitempty"`
}

// An Enforcer is the finding on a limit's best enforcer.
type Enforcer struct {
	Limit contract.Limit `json:"limit"`
	// Name is the enforcer in use: the best if that is usable, else the next best,
	// if there is one.
	Name string `json:"enforcer,omitempty"`
	Finding
}

// Examine tries each of a supervisor's tiers.
func Examine(ctx context.Context, s *supervisor.Supervisor) *Report {
	report := &Report{Version: 1}
	for _, walls := range s.Tiers {
		t := Tier{Name: walls.Name()}
		r, err := try(ctx, s, contract.Contract{Tier: t.Name})
		if t.Finding = finding(err); t.Usable {
			t.Trusted, t.Assumptions = r.Trusted, r.Assumptions
			for _, limit := range contract.AllLimits() {
				t.Enforcers = append(t.Enforcers, examineLimit(ctx, s, t.Name, limit))
			}
		}
		report.Tiers = append(report.Tiers, t)
	}
	return report
}

func examineLimit(ctx context.Context, s *supervisor.Supervisor, name contract.Tier, limit contract.Limit) Enforcer {
	ample := contract.Limits{
		Memory: 1 << 30, CPUs: 1, CPUTime: contract.Duration(time.Minute), Timeout: contract.Duration(time.Minute),
		Pids: 256, OpenFiles: 256, Disk: 64 << 20, Inodes: 1000, IO: 1 << 30, MaxOutput: 1 << 20, NetBytes: 1 << 20, NetRequests: 100,
	}
	c, e := contract.Contract{Tier: name}, Enforcer{Limit: limit}
	var r *receipt.Receipt
	err := c.Limits.Set(limit, ample.Text(limit))
	if err == nil {
		r, err = try(ctx, s, c)
	}
	if e.Finding = finding(err); e.Usable {
		e.Name = r.Limits[limit].Enforcer
	} else if refusal, ok := errors.AsType[*supervisor.Unenforceable](err); ok {
		e.Name, e.Problem, e.Fix = refusal.Name, refusal.Missing.Error(), refusal.Fix
	}
	return e
}

func try(ctx context.Context, s *supervisor.Supervisor, c contract.Contract) (*receipt.Receipt, error) {
	c.Command = []string{"true"}
	sandbox, err := s.Provision(ctx, &c, supervisor.Results{})
	if err != nil {
		return nil, err
	}
	sandbox.Run(ctx, supervisor.Stdio{Out: io.Discard})
	r := sandbox.Collect(ctx)
	if r.ExitCode != 0 {
		return nil, fmt.Errorf("`true` ended with outcome %s and exit code %d: %s", r.Outcome, r.ExitCode, strings.Join(r.Messages, "; "))
	}
	return r, nil
}

func finding(err error) Finding {
	if unavailable, ok := errors.AsType[*tier.Unavailable](err); ok {
		return Finding{Problem: unavailable.Cause.Error(), Fix: unavailable.Fix}
	} else if err != nil {
		return Finding{Problem: err.Error()} // which names its own fix
	}
	return Finding{Usable: true}
}
