//go:build !linux

package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/hotcell-sandbox/hotcell/contract"
)

// Sandboxes need Linux. Elsewhere, hotcell is a way to a server's.

func hostCommands(*int) []*cobra.Command { return nil }

func serverCommands(*int) []*cobra.Command { return []*cobra.Command{mcpCommand()} }

func (*mcpOptions) serveLocal(context.Context, *contract.Contract) error {
	return errors.New("sandboxes need Linux: run `hotcell serve` there, and pass --server URL here")
}
