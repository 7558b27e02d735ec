package supervisor

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/audit"
	"github.com/hotcell-sandbox/hotcell/internal/guest/bundle"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
	"github.com/hotcell-sandbox/hotcell/internal/snapshot"
	"github.com/hotcell-sandbox/hotcell/internal/tier"
)

// ErrUnsaved is in the error of a save that failed. The sandbox goes on as it was.
var ErrUnsaved = errors.New("the sandbox was not saved")

// savePatience bounds the time for which a sandbox is stopped.
const savePatience = 10 * time.Minute

// Saving says how a session is saved.
type Saving struct {
	// Memory asks for the processes too, on a tier that can save them.
	Memory bool
	// Brief is for a snapshot that is restored at once, and never without its memory.
	Brief bool
	// Pause, if set, is called before the workload would go on. If it succeeds the session is left paused.
	Pause func() error
}

// Save fills and closes a snapshot that has been begun, with the sandbox as it is at one moment.
func (s *Session) Save(ctx context.Context, into *snapshot.Snapshot, how Saving) error {
	if !s.b.traits.SavesFiles {
		return fmt.Errorf("%w: the %s tier has no snapshots: use the container or gvisor tier", ErrUnsaved, s.b.contract.Tier)
	}
	trail := s.b.trail.For(ctx)
	if err := trail.Ready(ctx); err != nil {
		return err
	}
	s.gate.Lock()
	defer s.gate.Unlock()
	if err := s.State(); err != nil {
		return err
	}
	s.describe(into.Manifest)
	// A caller who leaves must not leave a runtime in the middle of a call. The session's end waits for the gate.
	ctx, cancel := context.WithTimeout(s.Live(), savePatience)
	defer cancel()
	stop, err := s.stop(ctx, func(stop *stop) error { return s.write(ctx, stop, into, how) })
	if err == nil && how.Pause != nil {
		if err = how.Pause(); err == nil {
			s.stopped = stop
		}
	}
	if s.stopped == nil {
		s.goOn(stop)
	}
	if err != nil {
		return cmp.Or(s.State(), fmt.Errorf("%w: %w", ErrUnsaved, gone(err)))
	}
	trail.Record(audit.Event{Kind: audit.KindLifecycle, Action: "saved", Subject: into.ID, Size: new(into.Size())})
	if how.Pause != nil {
		return s.enterPause()
	}
	return nil
}

// Left returns what remains of the limits that are used up. The others are not set.
func (s *Session) Left() (left contract.Limits) {
	bytes, requests := s.b.gateway.Spent()
	if most := s.limits.CPUTime; most > 0 {
		left.CPUTime = max(most-contract.Duration(s.b.wall.Now().CPUTime), contract.Duration(time.Millisecond))
	}
	if most := s.limits.NetBytes; most > 0 {
		left.NetBytes = max(most-contract.Size(bytes), 1)
	}
	if most := s.limits.NetRequests; most > 0 {
		left.NetRequests = max(most-contract.Count(requests), 1)
	}
	return left
}

// Weight returns about how large a snapshot would be.
func (s *Session) Weight(memory bool) int64 {
	samples := s.Samples()
	if len(samples) == 0 {
		return 0
	}
	now := samples[len(samples)-1]
	if !memory || !s.b.traits.SavesMemory {
		return now.Disk
	}
	return now.Disk + now.Memory
}

// describe fills in all that a snapshot is bound to.
func (s *Session) describe(m *snapshot.Manifest) {
	c, r := &s.b.contract, &s.b.receipt
	m.Sandbox, m.Receipt, m.Tier, m.Base, m.Trusted = s.name, r.ID, c.Tier, s.b.base(), r.Trusted
	m.Policy = snapshot.Policy{User: c.User, Limits: s.limits, Network: c.Network.Allow}
}

func (b *Sandbox) base() snapshot.Base {
	base := snapshot.Base{Image: b.receipt.Image.Name, Digest: b.receipt.Image.Digest}
	if base.Image == contract.HostImage {
		base.Digest = b.plan.Image.Fingerprint()
	}
	if w := b.receipt.Workspace; w != nil {
		base.Workspace, base.Commit = w.Source, w.Commit
	}
	return base
}

// write saves a sandbox whose workload is stopped.
func (s *Session) write(ctx context.Context, stop *stop, into *snapshot.Snapshot, how Saving) error {
	wall, memory := s.b.wall.(tier.Saving)
	_, packing := s.b.wall.(tier.Packing)
	memory = memory && how.Memory
	// A virtual machine's disk is a part of its memory.
	if packing || !memory || !how.Brief {
		err := s.pack(ctx, &s.b.wall.Facts().Areas, func(packed io.Reader) error { return s.store(filepath.Join(into.PartsDir(), tier.FilesPart), packed) })
		if err != nil {
			return err
		}
	}
	if memory {
		session, err := json.Marshal(s.saveProcesses())
		if into.Memory = (&snapshot.Memory{Runtime: s.b.runtime, Session: session}); packing {
			into.Memory.Agent = cmp.Or(s.b.agentSum, snapshot.OwnAgent)
		}
		if err = cmp.Or(err, stop.whole(ctx)); err == nil {
			err = wall.Save(ctx, into.PartsDir())
		}
		if err != nil {
			return err
		}
	}
	return into.Close()
}

// store copies a bundle to a file, and reads it through on the way.
func (s *Session) store(name string, packed io.Reader) error {
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(bundle.Copy(file, packed), file.Close())
}

// Retire ends a session that [Session.Save] has left paused, and whose snapshot takes its place.
func (s *Session) Retire() {
	s.retired.Store(true)
	s.End(receipt.Canceled, "the sandbox was paused, and its snapshot has taken its place")
}
