package fleet

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/supervisor"
)

// How long a template has to become ready, in its build and in a sandbox that has no memory of that.
const readyInBuild, readyInCreate = 10 * time.Minute, 50 * time.Second

// inShell runs a line as E2B does, or with sh where there is no bash.
func inShell(line string) supervisor.Command {
	return supervisor.Command{Argv: []string{"/bin/sh", "-c", `[ -x /bin/bash ] && exec /bin/bash -lc "$0"; exec /bin/sh -c "$0"`, line}}
}

// bringUp runs a template's start command, and returns once its ready command succeeds. log is given
// the output of the former until then.
func (l *lineage) bringUp(ctx context.Context, session *supervisor.Session, patience time.Duration, log func(supervisor.Event)) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer time.AfterFunc(patience, func() { cancel(fmt.Errorf("the ready command did not succeed within %v", patience)) }).Stop()
	if l.Start != "" {
		_, listener, err := session.Start(ctx, inShell(l.Start))
		if err != nil {
			return fmt.Errorf("the start command: %w", err)
		}
		followed := make(chan struct{})
		defer func() { cancel(nil); <-followed }()
		go func() {
			defer close(followed)
			if end, _ := follow(ctx, listener, log); end != nil && end.ExitCode() != 0 {
				cancel(fmt.Errorf("the start command ended with %s", end.Status()))
			}
		}()
	}
	for rest := 20 * time.Millisecond; l.Ready != ""; rest = min(2*rest, time.Second) {
		_, listener, err := session.Start(ctx, inShell(l.Ready))
		if err != nil {
			return fmt.Errorf("the ready command: %w", cmp.Or(context.Cause(ctx), err))
		}
		if end, err := follow(ctx, listener, func(supervisor.Event) {}); err != nil || end.ExitCode() == 0 {
			return err
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(rest):
		}
	}
	return nil
}

func follow(ctx context.Context, listener *supervisor.Listener, output func(supervisor.Event)) (*supervisor.End, error) {
	defer listener.Close()
	for {
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case e, open := <-listener.Events():
			if !open {
				return nil, listener.Err()
			} else if e.End != nil {
				return e.End, nil
			}
			output(e)
		}
	}
}
