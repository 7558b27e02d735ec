package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/hotcell-sandbox/hotcell/internal/broker"
	"github.com/hotcell-sandbox/hotcell/internal/cluster"
	"github.com/hotcell-sandbox/hotcell/internal/printable"
	"github.com/hotcell-sandbox/hotcell/internal/state"
	"github.com/hotcell-sandbox/hotcell/internal/store"
)

// What is in this file is shared by the commands on grants, leases and effects.

// withBroker gives a command one that has taken over from every process that has died.
func withBroker(use func(context.Context, *cobra.Command, *broker.Broker, []string) error) func(*cobra.Command, []string) error {
	return withStore(func(command *cobra.Command, dir *state.Dir, s *store.Store, args []string) error {
		peers := dir.Peers()
		b, leave := &broker.Broker{Ledger: s, Peers: peers}, peers.Close
		if s.Shared() {
			// The work that it takes in hand needs a lease, like a replica's.
			member, err := cluster.Join(command.Context(), s, store.Replica{}, cluster.DefaultLease)
			if err != nil {
				return err
			}
			b.Peers, leave = member, func() error { return member.Leave(command.Context()) }
		}
		err := b.Recover(command.Context())
		if err == nil {
			for i := range args {
				args[i] = strings.ToLower(strings.TrimSpace(args[i]))
			}
			err = use(command.Context(), command, b, args)
		}
		return errors.Join(err, leave())
	})
}

// A view says how records are shown in a table, after the columns that all have.
type view[T any] struct {
	entry   func(*T) *broker.Entry
	columns string
	cells   func(*T) []string
}

func (v view[T]) describe(text *strings.Builder, all []T) {
	table := tabwriter.NewWriter(text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "ID\tNAME\tSTATE\tTENANT\tSANDBOX\t"+v.columns)
	for i := range all {
		e := v.entry(&all[i])
		cells := append([]string{e.ID, e.Name, string(e.State), e.Tenant, e.Sandbox}, v.cells(&all[i])...)
		for i, cell := range cells {
			cells[i] = cmp.Or(printable.Text(cell), "-")
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	_ = table.Flush() // a builder never fails
}

func localTime(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Local().Format(time.DateTime)
}

func listRecords[T any, P broker.Record[T]](short string, v view[T]) *cobra.Command {
	var f broker.Filter
	var asJSON bool
	command := &cobra.Command{
		Use:   "list",
		Short: short,
		Args:  cobra.NoArgs,
		RunE: withBroker(func(ctx context.Context, command *cobra.Command, b *broker.Broker, _ []string) error {
			if f.Limit < 1 {
				return errors.New("--last is a number above zero")
			}
			all, next, err := broker.Page[T, P](ctx, b, f)
			if err != nil {
				return err
			} else if next != "" {
				say(command.ErrOrStderr(), "there are older ones: --last raises how many are listed")
			}
			return printReport(command.OutOrStdout(), asJSON, all, v.describe)
		}),
	}
	flags := command.Flags()
	flags.StringVar((*string)(&f.State), "state", "", "only those in this `STATE`")
	flags.StringVar(&f.Tenant, "tenant", "", "only those of the tenant `NAME`; the command line's is local")
	flags.StringVar(&f.Sandbox, "sandbox", "", "only those of the sandbox or one-shot run with this `ID`")
	flags.IntVar(&f.Limit, "last", 1000, "only the newest `N`")
	flags.BoolVar(&asJSON, "json", false, "print JSON")
	return command
}

// act returns a command that changes a record and prints it. It exits with 1 unless that is then settled.
func (v view[T]) act(code *int, command *cobra.Command, change func(context.Context, *broker.Broker, []string) (T, error), settled func(*T) bool) *cobra.Command {
	asJSON := command.Flags().Bool("json", false, "print JSON")
	command.RunE = withBroker(func(ctx context.Context, command *cobra.Command, b *broker.Broker, args []string) error {
		record, err := change(ctx, b, args)
		if err != nil {
			return err
		} else if !settled(&record) {
			*code = exitFound
		}
		return printReport(command.OutOrStdout(), *asJSON, record, func(text *strings.Builder, record T) { v.describe(text, []T{record}) })
	})
	return command
}
