// Package fleet keeps a server's sandboxes: whose each is, what a caller may ask for,
// when each must end, and a pool of unused ones. The fronts translate to it.
package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/admission"
	"github.com/hotcell-sandbox/hotcell/internal/artifact"
	"github.com/hotcell-sandbox/hotcell/internal/audit"
	"github.com/hotcell-sandbox/hotcell/internal/broker"
	"github.com/hotcell-sandbox/hotcell/internal/cluster"
	"github.com/hotcell-sandbox/hotcell/internal/snapshot"
	"github.com/hotcell-sandbox/hotcell/internal/state"
	"github.com/hotcell-sandbox/hotcell/internal/store"
	"github.com/hotcell-sandbox/hotcell/internal/supervisor"
	"github.com/hotcell-sandbox/hotcell/internal/telemetry"
)

// A Fleet is safe for concurrent use.
type Fleet struct {
	Store     *store.Store
	Artifacts *artifact.Store
	Broker    *broker.Broker
	Metrics   telemetry.Metrics
	Logger    *slog.Logger
	Opened    time.Time
	Replica   Replica
	Sightings cluster.Sightings
	// Rejected is set while the operator's latest config is not the one in force.
	Rejected atomic.Bool

	supervisor *supervisor.Supervisor
	config     atomic.Pointer[Config]
	log        *audit.Log
	peers      *state.Peers
	queue      admission.Queue
	activity   activity
	volumes    volumes
	snapshots  *snapshot.Store
	// sharing is nil without a bucket.
	sharing *sharing
	// drafting is about how large the snapshots that are being written will be.
	drafting atomic.Int64
	// admitting ends when the fleet begins to close. stopping ends when it has waited long
	// enough, and with it every download and run.
	admitting, stopping context.Context
	drain, stop         context.CancelCauseFunc

	upkeep       sync.WaitGroup
	reconfigured chan struct{}
	reported     int64
	// These are held to erase a tenant, to end a dead replica's runs, and to move a paused sandbox.
	erasing, burying, adopting sync.Mutex

	mu        sync.Mutex
	tenants   map[string]*tenant
	sandboxes map[string]*Sandbox
	shelves   map[shape]*shelf
	// unstored are the ends of runs that the log or the store could not take yet.
	unstored []store.Ending
	// unpublished are the sandboxes whose entries in the directory are out of date.
	unpublished map[*Sandbox]bool
	// held counts the sandboxes of every kind, from before they are built until they
	// are gone. Of them, inProcess counts those in this process, and transit the unused
	// ones that are on no shelf. changed is broadcast when any falls.
	held, inProcess, transit int
	changed                  sync.Cond
	// carried counts the requests that other replicas are answering through this one.
	carried int
}

// Open takes over a state directory, which no other server may be using. It first
// destroys what an earlier one left there, and records why. spans may be nil.
func Open(ctx context.Context, s *supervisor.Supervisor, records *store.Store, replica Replica, config *Config, logger *slog.Logger, spans *telemetry.Exporter) (*Fleet, error) {
	f := &Fleet{
		Store: records, Artifacts: s.State.TenantsArtifacts(), Logger: logger, Opened: time.Now(), supervisor: s,
		reconfigured: make(chan struct{}, 1), tenants: map[string]*tenant{}, sandboxes: map[string]*Sandbox{}, shelves: map[shape]*shelf{},
		Replica: replica, unpublished: map[*Sandbox]bool{},
	}
	f.changed.L = &f.mu
	f.openSnapshots()
	f.stopping, f.stop = context.WithCancelCause(context.Background())
	f.admitting, f.drain = context.WithCancelCause(f.stopping)
	f.log = &audit.Log{
		Append: func(entries []audit.Entry) error {
			err := records.Append(entries, f.Config().SyncLog)
			if store.IsAway(err) {
				return errors.New("the database is out of reach") // tenants are told, and its own error has its address
			}
			return err
		},
		Pace: func(tenant string) int64 { return f.Config().Policies.Of(tenant).LogRate },
		Observe: func(e *audit.Event) {
			f.activity.observe(e)
			if f.Metrics.Observe(e); spans != nil {
				spans.Observe(e)
			}
		},
	}
	s.State.Log, records.Alarm = f.log, func(e *audit.Event) {
		f.Metrics.Observe(e)
		logger.Error("the audit log is not whole", "action", e.Action, "reason", e.Reason)
	}
	f.Configure(config)
	if err := cmp.Or(s.State.Keys.Prepare(), f.nameReplica(), f.openBroker(ctx), f.recover(ctx), f.openVolumes(), f.openCatalogs(), f.reviveAll()); err != nil {
		return nil, err
	}
	if err := f.openReplica(ctx); err != nil {
		f.stop(err)
		return nil, err
	}
	f.upkeep.Go(f.keepUp)
	f.upkeep.Go(f.tidy)
	if f.sharing != nil {
		f.repeat("remove the snapshots that are left over", 0, 2*time.Second, f.sweepKept)
	}
	f.upkeep.Go(func() {
		f.supervisor.Tend(f.stopping, func(err error) { logger.Warn("cannot collect a tier's orphans", "error", err) })
	})
	f.upkeep.Go(func() {
		f.Broker.Tend(f.stopping, func(err error) { logger.Error("cannot keep the broker's ledger", "error", err) })
	})
	return f, nil
}

