//go:build linux

package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/hotcell-sandbox/hotcell/internal/config"
	"github.com/hotcell-sandbox/hotcell/internal/fleet"
)

func configCommand() *cobra.Command {
	var flags config.Flags
	check := &cobra.Command{
		Use:   "check FILE",
		Short: "Read a config as `hotcell serve` would, with the files that it names, and start nothing",
		Args:  cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			_, err := config.Load(args[0], &flags, fleet.Room{})
			if err == nil {
				_, err = fmt.Fprintln(command.OutOrStdout(), "the config is valid")
			}
			return err
		},
	}
	flags.Register(check.Flags())
	schema := &cobra.Command{
		Use:   "schema",
		Short: "Print the JSON Schema of a config",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			return printReport(command.OutOrStdout(), true, config.Schema(), nil)
		},
	}
	return group("config", "Check a server's config file", check, schema)
}
