//go:build linux

package main

import (
	"context"
	"fmt"
	"os/exec"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/bench"
)

// A command is timed whole, from exec to exit.
type command struct {
	name string
	argv []string
	// do, if set, is timed in place of argv.
	do func() error
	// until, if set, is run in place of argv, and says when its timed part ended.
	until func() (time.Time, error)
	// undo, if set, follows each run and is not timed.
	undo func() error
}

// compare prints a table of commands, with their ratios to the first.
func compare(title, first string, runs int, commands []command) error {
	ctx, fail := context.WithCancelCause(context.Background())
	defer fail(nil)
	var trials []func() (time.Duration, error)
	for _, c := range commands {
		trials = append(trials, func() (time.Duration, error) {
			took, err := c.timed()
			if err == nil && c.undo != nil {
				err = c.undo()
			}
			if err != nil {
				fail(fmt.Errorf("%s: %w", c.name, err))
			}
			return took, err
		})
	}
	outcomes := bench.InTurns(ctx, bench.Pace{WarmUp: 1 + runs/30, Rounds: max(runs, 1)}, trials)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	fmt.Printf("| %s | Median, ms | 95th percentile | Ratio to %s |\n|---|---|---|---|\n", title, first)
	for i, command := range commands {
		median := percentile(outcomes[i].Samples, 50)
		ratio, decimals := median/percentile(outcomes[0].Samples, 50), 2
		if ratio < 0.1 {
			decimals++
		}
		fmt.Printf("| %s | %.1f | %.1f | %.*f |\n", command.name, median, percentile(outcomes[i].Samples, 95), decimals, ratio)
	}
	fmt.Println()
	return nil
}

func (c *command) timed() (time.Duration, error) {
	if began := time.Now(); c.until != nil {
		ended, err := c.until()
		return ended.Sub(began), err
	}
	argv, do := c.argv, c.do
	if do == nil {
		do = exec.Command(argv[0], argv[1:]...).Run
	}
	began := time.Now()
	err := do()
	took := time.Since(began)
	if err != nil && argv != nil {
		// Its words were not collected, since a pipe would add to the time.
		output, _ := exec.Command(argv[0], argv[1:]...).CombinedOutput()
		return 0, fmt.Errorf("%w: %s", err, output)
	}
	return took, err
}

// percentile returns milliseconds.
func percentile(times []time.Duration, p int) float64 {
	return bench.Percentile(times, p).Seconds() * 1000
}
