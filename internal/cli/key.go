//go:build linux

package cli

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/hotcell-sandbox/hotcell/internal/state"
	"github.com/hotcell-sandbox/hotcell/internal/store"
)

func keyCommand() *cobra.Command {
	var tenant string
	var operator bool
	create := &cobra.Command{
		Use:   "create {--tenant NAME | --operator}",
		Short: "Make a key, and its tenant if need be, and print the key",
		Args:  cobra.NoArgs,
		RunE: withStore(func(command *cobra.Command, _ *state.Dir, s *store.Store, _ []string) error {
			var secret string
			var err error
			switch {
			case operator == (tenant != ""):
				return errors.New("a key is a tenant's or the operator's: pass either --tenant NAME or --operator")
			case operator:
				_, secret, err = s.CreateOperatorKey(command.Context())
			default:
				_, secret, err = s.CreateKey(command.Context(), tenant)
			}
			if err == nil {
				_, err = fmt.Fprintln(command.OutOrStdout(), secret)
			}
			return err
		}),
	}
	create.Flags().StringVar(&tenant, "tenant", "", "the key is for the tenant `NAME`")
	create.Flags().BoolVar(&operator, "operator", false, "the key manages tenants, and reads the metrics and the whole audit log")

	var asJSON bool
	list := &cobra.Command{
		Use:   "list",
		Short: "List the keys, which cannot themselves be shown again",
		Args:  cobra.NoArgs,
		RunE: withStore(func(command *cobra.Command, _ *state.Dir, s *store.Store, _ []string) error {
			keys, err := s.Keys(command.Context())
			if err != nil {
				return err
			}
			return printReport(command.OutOrStdout(), asJSON, keys, describeKeys)
		}),
	}
	list.Flags().BoolVar(&asJSON, "json", false, "print JSON")

	revoke := &cobra.Command{
		Use:   "revoke ID|KEY",
		Short: "Refuse a key from now on; its tenant's sandboxes live on",
		Args:  cobra.ExactArgs(1),
		RunE: withStore(func(command *cobra.Command, _ *state.Dir, s *store.Store, args []string) error {
			return s.RevokeKey(command.Context(), strings.TrimSpace(args[0]))
		}),
	}
	return group("key", "Manage the API keys of this host's server", create, list, revoke)
}

func describeKeys(text *strings.Builder, keys []store.Key) {
	table := tabwriter.NewWriter(text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "ID\tTENANT\tCREATED\tREVOKED")
	for _, key := range keys {
		revoked := "no"
		if !key.Revoked.IsZero() {
			revoked = key.Revoked.Local().Format(time.DateTime)
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", key.ID, cmp.Or(key.Tenant, "(operator)"), key.Created.Local().Format(time.DateTime), revoked)
	}
	_ = table.Flush() // a builder never fails
}
