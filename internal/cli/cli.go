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
func Tree() *cobra.Command { return rootCommand(new(int)) }

func rootCommand(code *int) *cobra.Command {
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
	root.AddCommand(hostCommands(code)...)
	root.AddCommand(linuxCommands(code)...)
	return root
}

// Main runs the command line and returns its exit code.
func Main() (code int) {
	root := rootCommand(&code)
	// Only a shell that asks pays for this.
	if len(os.Args) > 1 && strings.HasPrefix(os.Args[1], cobra.ShellCompRequestCmd) {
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
