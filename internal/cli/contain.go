package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/hotcell-sandbox/hotcell/internal/audit"
	"github.com/hotcell-sandbox/hotcell/internal/evidence"
	"github.com/hotcell-sandbox/hotcell/internal/printable"
	"github.com/hotcell-sandbox/hotcell/internal/state"
	"github.com/hotcell-sandbox/hotcell/internal/store"
)

// holdPatience is how long a hotcell has to freeze its sandboxes, or to destroy them.
const holdPatience = 30 * time.Second

// A containment is what `hotcell contain` has done.
type containment struct {
	state.Incident
	Evidence string             `json:"evidence"`
	Held     []evidence.Summary `json:"held"`
	// Unheld has the receipt ids of the runs whose hotcell did not answer.
	Unheld []string `json:"unheld"`
	Anchor string   `json:"anchor"`
}

func containCommand(code *int) *cobra.Command {
	var reason string
	var lift, asJSON bool
	command := &cobra.Command{
		Use:   "contain",
		Short: "After a suspected escape: admit nothing, freeze and cut off every sandbox, and keep the evidence",
		Long: `After a suspected escape: admit nothing, freeze every sandbox of this state directory,
revoke its tokens, connections and secrets, and copy its processes and files. Nothing is
admitted until --lift, even after a restart. The sandboxes stay frozen until then, or
until their hotcell is stopped. It is safe to repeat.`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			dir, err := state.Open()
			if err != nil {
				return err
			} else if lift {
				return withLog(liftContainment)(command, nil)
			}
			// Before the database is opened, which may be what is broken.
			c := containment{}
			if c.Incident, err = dir.Contain(reason); err != nil {
				return err
			}
			c.Evidence = dir.Evidence(c.Incident)
			say(os.Stderr, "admission has stopped; freezing the sandboxes and copying their files")
			c.Held, c.Unheld, err = evidence.Await(c.Evidence, dir.Live, holdPatience)
			if err = errors.Join(err, withLog(c.keepLog)(command, nil)); len(c.Unheld) > 0 {
				*code = exitFound
			}
			return errors.Join(err, printReport(command.OutOrStdout(), asJSON, c, describeContainment))
		},
	}
	command.Flags().StringVar(&reason, "reason", "", "record this `TEXT` with the incident")
	command.Flags().BoolVar(&lift, "lift", false, "destroy the frozen sandboxes, and admit work again; the evidence stays")
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return command
}

// keepLog puts a copy of the database with the evidence, unless an earlier call has, or it is not this host's own.
func (c *containment) keepLog(command *cobra.Command, _ *state.Dir, s *store.Store, _ []string) error {
	err := noteHost(s, audit.Event{Action: "contained", Subject: c.ID, Reason: c.Reason, Count: int64(len(c.Held))})
	head, unknown := s.Head(command.Context())
	c.Anchor = head.String()
	path := filepath.Join(c.Evidence, store.Database)
	if _, missing := os.Stat(path); missing != nil && !s.Shared() {
		_ = os.Remove(path + ".part") // of a call that was interrupted, if there was one
		err = errors.Join(err, cmp.Or(os.MkdirAll(c.Evidence, 0o700), s.Snapshot(command.Context(), path+".part")))
		if err == nil {
			err = os.Rename(path+".part", path)
		}
	}
	return errors.Join(err, unknown)
}

func liftContainment(_ *cobra.Command, dir *state.Dir, s *store.Store, _ []string) error {
	incident, there := dir.Incident()
	if !there {
		return errors.New("the host is not contained, so there is nothing to lift")
	}
	held, _ := dir.Live() // they are only waited for
	if err := noteHost(s, audit.Event{Action: "lifted", Subject: incident.ID}); err != nil {
		return err
	} else if err := dir.Lift(); err != nil {
		return err
	}
	for deadline := time.Now().Add(holdPatience); len(held) > 0 && time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		live, _ := dir.Live()
		held = slices.DeleteFunc(held, func(id string) bool { return !slices.Contains(live, id) })
	}
	if len(held) > 0 {
		return fmt.Errorf("work is admitted again, but %d sandboxes are not yet destroyed: end their hotcell, and the next one removes them", len(held))
	}
	return dir.Sweep()
}

func describeContainment(text *strings.Builder, c containment) {
	fmt.Fprintf(text, "contained since %s: %d sandboxes are frozen and cut off\n", c.Time.Format(time.RFC3339), len(c.Held))
	table := tabwriter.NewWriter(text, 0, 0, 2, ' ', 0)
	if len(c.Held) > 0 {
		fmt.Fprintln(table, "RECEIPT\tTENANT\tSANDBOX\tPROCESSES\tSECRETS\tLEFT OUT\tFROZEN BY")
	}
	for _, h := range c.Held {
		fmt.Fprintf(table, "%s\t%s\t%s\t%d\t%s\t%d\t%s\n", h.Receipt, h.Tenant, cmp.Or(h.Sandbox, "(unused)"), h.Processes, printable.Text(cmp.Or(strings.Join(h.Secrets, ","), "-")), h.Problems, h.HeldBy)
	}
	_ = table.Flush() // a builder never fails
	for _, id := range c.Unheld {
		fmt.Fprintf(text, "NOT DONE: the hotcell of run %s has not frozen it, or cannot write its evidence\n", printable.Text(id))
	}
	fmt.Fprintf(text, "evidence: %s\nanchor: %s\n", printable.Text(c.Evidence), c.Anchor)
	text.WriteString("Copy both off this host. Stopping the server destroys the sandboxes. So does `hotcell contain --lift`, which admits work again.")
}
