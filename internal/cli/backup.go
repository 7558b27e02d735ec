//go:build linux

package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/docker/go-units"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/hotcell-sandbox/hotcell/internal/audit"
	"github.com/hotcell-sandbox/hotcell/internal/backup"
	"github.com/hotcell-sandbox/hotcell/internal/durable"
	"github.com/hotcell-sandbox/hotcell/internal/hostfs"
	"github.com/hotcell-sandbox/hotcell/internal/state"
	"github.com/hotcell-sandbox/hotcell/internal/store"
)

func backupCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "backup FILE",
		Short: "Copy the state directory into an archive, even while a server uses it",
		Long: `Copy the database, receipts, artifacts, images, evidence and keys into a .tar.gz, even
while a server uses them. FILE is replaced only by a whole archive, and a dash is
standard output. The archive holds the private keys, so keep it as you would a secret.`,
		Args: cobra.ExactArgs(1),
		RunE: withStore(func(_ *cobra.Command, dir *state.Dir, s *store.Store, args []string) error {
			ctx, stop := catchSignals().next()
			defer stop()
			var summary backup.Summary
			err := writeWhole(args[0], func(w io.Writer) (err error) {
				summary, err = backup.Write(ctx, dir, s, w)
				return err
			})
			if err != nil {
				return fmt.Errorf("cannot make the backup: %w", err)
			}
			say(os.Stderr, fmt.Sprintf("backed up %d files, %s, of %s", summary.Files, units.BytesSize(float64(summary.Bytes)), dir.Home()))
			if hostfs.Exists(dir.BucketCache()) {
				say(os.Stderr, "its server has a bucket, so the tenants' artifacts, snapshots and templates are left out: copy the bucket too")
			}
			return noteHost(s, audit.Event{Action: "backed-up"})
		}),
	}
}

// writeWhole makes a private file of what fill writes, unless that fails.
func writeWhole(path string, fill func(io.Writer) error) error {
	if path == "-" && term.IsTerminal(int(os.Stdout.Fd())) {
		return errors.New("standard output is a terminal: name a file, or use a pipe")
	} else if path == "-" {
		return fill(os.Stdout)
	} else if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file: name one, or a dash for standard output", path)
	}
	return durable.Fill(path, fill)
}

func restoreCommand(code *int) *cobra.Command {
	return &cobra.Command{
		Use:   "restore FILE",
		Short: "Make a new state directory of a backup, and check its audit log",
		Args:  cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			home, err := state.Locate()
			file := os.Stdin
			if err == nil && args[0] != "-" {
				file, err = os.Open(args[0])
			}
			if err != nil {
				return err
			}
			defer file.Close()
			summary, report, err := backup.Restore(context.Background(), file, home)
			if err != nil {
				return err
			} else if len(report.Faults) > 0 {
				*code = exitFound
			}
			taken := summary.Time.Format(time.RFC3339)
			say(os.Stderr, fmt.Sprintf("restored %d files, %s, from %s into %s", summary.Files, units.BytesSize(float64(summary.Bytes)), taken, home))
			return withStore(func(_ *cobra.Command, _ *state.Dir, s *store.Store, _ []string) error {
				return errors.Join(printReport(command.OutOrStdout(), false, report, describeCheck), noteHost(s, audit.Event{Action: "restored", Subject: taken}))
			})(command, nil)
		},
	}
}
