//go:build linux

package cli

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/hotcell-sandbox/hotcell/internal/state"
	"github.com/hotcell-sandbox/hotcell/internal/tier/microvm"
	"github.com/hotcell-sandbox/hotcell/internal/tier/microvm/kernel"
)

func microVMCommand() *cobra.Command {
	return group("microvm", "Prepare the microvm tier's kernel, and empty its cache", microVMPrepareCommand(), microVMPruneCommand())
}

func microVMPrepareCommand() *cobra.Command {
	var source kernel.Source
	command := &cobra.Command{
		Use:   "prepare [KERNEL | PACKAGE.deb...]",
		Short: "Keep the kernel that microVMs boot, and print its digest",
		Long: `Keep the kernel that microVMs boot, in place of any earlier one, and print its digest.
With no file, apt downloads the distribution's kernel for virtual machines. That
needs no root, and installs nothing.`,
		RunE: func(_ *cobra.Command, files []string) error {
			dir, err := state.Open()
			if err != nil {
				return err
			}
			ctx, stop := catchSignals().next()
			defer stop()
			source.Files = files
			kept, err := kernel.Prepare(ctx, dir.MicroVM(), source, func(line string) { say(os.Stderr, line) })
			if err != nil {
				return err
			}
			say(os.Stderr, "microVMs now boot Linux "+kept.Release)
			_, err = fmt.Println("sha256:" + kept.SHA256)
			return err
		},
	}
	command.Flags().StringVar(&source.Modules, "modules", "", "the `folder` of the kernel's modules (default /lib/modules/RELEASE)")
	return command
}

func microVMPruneCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "prune",
		Short: "Remove the cached snapshots and images' disks, which are made again when needed",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			dir, err := state.Open()
			if err != nil {
				return err
			}
			freed, err := microvm.Cache(dir.MicroVM()).Trim(-1)
			say(os.Stderr, "freed "+byteSize(freed))
			return err
		},
	}
}
