package cli

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/audit"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
	"github.com/hotcell-sandbox/hotcell/internal/supervisor"
)

type runOptions struct {
	contractFlags
	destinations
	runID string
	// commandDir is that of the contract file, if the command is from there.
	commandDir string
	// forked is for verify.
	forked bool
}

func runCommand(code *int) *cobra.Command {
	var o runOptions
	command := &cobra.Command{
		Use:   "run [flags] [--] COMMAND [ARG...]",
		Short: "Run one command in a fresh sandbox",
		Long: `Run one command in a fresh sandbox, with no network but what you allow. Its
stdio and exit code behave as its own. hotcell exits with 124 at a time limit, with 137
at the memory or output limit, and with 125 if it refuses or fails.`,
		Example: `  hotcell run -- python3 -c 'print(6 * 7)'
  hotcell run -i sales.csv -i summarise.py -o summary.json -- python3 summarise.py
  hotcell run --image python:3.12 --repo .@main --patch fix.patch -- ./fix.sh
  hotcell run -t --tool node -- node
  hotcell run --tier wasm -- module.wasm ARG`,
		DisableFlagsInUseLine: true,
		RunE: func(command *cobra.Command, args []string) error {
			caller, err := o.caller()
			if err != nil {
				return err
			}
			if len(args) == 0 {
				o.commandDir = filepath.Dir(o.file)
			}
			c, err := o.contract(args)
			if flags := command.Flags(); flags.Changed("workspace") && flags.Changed("repo") {
				err = errors.New("--workspace and --repo both say what the working directory starts as: keep one")
			} else if err == nil {
				args, err = c.Command, o.check(c)
			}
			results := o.results()
			if err == nil {
				results.Operations, err = o.operations(c)
			}
			if err != nil {
				return recordRefusal(caller, args, err)
			}
			*code, err = o.run(c, results, caller)
			return err
		},
	}
	flags := command.Flags()
	flags.SetInterspersed(false)
	o.register(flags)
	flags.StringVar(&o.out, "out", "out", "put the exports in `DIR`")
	flags.StringVar(&o.patch, "patch", "", "write the changes to the workspace to `FILE`, for git apply")
	flags.StringVar(&o.receipt, "receipt", "", "write the receipt to `FILE` too")
	flags.StringVar(&o.runID, "run-id", "", "file the run under `ID` in the audit log (default $"+runIDVariable+", or the receipt's id)")
	flags.BoolVar(&o.forked, "forked", false, "have a forked interpreter execute the command")
	_ = flags.MarkHidden("forked") // it has just been added
	return command
}

func (o *runOptions) run(c *contract.Contract, results supervisor.Results, caller audit.Caller) (code int, err error) {
	// For one sandbox, hotcell mostly hands bytes from one descriptor to another. A
	// single thread does that soonest, and is all that a workload can make it use.
	// The start has use for a second one, and the change stops the world, so it comes later.
	if os.Getenv("GOMAXPROCS") == "" {
		time.AfterFunc(50*time.Millisecond, func() { runtime.GOMAXPROCS(1) })
	}
	signals := catchSignals()
	s, closeHost, err := openSupervisor()
	if err != nil {
		return 0, err
	}
	defer closeHost()
	defer exportSpans(s.State.Log)()
	var rehearsing sync.WaitGroup
	rehearsing.Go(s.Rehearse)
	defer rehearsing.Wait()
	// What the tier rules out is refused below, and recorded.
	if traits, _ := s.Traits(*c); traits.Modules {
		lendModule(c, o.commandDir)
	}
	ctx, stop := signals.next()
	provision := s.Provision
	if o.forked {
		provision, c.Preload = s.ProvisionForked, contract.DataModules()
	}
	sandbox, err := provision(audit.WithCaller(ctx, caller), c, results)
	if err != nil {
		defer stop()
		if signal, ok := errors.AsType[supervisor.Interrupted](context.Cause(ctx)); ok {
			return receipt.ExitSignal + int(signal), nil
		}
		return 0, recordRefusal(caller, c.Command, err)
	}
	// Nothing else would end a run that is held after a suspected escape.
	unhook := context.AfterFunc(ctx, s.Abandon)
	streams := newStreams()
	// A signal must end the run even if nobody reads stderr.
	noticed, notices := make(chan struct{}), sandbox.Messages()
	go func() {
		defer close(noticed)
		streams.say(notices)
	}()
	select {
	case <-noticed:
	case <-ctx.Done():
	}
	stdio, restore := streams.attach(c.TTY)

	sandbox.Run(ctx, stdio)
	unhook()
	stop()
	signal, duringRun := errors.AsType[supervisor.Interrupted](context.Cause(ctx))
	if duringRun {
		sandbox.Hurry(signal)
	}
	ctx, stop = signals.next()
	r := sandbox.Collect(ctx)
	stop()
	_, duringCollect := errors.AsType[supervisor.Interrupted](context.Cause(ctx))

	restore()

	// Nobody may be reading the receipt or stderr, and that must not make hotcell deaf to signals.
	ctx, stop = signals.next()
	defer stop()
	if duringRun || duringCollect {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, supervisor.Grace)
		defer cancel()
	}
	written, said := make(chan error, 1), make(chan struct{})
	go func() {
		defer close(said)
		written <- o.writeReceipt(r)
		streams.say(sandbox.Messages())
	}()
	select {
	case <-said:
	case <-ctx.Done():
	}
	// However many signals come, a receipt that can be written is.
	select {
	case err = <-written:
	case <-time.After(supervisor.Grace):
	}
	return r.ExitCode, err
}
