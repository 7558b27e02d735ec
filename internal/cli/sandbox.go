package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/hotcell-sandbox/hotcell"
	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/printable"
)

// A remote is the server that `hotcell sandbox` talks to.
type remote struct{ url string }

func sandboxCommand(code *int) *cobra.Command {
	var r remote
	command := group("sandbox", "Use the sandboxes of a server, with the key in $E2B_API_KEY", r.list(), r.create(), r.exec(code), r.copy(), r.kill())
	r.addFlag(command)
	return command
}

func (r *remote) addFlag(command *cobra.Command) {
	command.PersistentFlags().StringVar(&r.url, "server", "", "the server's `URL` (default $E2B_API_URL, or "+hotcell.DefaultURL+")")
}

func (r *remote) with(use func(context.Context, *cobra.Command, *hotcell.Client, []string) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		client, err := hotcell.New(hotcell.Config{URL: r.url})
		if err != nil {
			return err
		}
		ctx := hotcell.WithTraceparent(hotcell.WithRunID(command.Context(), os.Getenv(runIDVariable)), os.Getenv(traceVariable))
		return use(ctx, command, client, args)
	}
}

func (r *remote) list() *cobra.Command {
	var asJSON bool
	command := &cobra.Command{
		Use:   "list",
		Short: "List the tenant's sandboxes",
		Args:  cobra.NoArgs,
		RunE: r.with(func(ctx context.Context, command *cobra.Command, client *hotcell.Client, _ []string) error {
			all, err := client.List(ctx)
			if err != nil {
				return err
			}
			return printReport(command.OutOrStdout(), asJSON, all, describeSandboxes)
		}),
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return command
}

func describeSandboxes(text *strings.Builder, all []hotcell.Info) {
	table := tabwriter.NewWriter(text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "ID\tTEMPLATE\tSTATE\tSTARTED\tENDS")
	for _, b := range all {
		ends := b.Deadline.Local().Format(time.DateTime)
		if b.State == "paused" {
			ends = "-"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", printable.Text(b.ID), printable.Text(b.Template), printable.Text(b.State), b.Started.Local().Format(time.DateTime), ends)
	}
	_ = table.Flush() // a builder never fails
}

func (r *remote) create() *cobra.Command {
	var o hotcell.Options
	var env []string
	var timeout string
	command := &cobra.Command{
		Use:   "create [flags] [TEMPLATE]",
		Short: "Make a sandbox, and print its id",
		Args:  cobra.MaximumNArgs(1),
		RunE: r.with(func(ctx context.Context, command *cobra.Command, client *hotcell.Client, args []string) (err error) {
			if o.Timeout, err = parseTimeout(timeout); err != nil {
				return err
			} else if o.Env, err = parseEnv(env); err != nil {
				return err
			}
			o.Template = strings.Join(args, "")
			sandbox, err := client.Create(ctx, o)
			if err == nil {
				_, err = fmt.Fprintln(command.OutOrStdout(), printable.Text(sandbox.ID))
			}
			return err
		}),
	}
	flags := command.Flags()
	flags.StringVar(&timeout, "timeout", "5m", "end it after this `DURATION`")
	flags.StringVar((*string)(&o.Tier), "tier", "", "build it on `TIER`")
	flags.BoolVar(&o.FilesOnly, "files-only", false, "leave out the memory of a snapshot")
	flags.StringArrayVarP(&env, "env", "e", nil, "set a variable for each command: `NAME=VALUE`")
	flags.StringArrayVar(&o.Operations, "operation", nil, "let it call the operation `NAME`, which the server offers")
	flags.StringVar(&o.Subject, "subject", "", "have it act on behalf of `ID`")
	flags.StringArrayVar(&o.Allow, "allow", nil, "allow connections to any port of `HOST`: a name, *.name, an address or a range")
	return command
}

func parseTimeout(text string) (time.Duration, error) {
	var life contract.Duration
	if err := life.UnmarshalText([]byte(text)); err != nil || life <= 0 {
		return 0, fmt.Errorf("--timeout %q is not a length of time: write one such as 90s or 2h", text)
	}
	return time.Duration(life), nil
}

func parseEnv(variables []string) (map[string]string, error) {
	env := map[string]string{}
	for _, variable := range variables {
		name, value, found := strings.Cut(variable, "=")
		if !found {
			return nil, errors.New("--env has no =: write NAME=VALUE")
		}
		env[name] = value
	}
	return env, nil
}

func (r *remote) kill() *cobra.Command {
	return &cobra.Command{
		Use:   "kill ID...",
		Short: "Destroy sandboxes",
		Args:  cobra.MinimumNArgs(1),
		RunE: r.with(func(ctx context.Context, _ *cobra.Command, client *hotcell.Client, ids []string) (err error) {
			for _, id := range ids {
				err = errors.Join(err, client.Kill(ctx, id))
			}
			return err
		}),
	}
}
