package cli

import (
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/hotcell-sandbox/hotcell/internal/broker"
)

func grantCommand(code *int) *cobra.Command {
	v := view[broker.Grant]{
		func(g *broker.Grant) *broker.Entry { return &g.Entry }, "SUBJECT\tAUDIENCE\tUSES\tEXPIRES",
		func(g *broker.Grant) []string {
			uses := fmt.Sprint(g.Uses)
			if g.MaxUses > 0 {
				uses += fmt.Sprint(" of ", g.MaxUses)
			}
			return []string{g.Subject, g.Audience, uses, localTime(g.Expires)}
		},
	}
	var leases []broker.Lease
	revoke := &cobra.Command{Use: "revoke ID", Short: "End one at once; exit 1 if a lease of its is not yet revoked", Args: cobra.ExactArgs(1)}
	return group("grant", "List and revoke what sandboxes on this host hold of secrets and operations",
		listRecords("List them, newest first", v),
		v.act(code, revoke, func(ctx context.Context, b *broker.Broker, args []string) (broker.Grant, error) {
			revoked, err := b.Revoke(ctx, "", args[0])
			leases = slices.DeleteFunc(revoked.Leases, func(l broker.Lease) bool { return l.IsOver() })
			for _, l := range leases {
				say(os.Stderr, fmt.Sprintf("the grant is of no more use, but its lease %s is %s (%s): `hotcell lease list` follows it", l.ID, l.State, l.Reason))
			}
			return revoked.Grant, err
		}, func(*broker.Grant) bool { return len(leases) == 0 }))
}

func leaseCommand(code *int) *cobra.Command {
	v := view[broker.Lease]{
		func(l *broker.Lease) *broker.Entry { return &l.Entry }, "EXPIRES\tATTEMPTS\tANSWER",
		func(l *broker.Lease) []string {
			return []string{localTime(l.Expires), fmt.Sprint(l.Attempts), l.Reason}
		},
	}
	retry := &cobra.Command{Use: "retry ID", Short: "Try now to revoke one that is unrevoked; exit 1 if it still is", Args: cobra.ExactArgs(1)}
	resolve := &cobra.Command{Use: "resolve ID", Short: "Record that you have seen to one that is unrevoked or unknown", Args: cobra.ExactArgs(1)}
	note := resolve.Flags().String("note", "", "say how: `TEXT`")
	return group("lease", "Follow the credentials that providers have made for sandboxes on this host",
		listRecords("List them, newest first", v),
		v.act(code, retry, func(ctx context.Context, b *broker.Broker, args []string) (broker.Lease, error) {
			return b.RetryLease(ctx, "", args[0])
		}, (*broker.Lease).IsOver),
		v.act(code, resolve, func(ctx context.Context, b *broker.Broker, args []string) (broker.Lease, error) {
			return b.ResolveLease(ctx, args[0], *note)
		}, (*broker.Lease).IsOver))
}
