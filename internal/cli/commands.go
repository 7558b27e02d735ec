package cli

import "github.com/spf13/cobra"

// hostCommands returns those that work on every system.
func hostCommands(code *int) []*cobra.Command {
	return []*cobra.Command{
		runCommand(code), mcpCommand(), doctorCommand(code), schemaCommand(), sandboxCommand(code), snapshotCommand(), wasmCommand(),
		artifactCommand(), auditCommand(code), receiptCommand(code), signingKeyCommand(), containCommand(code),
		effectCommand(code), grantCommand(code), leaseCommand(code), versionCommand(),
	}
}