// Try builds a sandbox of the default tier and destroys it. It returns the limits that
// a sandbox has by default, and a line for each control that is weaker on this host.
func (f *Fleet) Try(ctx context.Context) (contract.Limits, []string, error) {
	config := f.Config()
	c := &contract.Contract{Tier: config.Tier, BestEffort: true}
	if config.Room.Tiers[c.Tier].ImageOnly {
		if c.Image = config.Offer.Templates[Base].Image; c.Image == "" {
			return contract.Limits{}, nil, fmt.Errorf("the %s tier runs only images: name one with --template %s=IMAGE", c.Tier, Base)
		}
	}
	defaults := supervisor.WithSessionDefaults(*c, config.Room.Tiers[c.Tier]).Limits
	if config.Room.Tiers[c.Tier].Remote {
		// Its node reserves the disk, and may not have the default's. This is just too much for a tmpfs.
		c.Limits.Disk = defaults.Memory/2 + 1
	}
	trial, err := f.supervisor.Open(ctx, c, newID(), supervisor.Results{})
	if err != nil {
		return contract.Limits{}, nil, err
	}
	limits := trial.Limits()
	if c.Limits.Disk != 0 {
		limits.Disk = defaults.Disk
	}
	return limits, trial.Notices(), trial.Discard()
}

// makeRoom counts one more sandbox, which has been admitted, until leave is called. An unused
// one makes way if need be.
func (f *Fleet) makeRoom(on contract.Tier) error {
	f.mu.Lock()
	for f.isFull(on) && f.transit > 0 && f.admitting.Err() == nil {
		f.changed.Wait()
	}
	if f.admitting.Err() != nil {
		f.mu.Unlock()
		return errDraining()
	}
	var spare *supervisor.Session
	if f.isFull(on) {
		spare = f.spare()
	}
	if spare == nil {
		f.held++
	}
	if f.isInProcess(on) {
		f.inProcess++
	}
	if f.mu.Unlock(); spare != nil {
		f.destroy(spare)
	}
	return nil
}

func (f *Fleet) isInProcess(on contract.Tier) bool { return f.Config().Room.Tiers[on].InProcess }

// isFull is called with the lock held.
func (f *Fleet) isFull(on contract.Tier) bool {
	room := &f.Config().Room
	return f.held >= room.InAll || !f.isInProcess(on) && f.held-f.inProcess >= room.Sandboxes
}

func errDraining() error {
	return refuse(Unavailable, "the server is shutting down: try another, or try again later")
}

// unbuilt explains a failure to provision, and tells the operator of one that is the host's.
func (f *Fleet) unbuilt(ctx context.Context, err error) error {
	switch errno, _ := errors.AsType[syscall.Errno](err); {
	case ctx.Err() != nil:
		return interrupted(ctx)
	case errors.Is(err, state.ErrContained):
		return &Refusal{Unavailable, state.ErrContained}
	case slices.Contains([]syscall.Errno{syscall.EMFILE, syscall.ENFILE, syscall.ENOSPC, syscall.ENOMEM, syscall.EAGAIN, syscall.EIO}, errno):
		f.Logger.Error("cannot build a sandbox", "error", err)
		return refuse(Unavailable, "the host cannot build a sandbox just now (%v): try again later", errno)
	default:
		return &Refusal{Unenforceable, f.hideSource(err)}
	}
}

func (f *Fleet) leave(on contract.Tier) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.held--; f.isInProcess(on) {
		f.inProcess--
	}
	f.changed.Broadcast()
}

// Close stops taking work and, until ctx ends, lets what is running finish. Then it
// ends the rest, and returns once every sandbox is gone.
func (f *Fleet) Close(ctx context.Context) {
	f.drain(errDraining())
	f.supervisor.Abandon()
	f.clearShelves(func(shape) bool { return true })
	for _, b := range f.All() {
		go b.retireIfSaved()
	}
	stop := func() {
		f.stop(errors.New("the server was shut down"))
		f.mu.Lock()
		defer f.mu.Unlock()
		f.changed.Broadcast()
	}
	defer context.AfterFunc(ctx, stop)()
	f.mu.Lock()
	for f.changed.Broadcast(); f.held > 0 || f.carried > 0 && f.stopping.Err() == nil; {
		f.changed.Wait()
	}
	f.mu.Unlock()
	stop()
	f.upkeep.Wait()
	for _, t := range f.tenantsNow() {
		f.awaitIdle(t)
		f.coolAll(t)
	}
	if err := f.supervisor.Close(); err != nil {
		f.Logger.Error("cannot clean up", "error", err)
	}
}

// Finish completes the log, once the fleet has been closed and no request is left.
func (f *Fleet) Finish() error {
	f.erasing.Lock()
	defer f.erasing.Unlock()
	for _, t := range f.tenantsNow() {
		t.refusals.Settle()
		t.strangers.Settle()
	}
	f.Note(audit.Event{Action: "stopped"})
	f.catchUp()
	f.reportHead()
	return errors.Join(f.log.Err(), f.peers.Close(), f.leaveCluster(), f.Store.Sync(context.Background()))
}
