//go:build linux

package main

import (
	"fmt"
	"os/exec"
	"slices"
	"time"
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
	// Taking turns spreads any change in the machine's load over all of them.
	warmUp := 1 + runs/30
	times := make([][]time.Duration, len(commands))
	for round := range warmUp + max(runs, 1) {
		for turn := range commands {
			i := (turn + round) % len(commands)
			took, err := commands[i].timed()
			if err == nil && commands[i].undo != nil {
				err = commands[i].undo()
			}
			if err != nil {
				return fmt.Errorf("%s: %w", commands[i].name, err)
			}
			if round >= warmUp {
				times[i] = append(times[i], took)
			}
		}
	}
	fmt.Printf("| %s | Median, ms | 95th percentile | Ratio to %s |\n|---|---|---|---|\n", title, first)
	for i, command := range commands {
		median := percentile(times[i], 50)
		ratio, decimals := median/percentile(times[0], 50), 2
		if ratio < 0.1 {
			decimals++
		}
		fmt.Printf("| %s | %.1f | %.1f | %.*f |\n", command.name, median, percentile(times[i], 95), decimals, ratio)
	}
	fmt.Println()
	return nil
}

func (c *command) timed() (time.Duration, error) {
	// The kernel finishes tearing a sandbox down after its process has gone, and
	// the next command must not pay for that.
	time.Sleep(10 * time.Millisecond)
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
	return slices.Sorted(slices.Values(times))[len(times)*p/100].Seconds() * 1000
}
