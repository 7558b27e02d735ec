package cli

import (
	"fmt"
	"runtime"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hotcell-sandbox/hotcell/internal/release"
)

// A binary describes a hotcell.
type binary struct {
	Version  string `json:"version"`
	Commit   string `json:"commit"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
	Static   bool   `json:"static"`
}

func thisBuild() binary {
	return binary{release.Version(), release.Commit(), runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH, isStatic()}
}

func (b binary) String() string {
	commit, linking := "", "dynamic"
	if b.Commit != "" {
		commit = fmt.Sprintf("commit %.*s, ", release.ShortCommit, b.Commit)
	}
	if b.Static {
		linking = "static"
	}
	return fmt.Sprintf("%s (%s%s, %s, %s)", b.Version, commit, b.Go, b.Platform, linking)
}

// version is how receipts, the audit log and spans name this hotcell.
func version() string { return release.Version() + " " + runtime.Version() }

func versionCommand() *cobra.Command {
	var asJSON bool
	command := &cobra.Command{
		Use:   "version",
		Short: "Say which hotcell this is, and how it was built",
		Long: `Say which hotcell this is: its version, commit, Go and platform, and whether it is
static. On Linux, one that is dynamic can run no OCI image: build it with CGO_ENABLED=0.`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			return printReport(command.OutOrStdout(), asJSON, thisBuild(), func(text *strings.Builder, b binary) {
				fmt.Fprint(text, "hotcell version ", b) // as cobra words --version
			})
		},
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return command
}
