package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/hotcell-sandbox/hotcell/deploy"
	"github.com/hotcell-sandbox/hotcell/internal/doctor"
	"github.com/hotcell-sandbox/hotcell/internal/state"
)

func doctorCommand(code *int) *cobra.Command {
	var asJSON, appArmor bool
	command := &cobra.Command{
		Use:   "doctor",
		Short: "Say which tiers and limits work on this host, and how to fix the rest",
		Long:  "Try each tier, and each limit's enforcer. The exit code is 1 if no tier works.",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if appArmor {
				return printAppArmorProfile(command.OutOrStdout())
			}
			report, err := examine()
			if err != nil {
				return err
			}
			if !slices.ContainsFunc(report.Tiers, func(t doctor.Tier) bool { return t.Usable }) {
				*code = 1
			}
			return printReport(command.OutOrStdout(), asJSON, report, doctorText)
		},
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	command.Flags().BoolVar(&appArmor, "apparmor", false, "print the AppArmor profile that Ubuntu 24.04 needs, for this binary")
	return command
}

func examine() (*doctor.Report, error) {
	ctx, stop := catchSignals().next()
	defer stop()
	s, done, err := openSupervisor()
	if err != nil {
		return nil, err
	}
	defer done()
	// The trials' receipts are not worth keeping.
	dir, err := os.MkdirTemp("", "hotcell-doctor-")
	if err != nil {
		return nil, err
	}
	defer removeAll(dir)
	s.Progress = nil
	if s.State, err = state.OpenAt(dir); err != nil {
		return nil, err
	} else if err := moveCaches(s); err != nil {
		return nil, err
	}
	return doctor.Examine(ctx, s), context.Cause(ctx)
}

func doctorText(text *strings.Builder, report *doctor.Report) {
	for _, t := range report.Tiers {
		if !t.Usable {
			fmt.Fprintf(text, "%s: not usable\n", t.Name)
			printProblem(text, "", t.Finding)
			printNotes(text, t)
			continue
		}
		fmt.Fprintf(text, "%s: usable (%s)\n", t.Name, versions(t.Trusted))
		table := tabwriter.NewWriter(text, 0, 0, 2, ' ', 0)
		var problems []doctor.Finding
		limits := map[doctor.Finding][]string{}
		for _, e := range t.Enforcers {
			weakness := ""
			if !e.Usable {
				if weakness = " (best effort)"; e.Name == "" {
					weakness = " (refused)"
				}
				if limits[e.Finding] == nil {
					problems = append(problems, e.Finding)
				}
				limits[e.Finding] = append(limits[e.Finding], string(e.Limit))
			}
			fmt.Fprintf(table, "  %s\t%s%s\n", e.Limit, cmp.Or(e.Name, "nothing"), weakness)
		}
		_ = table.Flush() // a builder never fails
		for _, problem := range problems {
			printProblem(text, strings.Join(limits[problem], ", ")+": ", problem)
		}
		if len(t.Languages) > 0 {
			fmt.Fprintf(text, "  cells: %s\n", strings.Join(t.Languages, ", "))
		}
		for _, missing := range t.Missing {
			fmt.Fprintf(text, "  missing: %s\n", missing)
		}
		printNotes(text, t)
	}
}

func printNotes(text *strings.Builder, t doctor.Tier) {
	for _, note := range append(t.Assumptions, t.Untested) {
		if note != "" {
			fmt.Fprintf(text, "  note: %s\n", note)
		}
	}
	text.WriteString("\n")
}

func printProblem(text *strings.Builder, subject string, f doctor.Finding) {
	fmt.Fprintf(text, "  why: %s%s\n", subject, f.Problem)
	if f.Fix != "" {
		fmt.Fprintf(text, "  fix: %s\n", f.Fix)
	}
}

func printAppArmorProfile(out io.Writer) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	profile, err := deploy.AppArmorProfile(self)
	if err == nil {
		_, err = io.WriteString(out, profile)
	}
	return err
}
