//go:build linux

package cli

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/hotcell-sandbox/hotcell/internal/bench"
	"github.com/hotcell-sandbox/hotcell/internal/bench/workload"
	"github.com/hotcell-sandbox/hotcell/internal/printable"
	"github.com/hotcell-sandbox/hotcell/internal/supervisor"
)

// benchFlags are those of `hotcell bench`.
type benchFlags struct {
	tiers, measures []string
	image           string
	rounds, density int
}

func benchCommand(code *int) *cobra.Command {
	var f benchFlags
	var asJSON bool
	command := &cobra.Command{
		Use:   "bench",
		Short: "Measure each tier on this host, beside no sandbox at all",
		Long: `Run the same workloads natively and on each tier, in turns, and give the median
and the 95th percentile of each measure. It takes a minute or two, keeps its state
in a temporary folder, and needs a host that is otherwise quiet. The exit code is 1
if a measure fails, and 125 if a tier that you name, or every tier, cannot start
a sandbox.`,
		Example: `  hotcell bench
  hotcell bench --tier container,gvisor --measure cold-start --rounds 200
  hotcell bench --image python:3.13 --json`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			options, err := f.options()
			if err != nil {
				return err
			}
			ctx, stop := catchSignals().next()
			defer stop()
			report, err := bench.Run(ctx, options)
			if signal, interrupted := err.(supervisor.Interrupted); interrupted { //nolint:errorlint // One that is joined to a failure to clean up is reported.
				*code = 128 + int(signal)
				return nil
			} else if err != nil {
				return err
			} else if err := printReport(command.OutOrStdout(), asJSON, report, benchText); err != nil {
				return err
			}
			usable := slices.DeleteFunc(slices.Clone(report.Subjects), func(s *bench.Subject) bool { return !s.IsTier || s.Unusable != "" })
			if report.Failures() > 0 {
				*code = exitFound
			} else if len(usable) == 0 || len(f.tiers) > 0 && len(usable) < len(options.Tiers) {
				return errors.New("a tier could not be measured: `hotcell doctor` says what works here")
			}
			return nil
		},
	}
	flags := command.Flags()
	flags.StringSliceVar(&f.tiers, "tier", nil, "measure only this `TIER` (default all)")
	flags.StringSliceVar(&f.measures, "measure", nil, fmt.Sprintf("take only this `MEASURE`, of %v (default all)", bench.Measures()))
	flags.StringVar(&f.image, "image", "", "run the image `REF` on the tiers that take one; microvm needs it (default host)")
	flags.IntVar(&f.rounds, "rounds", 30, "take `N` samples of each measure, or fewer of a slow one")
	flags.IntVar(&f.density, "density", 200, "have up to `N` sandboxes alive at once, in at most half of the free memory")
	flags.BoolVar(&asJSON, "json", false, "print JSON")
	return command
}

func (f *benchFlags) options() (o bench.Options, err error) {
	const mostRounds = 10_000
	if f.rounds < 1 || f.rounds > mostRounds {
		return o, fmt.Errorf("--rounds is %d: choose from 1 to %d", f.rounds, mostRounds)
	} else if f.density < 2 || f.density > bench.MostAlive {
		return o, fmt.Errorf("--density is %d: choose from 2 to %d", f.density, bench.MostAlive)
	}
	o = bench.Options{
		Rounds: f.rounds, Allowance: time.Duration(f.rounds) * 120 * time.Millisecond,
		Crowd: f.density, Patience: time.Duration(f.density) * 40 * time.Millisecond,
		Progress: func(step string) { say(os.Stderr, step) },
	}
	tiers, _, err := chooseChecks(f.tiers, nil)
	if err != nil {
		return o, err
	}
	for _, name := range tiers {
		if t := (bench.Tier{Name: name, Image: f.image}); !slices.Contains(o.Tiers, t) {
			o.Tiers = append(o.Tiers, t)
		}
	}
	for _, name := range f.measures {
		if o.Measures = append(o.Measures, bench.Measure(name)); !slices.Contains(bench.Measures(), bench.Measure(name)) {
			return o, fmt.Errorf("no measure %q: choose from %v", name, bench.Measures())
		}
	}
	if o.Measures == nil {
		o.Measures = bench.Measures()
	}
	o.Hotcell, err = os.Executable()
	return o, err
}

func benchText(text *strings.Builder, report *bench.Report) {
	measured := slices.DeleteFunc(slices.Clone(report.Subjects), func(s *bench.Subject) bool { return s.Unusable != "" || len(s.Figures) == 0 })
	table := tabwriter.NewWriter(text, 0, 0, 3, ' ', 0)
	if len(measured) > 0 {
		fmt.Fprint(table, "Median (95th percentile)")
		for _, s := range measured {
			fmt.Fprint(table, "\t", s.Label())
		}
		for _, m := range bench.Measures() {
			if slices.ContainsFunc(measured, func(s *bench.Subject) bool { return s.Figures[m] != nil }) {
				fmt.Fprint(table, "\n", m.Title())
				for _, s := range measured {
					fmt.Fprint(table, "\t", s.Figures[m])
				}
			}
		}
		fmt.Fprint(table, "\n\n")
	}
	_ = table.Flush() // a builder never fails
	for _, s := range report.Subjects {
		for _, remark := range s.Remarks() {
			fmt.Fprintf(text, "%s: %s\n", s.Name, printable.Text(remark))
		}
	}
	fmt.Fprintf(text, "\nOn %s.\n", report.Host)
}

// workloadCommand is what bench's sandboxes run.
func workloadCommand() *cobra.Command {
	return &cobra.Command{
		Use: workload.Command + " DIR", Hidden: true, Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error { return workload.Run(args[0], command.OutOrStdout()) },
	}
}
