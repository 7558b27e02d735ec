package cli

import (
	"io"

	"github.com/spf13/cobra"

	"github.com/hotcell-sandbox/hotcell/contract"
)

func schemaCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "schema",
		Short: "Print the JSON Schema of a contract",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			_, err := io.WriteString(command.OutOrStdout(), contract.Schema)
			return err
		},
	}
}
