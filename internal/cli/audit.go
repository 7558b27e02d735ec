package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/docker/go-units"
	"github.com/spf13/cobra"

	"github.com/hotcell-sandbox/hotcell/internal/artifact"
	"github.com/hotcell-sandbox/hotcell/internal/audit"
	"github.com/hotcell-sandbox/hotcell/internal/config"
	"github.com/hotcell-sandbox/hotcell/internal/fleet"
	"github.com/hotcell-sandbox/hotcell/internal/state"
	"github.com/hotcell-sandbox/hotcell/internal/store"
)

const (
	auditPage    = 1000
	followPeriod = 200 * time.Millisecond
)

func auditCommand(code *int) *cobra.Command {
	return group("audit", "Read and check this host's audit log",
		auditQuery("list", "List the events that match, oldest first", -1), auditQuery("follow", "List the last events that match, and then each new one", 10),
		auditCheck(code), auditPrune())
}

type query struct {
	store.Filter
	kinds        []string
	since, until string
	last         int
	follow, json bool
}

func auditQuery(name, short string, last int) *cobra.Command {
	q := query{follow: name == "follow"}
	command := &cobra.Command{
		Use:     name,
		Short:   short,
		Example: "  hotcell audit " + name + " --run-id job-42\n  hotcell audit " + name + " --tenant acme --kind command,exit --since 2h --json",
		Args:    cobra.NoArgs,
		RunE: withLog(func(command *cobra.Command, dir *state.Dir, s *store.Store, _ []string) error {
			if err := q.Narrow(q.kinds, q.since, q.until); err != nil {
				return err
			}
			p := &eventPrinter{out: bufio.NewWriter(command.OutOrStdout()), json: q.json, array: q.json && !q.follow}
			return errors.Join(q.print(command.Context(), dir, s, p), p.finish())
		}),
	}
	flags := command.Flags()
	flags.SortFlags = false
	flags.StringVar(&q.Run, "run-id", "", "only those of the caller's run `ID`, or else of the receipt with that id")
	flags.StringVar(&q.Sandbox, "sandbox", "", "only those of the sandbox or one-shot run with this `ID`")
	flags.StringVar(&q.Tenant, "tenant", "", "only those of the tenant `NAME`; the command line's is local")
	flags.StringArrayVar(&q.kinds, "kind", nil, fmt.Sprint("only those of these `KINDS`, with commas between: ", audit.Kinds()))
	flags.StringVar(&q.since, "since", "", "only those from `TIME` on: RFC 3339, a day, or how long ago")
	flags.StringVar(&q.until, "until", "", "only those before `TIME`")
	flags.IntVar(&q.last, "last", last, "begin with the last `N` that match; -1 is all")
	flags.BoolVar(&q.json, "json", false, "print JSON, an event on each line")
	return command
}

func (q *query) print(ctx context.Context, dir *state.Dir, s *store.Store, p *eventPrinter) error {
	after, err := q.start(ctx, s)
	for page := (store.Page{Last: after, More: true}); err == nil && (page.More || q.follow); {
		if !page.More {
			err = p.out.Flush()
			time.Sleep(followPeriod)
			err = errors.Join(err, s.Drain(ctx, dir.Spool))
		}
		if err == nil {
			page, err = s.Events(ctx, q.Filter, page.Last, auditPage)
		}
		for i := 0; i < len(page.Events) && err == nil; i++ {
			err = p.print(&page.Events[i])
		}
	}
	return err
}

// start returns the place after which come as many as were asked for.
func (q *query) start(ctx context.Context, s *store.Store) (int64, error) {
	if q.last < 0 {
		return 0, nil
	}
	head, err := s.Head(ctx)
	backward, page := q.Filter, store.Page{Last: head.Seq + 1, More: true}
	backward.Backward = true
	for left := q.last; left > 0 && page.More && err == nil; left -= len(page.Events) {
		page, err = s.Events(ctx, backward, page.Last, min(left, auditPage))
	}
	return page.Last - 1, err
}

func auditCheck(code *int) *cobra.Command {
	var keyFile, anchor string
	var asJSON bool
	command := &cobra.Command{
		Use:     "check",
		Aliases: []string{"verify"},
		Short:   "Check that no event has been changed, removed or moved; exit 1 if one has",
		Args:    cobra.NoArgs,
		RunE: withLog(func(command *cobra.Command, _ *state.Dir, s *store.Store, _ []string) (err error) {
			var checker audit.Checker
			if command.Flags().Changed("anchor") { // An empty one, as from a lost file, must not pass as checked.
				seq, hash, _ := strings.Cut(strings.ToLower(strings.TrimSpace(anchor)), ":")
				if checker.Anchor.Seq, err = strconv.ParseInt(seq, 10, 64); err != nil || checker.Anchor.Seq < 1 || !artifact.IsDigest(hash) {
					return errors.New("--anchor is NUMBER:HASH, as an earlier check printed it")
				}
				checker.Anchor.Hash = hash
			}
			keys, err := trustedKeys(command, keyFile)
			if err != nil {
				return err
			}
			report, err := s.CheckLog(command.Context(), &checker, keys)
			if err != nil {
				return err
			} else if len(report.Faults) > 0 {
				*code = exitFound
			}
			return printReport(command.OutOrStdout(), asJSON, report, describeCheck)
		}),
	}
	command.Flags().StringVar(&anchor, "anchor", "", "also check that the log has gone through this earlier head: `NUMBER:HASH`")
	command.Flags().StringVar(&keyFile, "keys", "", keysUsage)
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return command
}

func auditPrune() *cobra.Command {
	var path string
	var asJSON bool
	command := &cobra.Command{
		Use:   "prune --config FILE",
		Short: "Remove the events, receipts and artifacts that are past their retention, as a server does by itself",
		Args:  cobra.NoArgs,
		RunE: withLog(func(command *cobra.Command, dir *state.Dir, s *store.Store, _ []string) error {
			if path == "" {
				return errors.New("the retention is in a config: pass --config FILE, with a table [retention]")
			}
			settings, err := config.Load(path, nil, fleet.Room{})
			if err != nil {
				return err
			}
			gone, err := fleet.Expire(command.Context(), dir, s, settings.Fleet.Retention)
			return errors.Join(err, printReport(command.OutOrStdout(), asJSON, gone, func(text *strings.Builder, gone fleet.Expired) {
				fmt.Fprintf(text, "removed events: %d, receipts: %d, artifacts: %s", gone.Events, gone.Receipts, units.BytesSize(float64(gone.Artifacts.Bytes)))
			}))
		}),
	}
	command.Flags().StringVar(&path, "config", "", "take the retention from `FILE`")
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return command
}
