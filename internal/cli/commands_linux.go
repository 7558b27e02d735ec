package cli

import (
	"github.com/spf13/cobra"

	_ "github.com/hotcell-sandbox/hotcell/internal/interpreter/typescript" // A session runs this program for that.
)

// linuxCommands returns those that other systems refuse.
func linuxCommands(code *int) []*cobra.Command {
	return []*cobra.Command{
		serveCommand(), configCommand(), keyCommand(), backupCommand(), restoreCommand(code), imageCommand(), microVMCommand(),
		verifyCommand(code), probeCommand(), benchCommand(code), workloadCommand(),
	}
}
