package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/docker/go-units"
	"github.com/spf13/cobra"

	"github.com/hotcell-sandbox/hotcell"
	"github.com/hotcell-sandbox/hotcell/internal/printable"
)

const filesOnly = "hotcell: only the files were carried, and no process: the gvisor and microvm tiers save memory too"

func snapshotCommand() *cobra.Command {
	var r remote
	command := group("snapshot", "Save, pause and copy the sandboxes of a server, with the key in $E2B_API_KEY",
		r.listSnapshots(), r.takeSnapshot(), r.restore(), r.fork(), r.pause(), r.resume(), r.removeSnapshots())
	r.addFlag(command)
	return command
}

func (r *remote) listSnapshots() *cobra.Command {
	var asJSON bool
	command := &cobra.Command{
		Use:   "list",
		Short: "List the tenant's snapshots, paused sandboxes and built templates",
		Args:  cobra.NoArgs,
		RunE: r.with(func(ctx context.Context, command *cobra.Command, client *hotcell.Client, _ []string) error {
			all, err := client.Snapshots(ctx)
			if err != nil {
				return err
			}
			return printReport(command.OutOrStdout(), asJSON, all, describeSnapshots)
		}),
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return command
}

func describeSnapshots(text *strings.Builder, all []hotcell.SnapshotInfo) {
	table := tabwriter.NewWriter(text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "ID\tKIND\tSANDBOX\tTIER\tHOLDS\tSIZE\tCREATED\tNAMES")
	for _, s := range all {
		holds := map[bool]string{false: "files", true: "memory"}[s.Memory]
		for _, cell := range []string{s.ID, s.Kind, s.Sandbox, string(s.Tier), holds, units.BytesSize(float64(s.Size)), s.Created.Local().Format(time.DateTime)} {
			fmt.Fprint(table, cmp.Or(printable.Text(cell), "-"), "\t")
		}
		fmt.Fprintln(table, printable.Text(cmp.Or(s.Error, strings.Join(s.Names, " "), "-")))
	}
	_ = table.Flush() // a builder never fails
}

// onSandbox acts on one that is running, and leaves its deadline as it is.
func (r *remote) onSandbox(use func(context.Context, *cobra.Command, *hotcell.Sandbox) error) func(*cobra.Command, []string) error {
	return r.with(func(ctx context.Context, command *cobra.Command, client *hotcell.Client, args []string) error {
		sandbox, err := client.Find(ctx, args[0])
		if err != nil {
			return err
		}
		return use(ctx, command, sandbox)
	})
}

func (r *remote) takeSnapshot() *cobra.Command {
	var o hotcell.SnapshotOptions
	command := &cobra.Command{
		Use:   "create [flags] SANDBOX",
		Short: "Save a sandbox, which goes on running, and print the snapshot's name",
		Args:  cobra.ExactArgs(1),
		RunE: r.onSandbox(func(ctx context.Context, command *cobra.Command, sandbox *hotcell.Sandbox) error {
			name, memory, err := sandbox.Snapshot(ctx, o)
			if err != nil {
				return err
			} else if !memory && !o.FilesOnly {
				fmt.Fprintln(command.ErrOrStderr(), filesOnly)
			}
			_, err = fmt.Fprintln(command.OutOrStdout(), printable.Text(name))
			return err
		}),
	}
	command.Flags().StringVar(&o.Name, "name", "", "give it a `NAME`, or NAME:TAG, in place of any snapshot that has it")
	command.Flags().BoolVar(&o.FilesOnly, "files-only", false, "leave out the memory")
	return command
}

func (r *remote) restore() *cobra.Command {
	command := r.create()
	command.Use, command.Short, command.Args = "restore [flags] SNAPSHOT", "Make a sandbox from a snapshot, and print its id", cobra.ExactArgs(1)
	return command
}

func (r *remote) fork() *cobra.Command {
	var count int
	var timeout string
	command := &cobra.Command{
		Use:   "fork [flags] SANDBOX",
		Short: "Make copies of a sandbox, and print their ids",
		Args:  cobra.ExactArgs(1),
		RunE: r.onSandbox(func(ctx context.Context, command *cobra.Command, sandbox *hotcell.Sandbox) error {
			life, err := parseTimeout(timeout)
			if err != nil {
				return err
			}
			copies, memory, err := sandbox.Fork(ctx, count, life)
			if !memory && len(copies) > 0 {
				fmt.Fprintln(command.ErrOrStderr(), filesOnly)
			}
			for _, made := range copies {
				_, unwritten := fmt.Fprintln(command.OutOrStdout(), printable.Text(made.ID))
				err = errors.Join(err, unwritten)
			}
			return err
		}),
	}
	command.Flags().IntVarP(&count, "count", "n", 1, "make `N` of them")
	command.Flags().StringVar(&timeout, "timeout", "5m", "end each after this `DURATION`")
	return command
}

func (r *remote) pause() *cobra.Command {
	var files bool
	command := &cobra.Command{
		Use:   "pause [flags] SANDBOX",
		Short: "Stop a sandbox and save it, until it is resumed",
		Args:  cobra.ExactArgs(1),
		RunE: r.onSandbox(func(ctx context.Context, _ *cobra.Command, sandbox *hotcell.Sandbox) error {
			if files {
				return sandbox.PauseFiles(ctx)
			}
			return sandbox.Pause(ctx)
		}),
	}
	command.Flags().BoolVar(&files, "files-only", false, "end its processes, and keep its files")
	return command
}

func (r *remote) resume() *cobra.Command {
	var files bool
	var timeout string
	command := &cobra.Command{
		Use:   "resume [flags] SANDBOX",
		Short: "Let a sandbox that is paused go on",
		Args:  cobra.ExactArgs(1),
		RunE: r.with(func(ctx context.Context, _ *cobra.Command, client *hotcell.Client, args []string) error {
			life, err := parseTimeout(timeout)
			if err == nil && files {
				_, err = client.ConnectFiles(ctx, args[0], life)
			} else if err == nil {
				_, err = client.Connect(ctx, args[0], life)
			}
			return err
		}),
	}
	command.Flags().BoolVar(&files, "files-only", false, "start it anew with its files")
	command.Flags().StringVar(&timeout, "timeout", "5m", "end it after this `DURATION`")
	return command
}

func (r *remote) removeSnapshots() *cobra.Command {
	return &cobra.Command{
		Use:   "rm SNAPSHOT...",
		Short: "Delete snapshots or built templates, by id or name",
		Args:  cobra.MinimumNArgs(1),
		RunE: r.with(func(ctx context.Context, _ *cobra.Command, client *hotcell.Client, names []string) (err error) {
			for _, name := range names {
				err = errors.Join(err, client.DeleteSnapshot(ctx, name))
			}
			return err
		}),
	}
}
