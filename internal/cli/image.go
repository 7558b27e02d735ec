//go:build linux

package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/docker/go-units"
	"github.com/spf13/cobra"

	"github.com/hotcell-sandbox/hotcell/internal/image/oci"
	"github.com/hotcell-sandbox/hotcell/internal/image/store"
	"github.com/hotcell-sandbox/hotcell/internal/state"
)

func imageCommand() *cobra.Command {
	return group("image", "Pull, import, build, list and remove images",
		imagePullCommand(), imageImportCommand(), imageBuildCommand(), imageListCommand(), imageRemoveCommand(), imagePruneCommand())
}

// withImages runs a command with the cache open, until a signal cancels it.
func withImages(run func(ctx context.Context, images *store.Store, args []string) error) func(*cobra.Command, []string) error {
	return func(_ *cobra.Command, args []string) error {
		ctx, stop := catchSignals().next()
		defer stop()
		dir, err := state.Open()
		if err != nil {
			return err
		}
		images, err := openImages(dir, onStderr())
		if err != nil {
			return err
		}
		return run(ctx, images, args)
	}
}

// forEachImage goes on after a failure, but not after a signal.
func forEachImage(ctx context.Context, refs []string, do func(ref string) error) (err error) {
	for _, ref := range refs {
		if err = errors.Join(err, do(ref)); ctx.Err() != nil {
			return cmp.Or(err, context.Cause(ctx))
		}
	}
	return err
}

func printDigest(image *store.Image) error {
	defer image.Close()
	_, err := fmt.Println(image.Digest)
	return err
}

func imagePullCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "pull REF...",
		Short: "Fetch images, or refresh their tags, and print their digests",
		Args:  cobra.MinimumNArgs(1),
		RunE: withImages(func(ctx context.Context, images *store.Store, refs []string) error {
			return forEachImage(ctx, refs, func(ref string) error {
				image, err := images.Pull(ctx, ref)
				if err != nil {
					return err
				}
				return printDigest(image)
			})
		}),
	}
}

func imageImportCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "import PATH[:TAG] [NAME]",
		Short: "Keep an OCI layout, a `docker save` archive or a root filesystem under a name",
		Long:  "Copy an image into the cache, where it stays until it is removed, and print its digest.\nNAME is by default the one in the archive, or else the file's.",
		Args:  cobra.RangeArgs(1, 2),
		RunE: withImages(func(ctx context.Context, images *store.Store, args []string) error {
			var name string
			if len(args) > 1 {
				name = args[1]
			}
			image, err := images.Import(ctx, args[0], name)
			if err != nil {
				return err
			}
			if err = printDigest(image); err == nil {
				say(os.Stderr, "imported as "+image.Name)
			}
			return err
		}),
	}
}

func imageListCommand() *cobra.Command {
	var asJSON bool
	command := &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List the cached images, most recently used first",
		Args:    cobra.NoArgs,
		RunE: withImages(func(ctx context.Context, images *store.Store, _ []string) error {
			listing, err := images.List(ctx)
			if err != nil {
				return err
			}
			return printReport(os.Stdout, asJSON, listing, imagesText)
		}),
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return command
}

func imagesText(text *strings.Builder, listing *store.Listing) {
	table := tabwriter.NewWriter(text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "NAME\tDIGEST\tFROM\tSIZE\tLAST USED")
	for _, e := range listing.Images {
		used := strings.ToLower(units.HumanDuration(time.Since(e.LastUsed))) + " ago"
		if e.InUse {
			used = "in use"
		}
		name := strconv.Quote(cmp.Or(e.Name, "(none)")) // a path may hold anything
		fmt.Fprintf(table, "%s\t%.*s\t%s\t%s\t%s\n", name[1:len(name)-1], store.ShortDigest, oci.Hex(e.Digest), e.Origin, byteSize(e.Bytes), used)
	}
	_ = table.Flush() // a builder never fails
	fmt.Fprintf(text, "\n%s in all", byteSize(listing.Bytes))
	if listing.MaxBytes != store.Unlimited {
		fmt.Fprintf(text, ", of at most %s", byteSize(listing.MaxBytes))
	}
	if listing.Steps > 0 {
		fmt.Fprintf(text, "\nsteps of builds that are cached too: %d", listing.Steps)
	}
}

func imageRemoveCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "rm REF...",
		Short: "Remove images, by name or by digest",
		Args:  cobra.MinimumNArgs(1),
		RunE: withImages(func(ctx context.Context, images *store.Store, refs []string) error {
			return forEachImage(ctx, refs, func(ref string) error { return images.Remove(ctx, ref) })
		}),
	}
}

func imagePruneCommand() *cobra.Command {
	var all bool
	command := &cobra.Command{
		Use:   "prune",
		Short: "Remove the images that have no name, the cache of builds, and what interrupted pulls have left",
		Args:  cobra.NoArgs,
		RunE: withImages(func(ctx context.Context, images *store.Store, _ []string) error {
			pruned, err := images.Prune(ctx, all)
			if err == nil {
				say(os.Stderr, fmt.Sprintf("images removed: %d; space freed: %s", pruned.Images, byteSize(pruned.Bytes)))
			}
			return err
		}),
	}
	command.Flags().BoolVar(&all, "all", false, "remove every image that is not in use, imported ones too")
	return command
}
