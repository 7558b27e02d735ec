package cli

import (
	"context"
	"fmt"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/hotcell-sandbox/hotcell/internal/broker"
	"github.com/hotcell-sandbox/hotcell/internal/broker/operation"
	"github.com/hotcell-sandbox/hotcell/internal/printable"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
)

func effectCommand(code *int) *cobra.Command {
	v := view[broker.Effect]{
		func(e *broker.Effect) *broker.Entry { return &e.Entry }, "UPDATED\tREASON",
		func(e *broker.Effect) []string { return []string{localTime(e.Updated), e.Reason} },
	}
	isKnown := func(e *broker.Effect) bool { return e.State == receipt.Confirmed || e.State == receipt.NotDone }
	declared := func(use, short string, act func(*broker.Broker, context.Context, operation.Catalog, string, string) (broker.Effect, error), settled func(*broker.Effect) bool) *cobra.Command {
		command := &cobra.Command{Use: use + " --broker FILE ID", Short: short, Args: cobra.ExactArgs(1)}
		file := command.Flags().String("broker", "", brokerUsage)
		return v.act(code, command, func(ctx context.Context, b *broker.Broker, args []string) (broker.Effect, error) {
			catalog, err := loadOperations(*file)
			if err != nil {
				return broker.Effect{}, err
			}
			return act(b, ctx, catalog, "", args[0])
		}, settled)
	}
	resolve := &cobra.Command{Use: "resolve ID confirmed|failed", Short: "Record what you have found out about a write that is unknown", Args: cobra.ExactArgs(2)}
	note := resolve.Flags().String("note", "", "say how you know: `TEXT`")
	return group("effect", "Follow and settle the writes that sandboxes on this host have made through operations",
		listRecords("List them, newest first", v), showEffect(),
		declared("reconcile", "Ask the provider whether a write that is unknown happened; exit 1 if it is still unknown", (*broker.Broker).Reconcile, isKnown),
		v.act(code, resolve, func(ctx context.Context, b *broker.Broker, args []string) (broker.Effect, error) {
			return b.Resolve(ctx, "", args[0], receipt.Standing(args[1]), *note)
		}, isKnown),
		declared("compensate", "Make the write that makes up for a confirmed one; exit 1 unless that is confirmed", (*broker.Broker).Compensate,
			func(e *broker.Effect) bool { return e.State == receipt.Confirmed }))
}

func showEffect() *cobra.Command {
	var asJSON bool
	command := &cobra.Command{
		Use:   "show ID",
		Short: "Show one, with its arguments and its result",
		Args:  cobra.ExactArgs(1),
		RunE: withBroker(func(ctx context.Context, command *cobra.Command, b *broker.Broker, args []string) error {
			e, err := broker.Get[broker.Effect](ctx, b, "", args[0])
			if err != nil {
				return err
			}
			return printReport(command.OutOrStdout(), asJSON, e, describeEffect)
		}),
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return command
}

func describeEffect(text *strings.Builder, e broker.Effect) {
	table := tabwriter.NewWriter(text, 0, 0, 2, ' ', 0)
	for _, row := range [][2]string{
		{"effect", e.ID}, {"operation", e.Name}, {"state", string(e.State)}, {"reason", e.Reason}, {"provider", e.Audience},
		{"tenant", e.Tenant}, {"subject", e.Subject}, {"sandbox", e.Sandbox}, {"run id", e.RunID}, {"key", e.Key},
		{"created", localTime(e.Created)}, {"updated", localTime(e.Updated)}, {"attempts", fmt.Sprint(e.Attempts)},
		{"arguments", string(e.Arguments)}, {"result", string(e.Result)}, {"compensates", e.Compensates}, {"compensation", e.Compensation},
	} {
		if row[1] != "" {
			fmt.Fprintf(table, "%s\t%s\n", row[0], printable.Text(row[1]))
		}
	}
	_ = table.Flush() // a builder never fails
}
