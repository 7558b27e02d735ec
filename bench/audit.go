//go:build linux

package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/hotcell-sandbox/hotcell"
	"github.com/hotcell-sandbox/hotcell/internal/audit"
	"github.com/hotcell-sandbox/hotcell/internal/store"
)

// Each run of the made-up logs has runEvents, spread among those of runsAtOnce others.
const runEvents, runsAtOnce = 20, 100

// audit times a query by run id, through the API, in a log and in one ten times its size.
func (b *suite) audit() error {
	var queries []command
	var sizes string
	for _, events := range []int{100_000, 1_000_000} {
		name := fmt.Sprint("audit", events)
		s, err := b.startHotcell(name, "--pool", "0")
		if err != nil {
			return err
		}
		defer s.Stop()
		runs, err := fillLog(filepath.Join(b.dir, name), events)
		if err != nil {
			return err
		}
		check, began := exec.Command(b.hotcell, "audit", "check"), time.Now()
		check.Env = s.Cmd.Env
		info, err := os.Stat(filepath.Join(b.dir, name, store.Database))
		if err = errors.Join(err, check.Run()); err != nil {
			return err
		}
		sizes += fmt.Sprintf("%d events take %d MiB, and `hotcell audit check` %.1f s.\n", events, info.Size()>>20, time.Since(began).Seconds())
		queries = append(queries, command{name: fmt.Sprint(events, " events"), do: func() error {
			found := 0
			for _, err := range s.Audit(context.Background(), hotcell.Filter{RunID: runs[mathrand.IntN(len(runs))]}) { //nolint:gosec // Any will do.
				if found++; err != nil {
					return err
				}
			}
			if found != runEvents {
				return fmt.Errorf("found %d events, want %d", found, runEvents)
			}
			return nil
		}})
	}
	defer fmt.Println(sizes)
	return compare(fmt.Sprintf("The %d events of a random run id", runEvents), "the smaller", b.runs, queries)
}

// fillLog appends events as a server does, and returns their run ids.
func fillLog(home string, events int) (runs []string, _ error) {
	records, err := store.Open(context.Background(), home)
	if err != nil {
		return nil, err
	}
	for ; events > 0 && err == nil; events -= runEvents * runsAtOnce {
		var batch []audit.Entry
		for range runsAtOnce {
			runs = append(runs, rand.Text())
		}
		for i := range runEvents * runsAtOnce {
			run := runs[len(runs)-1-i%runsAtOnce]
			batch = append(batch, audit.NewEntry(&audit.Event{
				Kind: audit.KindCommand, Action: "started", Tenant: "default", Sandbox: run, Caller: audit.Caller{Run: run},
				Command: audit.NewCommand(int64(i/runsAtOnce), []string{"/bin/bash", "-l", "-c", "python3 -m pytest tests/test_median.py"}, nil),
			}))
		}
		err = errors.Join(records.Append(batch, false), records.Sync(context.Background()))
	}
	return runs, errors.Join(err, records.Close())
}
