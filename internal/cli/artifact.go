package cli

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/docker/go-units"
	"github.com/spf13/cobra"

	"github.com/hotcell-sandbox/hotcell/internal/artifact"
	"github.com/hotcell-sandbox/hotcell/internal/audit"
	"github.com/hotcell-sandbox/hotcell/internal/state"
)

func artifactCommand() *cobra.Command {
	var asJSON bool
	list := &cobra.Command{
		Use:   "list [RUN]",
		Short: "List the runs that left artifacts, or one run's artifacts",
		Args:  cobra.MaximumNArgs(1),
		RunE: withArtifacts(func(command *cobra.Command, store *artifact.Store, args []string) error {
			if len(args) == 0 {
				runs, err := store.List(command.Context(), audit.LocalTenant)
				if err != nil {
					return err
				}
				return printReport(command.OutOrStdout(), asJSON, runs, artifactRunsText)
			}
			run, err := store.Run(command.Context(), audit.LocalTenant, args[0])
			if err != nil {
				return err
			}
			return printReport(command.OutOrStdout(), asJSON, run, artifactItemsText)
		}),
	}
	get := &cobra.Command{
		Use:   "get {RUN [PATH] | SHA256}",
		Short: "Write a run's patch, one of its exports, or the content with a digest to stdout",
		Args:  cobra.RangeArgs(1, 2),
		RunE: withArtifacts(func(command *cobra.Command, store *artifact.Store, args []string) error {
			content, err := openArtifact(command, store, args)
			if err != nil {
				return err
			}
			defer content.Close()
			_, err = io.Copy(command.OutOrStdout(), content)
			return err
		}),
	}
	prune := &cobra.Command{
		Use:   "prune",
		Short: "Remove the artifacts that have expired",
		Args:  cobra.NoArgs,
		RunE: withArtifacts(func(command *cobra.Command, store *artifact.Store, _ []string) error {
			pruned, err := store.Prune(command.Context(), time.Now())
			return errors.Join(err, printReport(command.OutOrStdout(), asJSON, pruned, func(text *strings.Builder, p artifact.Pruned) {
				fmt.Fprintf(text, "removed runs: %d, files: %d, size: %s", p.Runs, p.Files, units.BytesSize(float64(p.Bytes)))
			}))
		}),
	}
	list.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	prune.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return group("artifact", "Find the exports and patches of earlier runs", list, get, prune)
}

func withArtifacts(do func(*cobra.Command, *artifact.Store, []string) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		dir, err := state.Open()
		if err != nil {
			return err
		}
		store := artifact.InFolder(dir.Artifacts())
		if err = do(command, store, args); errors.Is(err, artifact.ErrNotFound) {
			return fmt.Errorf("%s: %w; 'hotcell artifact list' shows what is kept, and a run that changed and exported nothing has no entry", args[0], err)
		}
		return err
	}
}

func openArtifact(command *cobra.Command, store *artifact.Store, args []string) (io.ReadCloser, error) {
	ctx := command.Context()
	if digest := strings.ToLower(strings.TrimPrefix(args[0], "sha256:")); len(args) == 1 && artifact.IsDigest(digest) {
		return store.Open(ctx, audit.LocalTenant, digest)
	}
	run, err := store.Run(ctx, audit.LocalTenant, args[0])
	if err != nil {
		return nil, err
	}
	what, wanted := "patch", func(item artifact.Item) bool { return item.Kind == artifact.Patch }
	if len(args) == 2 {
		what = "export " + strconv.Quote(args[1])
		wanted = func(item artifact.Item) bool {
			return item.Kind != artifact.Patch && item.Path == strings.TrimPrefix(args[1], "./")
		}
	}
	i := slices.IndexFunc(run.Items, wanted)
	if i < 0 {
		return nil, fmt.Errorf("run %s left no %s; 'hotcell artifact list %[1]s' shows what it left", run.ID, what)
	}
	return store.OpenIn(ctx, audit.LocalTenant, run, run.Items[i].SHA256)
}

func artifactRunsText(text *strings.Builder, runs []artifact.Run) {
	table := tabwriter.NewWriter(text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "RUN\tPATCH\tEXPORTS\tSIZE\tEXPIRES")
	for _, run := range runs {
		patch, exports, size := "no", 0, 0.0
		for _, item := range run.Items {
			size += float64(item.Size)
			if item.Kind == artifact.Patch {
				patch = "yes"
			} else {
				exports++
			}
		}
		fmt.Fprintf(table, "%s\t%s\t%d\t%s\t%s\n", run.ID, patch, exports, units.BytesSize(size), run.Expires.Local().Format(time.DateTime))
	}
	_ = table.Flush() // a builder never fails
}

func artifactItemsText(text *strings.Builder, run artifact.Run) {
	table := tabwriter.NewWriter(text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "KIND\tSIZE\tSHA256\tPATH")
	for _, item := range run.Items {
		// A sandbox chose the name, so it is quoted if a terminal could act on it.
		name := strconv.Quote(item.Path)
		if name == `"`+item.Path+`"` {
			name = item.Path
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", item.Kind, units.BytesSize(float64(item.Size)), item.SHA256, name)
	}
	_ = table.Flush() // a builder never fails
}
