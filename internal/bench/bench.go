//go:build linux

// Package bench runs the same workloads on each tier, natively and on any peers, in turns.
//
// It drives the binary as a user would, in a temporary folder that holds all its state. The
// developers' tool in /bench adds the peers, and shares the statistics, servers and memory readings.
package bench

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hotcell-sandbox/hotcell/contract"
)

// Options say what to measure, and how much of it.
type Options struct {
	// Hotcell is the path of the binary.
	Hotcell string
	Tiers   []Tier
	Peers   []Peer
	// Measures are those to take. Memory and density come together, as do the three speeds.
	Measures []Measure
	// Rounds is how many samples to take of each, within the Allowance of a [Pace].
	Rounds    int
	Allowance time.Duration
	// Crowd is the most sandboxes to have alive at once, and Patience the most time to spend making them.
	Crowd    int
	Patience time.Duration
	// Progress is told of each step.
	Progress func(step string)
}

// A Tier is one to measure.
type Tier struct {
	Name contract.Tier
	// Image is for a tier that takes one. The default is the host's.
	Image string
}

// A Peer is another way to run a program.
type Peer struct {
	Name string
	// Line returns a command line that runs argv, and is good for one run. argv[0] is a program of the
	// host's standard PATH, or else the path of a static one. /tmp must be writable, and in memory.
	Line func(argv ...string) ([]string, error)
}

// A run is one benchmark.
type run struct {
	Options
	*lab
	// subjects are those that can start a sandbox. The first is native.
	subjects []*subject
}

// Run measures. What cannot be measured is in the report, and is no error.
func Run(ctx context.Context, o Options) (_ *Report, err error) {
	l, err := newLab(ctx, o.Hotcell)
	if err != nil {
		return nil, fmt.Errorf("cannot set up the benchmark: %w: set TMPDIR to a folder where you can write and run programs", err)
	}
	defer func() {
		if unclean := l.close(); unclean != nil {
			err = errors.Join(err, unclean)
		}
	}()
	r, report := &run{Options: o, lab: l}, &Report{Version: 1, Host: describeHost()}

	o.Progress("trying each tier")
	all := []*subject{l.native()}
	for _, t := range o.Tiers {
		all = append(all, l.tier(t))
	}
	for _, p := range o.Peers {
		all = append(all, l.peer(p))
	}
	for _, s := range all {
		if report.Subjects = append(report.Subjects, &s.Subject); s.Unusable == "" {
			r.subjects = append(r.subjects, s)
		} else {
			r.fail(s, skip(s.Unusable), Measures()...)
		}
	}
	// With nothing to compare, there is no call for the native figures.
	if len(r.subjects) == 1 {
		r.subjects = nil
	}
	for _, step := range []struct {
		name  string
		take  func()
		gives []Measure
	}{
		{"cold starts", r.coldStarts, []Measure{ColdStart}},
		{"pooled starts", r.pooledStarts, []Measure{PooledStart}},
		{"pandas in a new Python", r.pandas, []Measure{Pandas}},
		{"pandas in a first cell", r.pandasCells, []Measure{PandasCell}},
		{"system calls, files and CPU", r.speeds, []Measure{SystemCall, Files, CPU}},
		{"memory and density", r.crowds, []Measure{Memory, Density}},
	} {
		if ctx.Err() == nil && r.subjects != nil && slices.ContainsFunc(step.gives, r.wants) {
			o.Progress("measuring " + step.name)
			step.take()
		}
	}
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	return report, nil
}

func (r *run) wants(m Measure) bool { return slices.Contains(r.Measures, m) }

// A skip is why a subject cannot do something, and the fix.
type skip string

func (s skip) Error() string { return string(s) }

// fail records why measures have no number.
func (r *run) fail(s *subject, err error, measures ...Measure) {
	status := Failed
	if _, skipped := errors.AsType[skip](err); skipped {
		status = Skipped
	}
	for _, m := range measures {
		r.record(s, m, &Figure{Status: status, Reason: strings.ReplaceAll(err.Error(), "\n", "; ")})
	}
}

func (r *run) record(s *subject, m Measure, f *Figure) {
	if r.wants(m) {
		s.Figures[m] = f
	}
}

// sample makes a trial for each subject, in turns. prepare returns none for a subject that the
// measures do not apply to. keep is given the samples of each whose trial never failed.
func sample[T any](r *run, measures []Measure, prepare func(*subject) (func(context.Context) (T, error), error), keep func(*subject, []T)) {
	var taking []*subject
	var trials []func() (T, error)
	for _, s := range r.subjects {
		if trial, err := prepare(s); err != nil {
			r.fail(s, err, measures...)
		} else if trial != nil {
			taking, trials = append(taking, s), append(trials, func() (T, error) { return within(r.ctx, longest, trial) })
		}
	}
	for i, o := range InTurns(r.ctx, Pace{WarmUp: 1, Rounds: r.Rounds, Allowance: r.Allowance}, trials) {
		if o.Err != nil {
			r.fail(taking[i], o.Err, measures...)
		} else {
			keep(taking[i], o.Samples)
		}
	}
}

// longest bounds one sample. A tier's first sandbox, which may fetch an image, has ten times that.
const longest = 2 * time.Minute

// within gives a trial up once it has taken so long.
func within[T any](ctx context.Context, most time.Duration, trial func(context.Context) (T, error)) (T, error) {
	late := fmt.Errorf("one sandbox took more than %.0f s: run it on a host that is otherwise quiet", most.Seconds())
	ctx, cancel := context.WithTimeoutCause(ctx, most, late)
	defer cancel()
	sample, err := trial(ctx)
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return sample, err
}

// A timing is a trial that gives how long it took.
type timing = func(context.Context) (time.Duration, error)

// time is [sample] for a measure in milliseconds.
func (r *run) time(m Measure, prepare func(*subject) (timing, error)) {
	sample(r, []Measure{m}, prepare, func(s *subject, times []time.Duration) {
		r.record(s, m, &Figure{Status: Measured, Unit: "ms", Summary: summarize(in(time.Millisecond, times))})
	})
}
