package fleet

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/hotcell-sandbox/hotcell/internal/admission"
	"github.com/hotcell-sandbox/hotcell/internal/audit"
	"github.com/hotcell-sandbox/hotcell/internal/hostfs"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
	"github.com/hotcell-sandbox/hotcell/internal/state"
	"github.com/hotcell-sandbox/hotcell/internal/telemetry"
)

// Health returns why nothing is being admitted, if nothing is. Anyone may be told.
func (f *Fleet) Health() error {
	if f.leaseErr() != nil {
		return errAway()
	}
	return f.ownHealth()
}

// ownHealth leaves out the lease.
func (f *Fleet) ownHealth() error {
	switch free, least := f.freeDisk(); {
	case f.admitting.Err() != nil:
		return errDraining()
	case f.supervisor.State.Contained():
		return &Refusal{Unavailable, state.ErrContained}
	case free < least:
		return refuse(Unavailable, "the server's disk is nearly full: try another, or try again later")
	case f.log.Err() != nil:
		return refuse(Unavailable, "%v: try another server, or try again later", audit.ErrUnwritable)
	default:
		return nil
	}
}

// freeDisk returns the bytes that are free under the state directory, and how many must be.
// A filesystem that has run out of inodes has none.
func (f *Fleet) freeDisk() (free, least int64) {
	disk, _ := hostfs.DiskOf(f.supervisor.State.Home()) // one that is gone has none either
	if least = f.Config().Room.FreeDisk; least == 0 {
		least = max(min(1<<30, disk.Size/20), 1)
	}
	const leastInodes = 256
	if 0 <= disk.FreeInodes && disk.FreeInodes < leastInodes {
		return 0, least
	}
	return disk.Free, least
}

// Gauges returns the present state, for the metrics.
func (f *Fleet) Gauges(ctx context.Context) ([]telemetry.Gauge, error) {
	head, err := f.Store.Head(ctx)
	unknown, err1 := f.Store.CountLedger(ctx, audit.KindEffect, receipt.Unknown)
	unrevoked, err2 := f.Store.CountLedger(ctx, audit.KindLease, receipt.Unrevoked, receipt.Revoking, receipt.Unknown)
	free, least := f.freeDisk()
	health, pooled := f.Health(), 0
	f.mu.Lock()
	for _, s := range f.shelves {
		pooled += len(s.ready)
	}
	f.mu.Unlock()
	gauges := []telemetry.Gauge{
		telemetry.Flag("hotcell_admitting", "Whether /health passes.", health == nil),
		telemetry.Flag("hotcell_contained", "Whether the host is contained after a suspected escape.", errors.Is(health, state.ErrContained)),
		telemetry.Flag("hotcell_config_rejected", "Whether the last reload was refused.", f.Rejected.Load()),
		{Name: "hotcell_capacity_sandboxes", Help: "The most sandboxes at once.", Value: float64(f.Config().Room.Sandboxes)},
		{Name: "hotcell_capacity_sandboxes_with_wasm", Help: "The most at once, with those in the server's own process.", Value: float64(f.Config().Room.InAll)},
		{Name: "hotcell_capacity_memory_bytes", Help: "The memory that the host has for hotcell.", Value: float64(f.Config().Room.Memory)},
		{Name: "hotcell_pooled_sandboxes", Help: "Unused sandboxes.", Value: float64(pooled)},
		{Name: "hotcell_disk_free_bytes", Help: "What is free under the state directory.", Value: float64(free)},
		{Name: "hotcell_disk_min_free_bytes", Help: "What must be free for admission.", Value: float64(least)},
		{Name: "hotcell_audit_head", Help: "The number of the last event in the audit log.", Value: float64(head.Seq)},
		{Name: "hotcell_unknown_effects", Help: "Writes whose outcome is unknown.", Value: float64(unknown)},
		{Name: "hotcell_unrevoked_leases", Help: "Credentials that may be alive though they should not be.", Value: float64(unrevoked)},
	}
	if f.Replica.Member != nil {
		gauges = append(gauges, telemetry.Gauge{Name: "hotcell_replicas", Help: "The replicas that live, as this one last saw.", Value: float64(len(f.Replica.Peers()) + 1)})
	}
	uses := f.queue.Uses()
	each := func(name, help string, value func(admission.Use) float64) {
		for _, tenant := range slices.Sorted(maps.Keys(uses)) {
			gauges = append(gauges, telemetry.Gauge{Name: name, Help: help, Tenant: tenant, Value: value(uses[tenant])})
		}
	}
	each("hotcell_sandboxes", "Sandboxes and runs in use.", func(u admission.Use) float64 { return float64(u.Sandboxes) })
	each("hotcell_queued_sandboxes", "Creates and runs that wait for room.", func(u admission.Use) float64 { return float64(u.Waiting) })
	each("hotcell_reserved_memory_bytes", "The sum of the memory limits.", func(u admission.Use) float64 { return float64(u.Memory) })
	each("hotcell_reserved_disk_bytes", "The sum of the disk limits.", func(u admission.Use) float64 { return float64(u.Disk) })
	each("hotcell_reserved_cpus", "The sum of the cpus limits.", func(u admission.Use) float64 { return float64(u.MilliCPUs) / 1000 })
	return append(gauges, telemetry.ProcessGauges()...), errors.Join(err, err1, err2)
}
