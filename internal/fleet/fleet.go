//go:build linux

// Package fleet keeps a server's sandboxes: whose each is, what a caller may ask for,
// when each must end, and a pool of unused ones. The fronts translate to it.
package fleet

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/artifact"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
	"github.com/hotcell-sandbox/hotcell/internal/store"
	"github.com/hotcell-sandbox/hotcell/internal/supervisor"
)

// Config is the operator's word.
type Config struct {
	Offer Offer
	// Tier is the wall of a sandbox whose template and caller name none.
	Tier contract.Tier
	// BestEffort accepts a weaker enforcer for every limit.
	BestEffort bool
	// Pool is the most unused sandboxes to keep of one tenant and shape.
	Pool int
	// Most bounds the sandboxes and runs together.
	Most int
	// Say takes a line for the operator.
	Say func(line string)
}

// A Fleet is safe for concurrent use.
type Fleet struct {
	Config
	Store     *store.Store
	Artifacts *artifact.Store
	Opened    time.Time

	supervisor *supervisor.Supervisor
	// stopping ends when the fleet is closed, and with it every download and run.
	stopping context.Context
	stop     context.CancelFunc

	mu        sync.Mutex
	sandboxes map[string]*Sandbox
	shelves   map[shape]*shelf
	// held counts the sandboxes of every kind, from before they are built until they
	// are gone, and transit the unused ones that are on no shelf. changed is broadcast
	// when either falls.
	held, transit int
	changed       sync.Cond
	draining      bool
}

// Open takes over a state directory, which no other server may be using. It first
// destroys what an earlier one left there, and records why.
func Open(ctx context.Context, s *supervisor.Supervisor, records *store.Store, config Config) (_ *Fleet, err error) {
	f := &Fleet{Config: config, Store: records, Opened: time.Now(), supervisor: s, sandboxes: map[string]*Sandbox{}, shelves: map[shape]*shelf{}}
	f.changed.L = &f.mu
	f.stopping, f.stop = context.WithCancel(context.Background())
	cleanup := "destroyed what was left"
	if err := errors.Join(s.State.Sweep(), f.removeUploads()); err != nil {
		f.Say("cannot clean up after an earlier server: " + err.Error())
		cleanup = "could not destroy all that was left"
	}
	lost, err := records.EndAbandoned(ctx, string(receipt.Failed), "the server died; the next one "+cleanup)
	if err != nil {
		return nil, err
	} else if len(lost) > 0 {
		f.Say(fmt.Sprintf("the last server died with sandboxes in use (%d): %s", len(lost), cleanup))
	}
	f.Artifacts, err = artifact.OpenFolder(s.State.Artifacts())
	return f, err
}

// Try builds a sandbox of the default tier and destroys it. It returns the limits that
// a sandbox has by default, and a line for each control that is weaker on this host.
func (f *Fleet) Try(ctx context.Context) (contract.Limits, []string, error) {
	trial, err := f.supervisor.Open(ctx, &contract.Contract{Tier: f.Tier, BestEffort: true}, "", f.Offer.reach())
	if err != nil {
		return contract.Limits{}, nil, err
	}
	return trial.Limits(), trial.Notices(), trial.Discard()
}

// admit takes room for one more sandbox, for which leave must be called. An unused one
// makes way if need be.
func (f *Fleet) admit() error {
	f.mu.Lock()
	for f.held >= f.Most && f.transit > 0 && !f.draining {
		f.changed.Wait()
	}
	if f.draining {
		f.mu.Unlock()
		return errDraining()
	} else if f.held < f.Most {
		f.held++
		f.mu.Unlock()
		return nil
	}
	spare := f.spare()
	f.mu.Unlock()
	if spare == nil {
		return refuse(Full, "the server has its %d sandboxes: kill one, or try again later", f.Most)
	}
	f.destroy(spare)
	return nil
}

func errDraining() error {
	return refuse(Unavailable, "the server is shutting down: try another, or try again later")
}

// unbuilt explains a failure to provision, and tells the operator of one that is the host's.
func (f *Fleet) unbuilt(err error) error {
	switch errno, _ := errors.AsType[syscall.Errno](err); {
	case f.stopping.Err() != nil:
		return errDraining()
	case slices.Contains([]syscall.Errno{syscall.EMFILE, syscall.ENFILE, syscall.ENOSPC, syscall.ENOMEM, syscall.EAGAIN, syscall.EIO}, errno):
		f.Say("cannot build a sandbox: " + err.Error())
		return refuse(Unavailable, "the host cannot build a sandbox just now (%v): try again later", errno)
	default:
		return &Refusal{Unenforceable, err}
	}
}

func (f *Fleet) leave() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.held--
	f.changed.Broadcast()
}

// Draining reports whether the fleet has stopped taking work.
func (f *Fleet) Draining() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.draining
}

// Close stops taking work and, until ctx ends, lets what is running finish. Then it
// ends the rest, and returns once every sandbox is gone.
func (f *Fleet) Close(ctx context.Context) error {
	f.mu.Lock()
	f.draining = true
	for spare := f.spare(); spare != nil; spare = f.spare() {
		f.discard(spare)
	}
	defer context.AfterFunc(ctx, f.stop)()
	for f.held > 0 {
		f.changed.Wait()
	}
	f.mu.Unlock()
	f.stop()
	return f.Artifacts.Close()
}

// until returns a context that also ends with the fleet.
func (f *Fleet) until(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(f.stopping, cancel)
	return ctx, func() { stop(); cancel() }
}
