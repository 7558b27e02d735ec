// Package cli is hotcell's command line, with a file for each command. It
// translates, and decides nothing.
//
// hotcell's own words go to stderr, a line each, after "hotcell: ". An error
// names the cause and then the fix.
package cli

import (
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hotcell-sandbox/hotcell/internal/printable"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
)

// Tree returns the commands, from which the manual and the shells' scripts are made.
func Tree() *cobra.Command { return rootCommand(new(int), "") }

// rootCommand may leave out the commands that a line whose first argument is first cannot reach.
func rootCommand(code *int, first string) *cobra.Command {
	root := &cobra.Command{
		Use:           "hotcell",
		Short:         "Run untrusted code under a contract",
		Version:       thisBuild().String(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetFlagErrorFunc(func(command *cobra.Command, err error) error {
		return fmt.Errorf("%w (see '%s --help')", err, command.CommandPath())
	})
	// Only a run is short enough for the making of the others to show.
	if first == "run" {
		root.AddCommand(runCommand(code))
		return root
	}
	root.AddCommand(hostCommands(code)...)
	root.AddCommand(linuxCommands(code)...)
	return root
}

// Main runs the command line and returns its exit code.
func Main() (code int) {
	var first string
	if len(os.Args) > 1 {
		first = os.Args[1]
	}
	root := rootCommand(&code, first)
	// Only a shell that asks pays for this.
	if strings.HasPrefix(first, cobra.ShellCompRequestCmd) {
		completeValues(root)
	}
	if err := root.Execute(); err != nil {
		for line := range strings.Lines(err.Error()) {
			if line = strings.TrimSpace(line); line != "" {
				say(os.Stderr, line)
			}
		}
		return receipt.ExitFailure
	}
	return code
}

// The variables that tie what a command does to its caller's work.
const runIDVariable, traceVariable = "HOTCELL_RUN_ID", "TRACEPARENT"

// exitFound is the exit code of a check that has found something wrong.
const exitFound = 1

// group returns a command that only holds others.
func group(name, short string, commands ...*cobra.Command) *cobra.Command {
	command := &cobra.Command{
		Use:   name,
		Short: short,
		// Without these, cobra answers a misspelled command with help and exit code 0.
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	command.AddCommand(commands...)
	return command
}

// say prints one line, which may quote a sandbox.
func say(stderr io.Writer, message string) {
	_, _ = io.WriteString(stderr, "hotcell: "+printable.Text(message)+"\n") // there is nowhere else to report to
}
