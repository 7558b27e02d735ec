package cli

import (
	"context"
	"os"
	"sync"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/api/mcp"
	"github.com/hotcell-sandbox/hotcell/internal/input"
)

func (o *mcpOptions) serveLocal(_ context.Context, c *contract.Contract) error {
	caller, err := (&runOptions{runID: o.runID}).caller()
	if err != nil {
		return err
	} else if err := o.checkPaths(*c); err != nil {
		return err
	}
	operations, err := o.operations(c)
	if err != nil {
		return err
	}
	if c.Preload == nil {
		c.Preload = c.DefaultPreload()
	}
	ctx, stop := catchSignals().next()
	defer stop()
	s, closeHost, err := openSupervisor()
	if err != nil {
		return err
	}
	defer closeHost()
	defer exportSpans(s.State.Log)()
	// Nothing else would end a sandbox that is held after a suspected escape.
	defer context.AfterFunc(ctx, s.Abandon)()

	local := &mcp.Local{Supervisor: s, Contract: *c, Operations: operations, Caller: caller, Say: func(line string) { say(os.Stderr, line) }}
	source, err := local.Source(o.resolvedOut)
	if err != nil {
		return err
	}
	var rehearsal sync.WaitGroup
	defer rehearsal.Wait()
	rehearsing, giveUp := context.WithCancel(ctx)
	defer giveUp()
	rehearsal.Go(func() { local.Rehearse(rehearsing) })
	return o.converse(ctx, source)
}

// checkPaths refuses at the start, where a client shows it, what would make every call fail.
func (o *mcpOptions) checkPaths(c contract.Contract) error {
	for _, declared := range c.Input {
		if _, err := input.Inspect(declared); err != nil {
			return err
		}
	}
	c.Export = []string{"**"}
	d := destinations{out: o.out}
	if !o.outNamed {
		// A client may start hotcell in a folder that it cannot write, and never save a file.
		return d.checkLinks(&c)
	}
	return d.check(&c)
}
