//go:build linux

package cli

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/state"
	"github.com/hotcell-sandbox/hotcell/internal/verify"
	"github.com/hotcell-sandbox/hotcell/internal/verify/probe"
)

func verifyCommand(code *int) *cobra.Command {
	var asJSON, forked bool
	var tierNames, promiseNames []string
	command := &cobra.Command{
		Use:   "verify",
		Short: "Test hotcell's promises on this host",
		Long: `Test hotcell's promises on this host, with bounded probes that aim only at
canaries and servers made for the purpose. The exit code is 1 if a promise is
broken, and 125 if a tier that you name, or every tier, cannot start a sandbox.`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if forked && len(tierNames) == 0 {
				tierNames = []string{string(contract.Container)}
			}
			tiers, promises, err := chooseChecks(tierNames, promiseNames)
			if err != nil {
				return err
			}
			self, err := os.Executable()
			if err != nil {
				return err
			}
			ctx, stop := catchSignals().next()
			defer stop()
			report, err := verify.Run(ctx, self, tiers, promises, forked)
			if err != nil {
				return err
			}
			if err := keepReport(report); err != nil {
				fmt.Fprintln(command.ErrOrStderr(), "hotcell: the console will not show this:", err)
			}
			if err := printReport(command.OutOrStdout(), asJSON, report, verifyText); err != nil {
				return err
			}
			usable := slices.DeleteFunc(slices.Clone(report.Tiers), func(t verify.Tier) bool { return t.Unusable != "" })
			if report.Count(verify.Broken) > 0 {
				*code = 1
			} else if len(usable) < max(len(tierNames), 1) {
				return errors.New("a tier could not be checked: `hotcell doctor` says what works here")
			}
			return nil
		},
	}
	flags := command.Flags()
	flags.StringSliceVar(&tierNames, "tier", nil, "check only this `TIER` (default all)")
	flags.StringSliceVar(&promiseNames, "promise", nil, "check only this `PROMISE` (default all)")
	_ = command.RegisterFlagCompletionFunc("promise", oneOf(verify.Promises()...)) // the flag is there
	flags.BoolVar(&forked, "forked", false, "probe from inside a Python interpreter that a preloaded parent has forked")
	flags.BoolVar(&asJSON, "json", false, "print JSON")
	return command
}

func keepReport(report *verify.Report) error {
	if !report.IsWhole() {
		return nil
	}
	dir, err := state.Open()
	if err != nil {
		return err
	}
	return report.Keep(dir.Home())
}

func chooseChecks(tierNames, promiseNames []string) (tiers []contract.Tier, promises []verify.Promise, err error) {
	tiers = make([]contract.Tier, len(tierNames))
	for i, name := range tierNames {
		if err := tiers[i].UnmarshalText([]byte(name)); err != nil {
			return nil, nil, err
		}
	}
	if len(tiers) == 0 {
		for _, t := range hostTiers(nil) {
			tiers = append(tiers, t.Name())
		}
	}
	for _, name := range promiseNames {
		if promises = append(promises, verify.Promise(strings.ToLower(name))); !slices.Contains(verify.Promises(), promises[len(promises)-1]) {
			return nil, nil, fmt.Errorf("no promise %q: choose from %v", name, verify.Promises())
		}
	}
	if promises == nil {
		promises = verify.Promises()
	}
	return tiers, promises, nil
}

func verifyText(text *strings.Builder, report *verify.Report) {
	words := map[verify.Status]string{verify.Held: "held", verify.Broken: "BROKEN", verify.Refused: "refused", verify.Skipped: "not checked"}
	table := tabwriter.NewWriter(text, 0, 0, 3, ' ', 0)
	fmt.Fprint(table, "promise")
	for _, t := range report.Tiers {
		fmt.Fprint(table, "\t", t.Name)
	}
	for _, promise := range verify.Promises() {
		fmt.Fprint(table, "\n", promise)
		for _, t := range report.Tiers {
			fmt.Fprint(table, "\t", words[report.Summary(promise, t.Name)])
		}
	}
	fmt.Fprintln(table)
	_ = table.Flush() // a builder never fails

	for _, t := range report.Tiers {
		if t.Unusable != "" {
			fmt.Fprintf(text, "\n%s: not checked: %s\n", t.Name, t.Unusable)
			continue
		}
		var limits []string
		for _, name := range contract.AllLimits() {
			if limit := t.Defaults[name]; limit.BestEffort != "" {
				limits = append(limits, fmt.Sprintf("%s %s by %s (best effort)", name, limit.Value, limit.Enforcer))
			} else if limit.Enforcer != "" {
				limits = append(limits, fmt.Sprintf("%s %s by %s", name, limit.Value, limit.Enforcer))
			}
		}
		fmt.Fprintf(text, "\n%s: %s\n  defaults: %s\n", t.Name, versions(t.Trusted), strings.Join(limits, ", "))
		// Checks that one cause keeps from being made share a line.
		var listed []verify.Check
		more := map[string]int{}
		for _, c := range report.Checks {
			if c.Tier != t.Name || c.Status == verify.Held {
				continue
			}
			if more[c.Detail]++; more[c.Detail] == 1 || c.Status == verify.Broken {
				listed = append(listed, c)
			}
		}
		for _, c := range listed {
			if n := more[c.Detail] - 1; n > 0 && c.Status != verify.Broken {
				c.Name += fmt.Sprintf(" (and %d more)", n)
			}
			fmt.Fprintf(text, "  %s: %s: %s: %s\n", words[c.Status], c.Promise, c.Name, c.Detail)
		}
	}
	fmt.Fprintf(text, "\n%d checks held, %d broken, %d refused, %d not checked\n",
		report.Count(verify.Held), report.Count(verify.Broken), report.Count(verify.Refused), report.Count(verify.Skipped))
}

// probeCommand is the workload of verify's sandboxes.
func probeCommand() *cobra.Command {
	return &cobra.Command{
		Use: "probe", Hidden: true, DisableFlagParsing: true,
		RunE: func(_ *cobra.Command, args []string) error { return probe.Run(args) },
	}
}
