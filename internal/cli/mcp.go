package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/api/mcp"
)

type mcpOptions struct {
	contractFlags
	out, resolvedOut, runID string
	// outNamed is set if the user chose the folder.
	outNamed bool
	preload  []string
	// timeout bounds each call.
	timeout time.Duration

	server, template string
	noInternet       bool
}

func mcpCommand() *cobra.Command {
	var o mcpOptions
	command := &cobra.Command{
		Use:   "mcp [flags]",
		Short: "Give a sandbox to an MCP client, over stdio",
		Long: `Give a sandbox to an MCP client, over stdio, with tools for code, commands and files.
It needs no server. The flags say what the sandbox may do, and no call can widen that.
It is destroyed when the client goes.`,
		Example: `  hotcell mcp -i sales.csv --out ~/results
  hotcell mcp -w ~/project --allow preset:pip --memory 4g
  hotcell mcp --server https://sandboxes.example.com --template data`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			c, err := o.check(command.Flags().Changed)
			if err != nil {
				return err
			} else if o.resolvedOut, err = mcp.ResolveOut(o.out, o.outNamed); err != nil {
				return err
			}
			// A client that has gone must end the conversation, and not the process.
			signal.Ignore(syscall.SIGPIPE)
			if o.server == "" {
				return o.serveLocal(command.Context(), c)
			}
			ctx, stop := signal.NotifyContext(command.Context(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
			defer stop()
			return o.serveRemote(ctx, c)
		},
	}
	flags := command.Flags()
	o.register(flags)
	flags.StringSliceVar(&o.preload, "preload", nil, "start Python with these `MODULES` imported, or '' for none (default "+strings.Join(contract.DataModules(), ",")+", unless there is an --image or a --tool)")
	flags.StringVar(&o.out, "out", "out", "put the files that are saved in `DIR`")
	flags.StringVar(&o.runID, "run-id", "", "file the conversation under `ID` in the audit log (default $"+runIDVariable+")")
	flags.StringVar(&o.server, "server", "", "use the sandboxes of the server at `URL`, with the key in $E2B_API_KEY")
	flags.StringVar(&o.template, "template", "code-interpreter-v1", "with --server, the template's `NAME`")
	flags.BoolVar(&o.noInternet, "no-internet", false, "with --server, decline the internet that it may offer")
	flags.Lookup("timeout").Usage = "interrupt a cell or kill a command after this `DURATION` (default 10m)"
	flags.Lookup("retention").Usage = "keep each sandbox's last patch and its plots as artifacts for this `DURATION` (default 7d)"
	// A sandbox that lasts has a server's defaults.
	for name, value := range map[string]string{"cpus": "2", "pids": "4096", "disk": "10GiB", "max-output": "64MiB for each call"} {
		usage, _, _ := strings.Cut(flags.Lookup(name).Usage, " (default")
		flags.Lookup(name).Usage = usage + " (default " + value + ")"
	}
	flags.Lookup("export").Hidden, flags.Lookup("tty").Hidden = true, true
	return command
}

// check returns the contract, less its timeout, unless any of it would have no effect.
func (o *mcpOptions) check(given func(flag string) bool) (*contract.Contract, error) {
	c, err := o.contract(nil)
	switch {
	case err != nil:
		return nil, err
	case given("workspace") && given("repo"):
		return nil, errors.New("--workspace and --repo both say what the working directory starts as: keep one")
	case c.Command != nil || c.TTY:
		return nil, errors.New("the model chooses the commands, and they have no terminal: drop command and tty")
	case c.Export != nil:
		return nil, errors.New("the model chooses the files to save, with its tool save_file: drop export, and give --out their folder")
	case given("server") && o.server == "" || o.out == "" || o.template == "":
		return nil, errors.New("--server, --template or --out is empty: give it a value, or drop it")
	}
	for _, flag := range []string{"template", "no-internet"} {
		if given(flag) && o.server == "" {
			return nil, fmt.Errorf("--%s is for a server: add --server URL, or drop it", flag)
		}
	}
	if given("preload") {
		c.Preload = append([]string{}, o.preload...)
	}
	o.timeout, c.Limits.Timeout = cmp.Or(time.Duration(c.Limits.Timeout), mcp.DefaultTimeout), 0
	o.outNamed, o.runID = given("out"), cmp.Or(o.runID, os.Getenv(runIDVariable))
	return c, nil
}

func (o *mcpOptions) converse(ctx context.Context, source mcp.Source) error {
	source.Timeout = o.timeout
	return mcp.ServeStdio(ctx, source)
}
