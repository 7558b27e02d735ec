//go:build !linux

package cli

import (
	"fmt"

	"github.com/spf13/cobra"
)

// linuxCommands returns one that refuses for each command that needs Linux.
func linuxCommands(*int) (commands []*cobra.Command) {
	for _, name := range []string{"serve", "config", "key", "backup", "restore", "image", "microvm", "verify", "bench"} {
		commands = append(commands, &cobra.Command{
			Use: name, Hidden: true, DisableFlagParsing: true,
			RunE: func(*cobra.Command, []string) error {
				return fmt.Errorf("`hotcell %s` needs Linux: run it there, such as under Lima or WSL 2", name)
			},
		})
	}
	return commands
}
