package bench

import (
	"context"
	"math/rand/v2"
	"time"
)

// fewest is how many samples are taken of a trial, however slow it is.
const fewest = 3

// A Pace says how often each trial is made.
type Pace struct {
	// Rounds follow those of WarmUp, whose samples are dropped.
	WarmUp, Rounds int
	// Allowance, if set, is about the most time that one trial's rounds take together. A slow
	// trial sits some of them out, evenly, and so has fewer samples.
	Allowance time.Duration
}

// due reports whether a trial, with so many samples and so much time spent on them, takes part in a round.
func (p Pace) due(round, samples int, spent time.Duration) bool {
	elapsed := float64(round+1) / float64(p.Rounds)
	return p.Allowance == 0 || spent.Seconds() < elapsed*p.Allowance.Seconds() || float64(samples) < elapsed*fewest
}

// An Outcome is a trial's samples, or else the error that ended it.
type Outcome[T any] struct {
	Samples []T
	Err     error
}

// InTurns makes trials in rounds, which spreads any change in the host's load over all of them.
// Each round has a new order, so that none always follows the same other.
func InTurns[T any](ctx context.Context, pace Pace, trials []func() (T, error)) []Outcome[T] {
	outcomes, spent := make([]Outcome[T], len(trials)), make([]time.Duration, len(trials))
	for round := -pace.WarmUp; round < pace.Rounds; round++ {
		for _, i := range rand.Perm(len(trials)) {
			o := &outcomes[i]
			if ctx.Err() != nil {
				*o = Outcome[T]{Err: context.Cause(ctx)}
			}
			if o.Err != nil || round >= 0 && !pace.due(round, len(o.Samples), spent[i]) {
				continue
			}
			// The kernel finishes tearing a sandbox down after its process has gone, and the
			// next trial must not pay for that.
			time.Sleep(10 * time.Millisecond)
			began := time.Now()
			if sample, err := trials[i](); err != nil {
				*o = Outcome[T]{Err: err}
			} else if round >= 0 {
				o.Samples, spent[i] = append(o.Samples, sample), spent[i]+time.Since(began)
			}
		}
	}
	return outcomes
}

// rest sleeps, unless ctx ends first.
func rest(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
