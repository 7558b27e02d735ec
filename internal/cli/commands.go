//go:build linux

package cli

import "github.com/spf13/cobra"

// hostCommands returns those that need no server.
func hostCommands(code *int) []*cobra.Command {
	return []*cobra.Command{runCommand(code), imageCommand(), artifactCommand(), doctorCommand(code), verifyCommand(code), schemaCommand(), probeCommand()}
}
