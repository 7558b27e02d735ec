// Package doctor finds what works on a host by trying it: each tier with a real
// sandbox, and each limit's enforcer with a contract that names the limit.
package doctor

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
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
	// Untested is what hotcell's own tests have not run of it.
	Untested string `json:"untested,omitempty"`
	// Languages are those that run cells, on a tier that brings its own. Missing says how to get the rest.
	Languages []string `json:"languages,omitempty"`
	Missing   []string `json:"missing,omitempty"`
}

// An Enforcer is the finding on a limit's best enforcer.
type Enforcer struct {
	Limit contract.Limit `json:"limit"`
	// Name is the enforcer in use: the best if that is usable, else the next best,
	// if there is one.
	Name string `json:"enforcer,omitempty"`
	Finding
}

// Examine tries each of a supervisor's tiers. It writes in the state directory, which is to be
// thrown away.
func Examine(ctx context.Context, s *supervisor.Supervisor) *Report {
	report := &Report{Version: 1}
	for _, walls := range s.Tiers {
		traits := walls.Traits()
		t := Tier{Name: walls.Name(), Untested: traits.Untested}
		c, err := trial(s.State.Home(), t.Name, traits)
		var r *receipt.Receipt
		if err == nil {
			r, err = try(ctx, s, c)
		}
		if t.Finding = finding(err); t.Usable {
			t.Trusted, t.Assumptions, t.Enforcers = r.Trusted, r.Assumptions, examineLimits(ctx, s, c)
			t.Languages, t.Missing = traits.Languages()
			if traits.Modules {
				t.Assumptions = slices.DeleteFunc(t.Assumptions, func(line string) bool { return line == supervisor.InputsUnchanged })
			}
		}
		report.Tiers = append(report.Tiers, t)
	}
	return report
}

// emptyModule exports one page of memory, and a _start that returns at once.
const emptyModule = "\x00asm\x01\x00\x00\x00" +
	"\x01\x04\x01\x60\x00\x00" + // types
	"\x03\x02\x01\x00" + // functions
	"\x05\x03\x01\x00\x01" + // memories
	"\x07\x13\x02\x06memory\x02\x00\x06_start\x00\x00" + // exports
	"\x0a\x04\x01\x02\x00\x0b" // code

// trial returns a contract whose command does nothing.
func trial(dir string, name contract.Tier, traits tier.Traits) (contract.Contract, error) {
	// Every sandbox of an image has hotcell's own binary, so any will do, even an empty one.
	version := []string{"/run/hotcell/agent", "--version"}
	switch {
	case traits.Remote:
		return contract.Contract{Tier: name, Image: traits.TrialImage, Command: version}, nil
	case traits.ImageOnly:
		var archive bytes.Buffer
		image, w := filepath.Join(dir, "empty.tar"), tar.NewWriter(&archive)
		err := errors.Join(w.WriteHeader(&tar.Header{Name: "tmp", Typeflag: tar.TypeDir, Mode: 0o1777}), w.Close(), os.WriteFile(image, archive.Bytes(), 0o600))
		return contract.Contract{Tier: name, Image: image, Command: version}, err
	case !traits.Modules:
		return contract.Contract{Tier: name, Command: []string{"true"}}, nil
	}
	module := filepath.Join(dir, "true.wasm")
	c := contract.Contract{Tier: name, Command: []string{"true.wasm"}, Input: []contract.Input{{Source: module}}}
	return c, os.WriteFile(module, []byte(emptyModule), 0o600)
}

// examineLimits names them all in one contract, since a run can be slow. One that is refused
// is dropped for the next try, and after any other failure each is tried alone.
func examineLimits(ctx context.Context, s *supervisor.Supervisor, c contract.Contract) []Enforcer {
	found := map[contract.Limit]Enforcer{}
	for untried, alone := contract.AllLimits(), false; len(untried) > 0; {
		named := untried
		if alone {
			named = untried[:1]
		}
		r, err := tryLimits(ctx, s, c, named)
		switch refusal, refused := errors.AsType[*supervisor.Unenforceable](err); {
		case err == nil:
			for _, limit := range named {
				found[limit] = Enforcer{limit, r.Limits[limit].Enforcer, finding(nil)}
			}
		case refused && slices.Contains(named, refusal.Limit):
			found[refusal.Limit] = Enforcer{refusal.Limit, refusal.Name, Finding{Problem: refusal.Missing.Error(), Fix: refusal.Fix}}
		case alone:
			found[named[0]] = Enforcer{Limit: named[0], Finding: finding(err)}
		default:
			alone = true
		}
		untried = slices.DeleteFunc(untried, func(limit contract.Limit) bool { return found[limit].Limit == limit })
	}
	var all []Enforcer
	for _, limit := range contract.AllLimits() {
		all = append(all, found[limit])
	}
	return all
}

func tryLimits(ctx context.Context, s *supervisor.Supervisor, c contract.Contract, named []contract.Limit) (*receipt.Receipt, error) {
	ample := contract.Limits{
		Memory: 1 << 30, CPUs: 1, CPUTime: contract.Duration(time.Minute), Timeout: contract.Duration(time.Minute),
		Pids: 256, OpenFiles: 256, Disk: 64 << 20, Inodes: 1000, IO: 1 << 30, MaxOutput: 1 << 20, NetBytes: 1 << 20, NetRequests: 100,
	}
	for _, limit := range named {
		if err := c.Limits.Set(limit, ample.Text(limit)); err != nil {
			return nil, err
		}
	}
	return try(ctx, s, c)
}

func try(ctx context.Context, s *supervisor.Supervisor, c contract.Contract) (*receipt.Receipt, error) {
	sandbox, err := s.Provision(ctx, &c, supervisor.Results{})
	if err != nil {
		return nil, err
	}
	sandbox.Run(ctx, supervisor.Stdio{Out: io.Discard})
	r := sandbox.Collect(ctx)
	if r.ExitCode != 0 {
		return nil, fmt.Errorf("`%s` ended with outcome %s and exit code %d: %s", c.Command[0], r.Outcome, r.ExitCode, strings.Join(r.Messages, "; "))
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
