package cli

import (
	"cmp"
	"context"
	"errors"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/hotcell-sandbox/hotcell"
	"github.com/hotcell-sandbox/hotcell/internal/hostfs"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
	"github.com/hotcell-sandbox/hotcell/internal/supervisor"
)

func (r *remote) exec(code *int) *cobra.Command {
	var c hotcell.Command
	var env []string
	var terminal bool
	command := &cobra.Command{
		Use:   "exec [flags] ID [--] COMMAND [ARG...]",
		Short: "Run a command in a sandbox, which then has at least five minutes left",
		Args:  cobra.MinimumNArgs(2),
		RunE: r.with(func(ctx context.Context, _ *cobra.Command, client *hotcell.Client, args []string) (err error) {
			if c.Argv = args[1:]; c.Argv[0] == "--" {
				c.Argv = c.Argv[1:]
			}
			if c.Env, err = parseEnv(env); err != nil {
				return err
			}
			sandbox, err := client.Connect(ctx, args[0], 0)
			if err == nil {
				*code, err = execIn(sandbox, c, terminal)
			}
			return err
		}),
		DisableFlagsInUseLine: true,
	}
	flags := command.Flags()
	flags.SetInterspersed(false)
	flags.StringArrayVarP(&env, "env", "e", nil, "set a variable: `NAME=VALUE`")
	flags.StringVar((*string)(&c.User), "user", "", "run it as `USER`: user or root")
	flags.StringVar(&c.Dir, "dir", "", "start it in `DIR`")
	flags.BoolVarP(&terminal, "tty", "t", false, "give it a terminal")
	return command
}

func execIn(sandbox *hotcell.Sandbox, c hotcell.Command, terminal bool) (int, error) {
	ctx, stop := catchSignals().next()
	defer stop()
	streams := newStreams()
	stdio, restore := streams.attach(terminal)
	if c.Stdin, c.Stdout, c.Stderr = stdio.In, stdio.Out, cmp.Or(stdio.Err, stdio.Out); terminal {
		resized := make(chan hotcell.Size)
		go func() {
			for size := range stdio.Resized {
				resized <- hotcell.Size(size)
			}
		}()
		c.Terminal, c.Env["TERM"] = &hotcell.Terminal{Size: hotcell.Size(stdio.Size), Resized: resized}, cmp.Or(c.Env["TERM"], stdio.Term)
	}
	exit, err := sandbox.Exec(ctx, c)
	restore()
	if signal, ok := errors.AsType[supervisor.Interrupted](err); ok {
		return receipt.ExitSignal + int(signal), nil
	} else if hostfs.IsBrokenPipe(err) {
		return receipt.ExitSignal + int(syscall.SIGPIPE), nil
	} else if exit.Limit != "" {
		streams.say([]string{exit.Limit})
	}
	return exit.Code, err
}
