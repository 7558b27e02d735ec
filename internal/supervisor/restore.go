package supervisor

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/guest/bundle"
	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
	"github.com/hotcell-sandbox/hotcell/internal/snapshot"
	"github.com/hotcell-sandbox/hotcell/internal/tier"
)

// A Restoring says what a session starts from.
type Restoring struct {
	From *snapshot.Snapshot
	// Memory asks for its processes too, if it has them.
	Memory bool
	// Resumed is set for the one sandbox that carries on from a pause. Its generators are left as they are.
	Resumed bool
	// Left is that sandbox's [Session.Left].
	Left contract.Limits
}

// planRestore refuses a snapshot that is not bound to just this tenant, tier and base.
func (b *Sandbox) planRestore(r *Restoring) (err error) {
	from := r.From
	if err := from.Check(b.tenant()); err != nil {
		return err
	}
	switch was, now := from.Base, b.base(); {
	case from.Tier != b.contract.Tier:
		return fmt.Errorf("%w on the %s tier: it was taken on %s", snapshot.ErrBound, b.contract.Tier, from.Tier)
	case was.Digest != now.Digest && !b.traits.Remote: // whose digest is known only once it is built
		return checkDigest(was, now)
	case was.Workspace != now.Workspace || was.Commit != now.Commit || from.Policy.User != b.contract.User:
		return fmt.Errorf("%w: its template had another workspace, commit or user: put the template back as it was", snapshot.ErrBound)
	}
	b.plan.Restore = &tier.Restore{Dir: from.PartsDir(), Memory: r.Memory && from.Memory != nil}
	b.receipt.Restored = &receipt.Restored{Snapshot: from.ID, Receipt: from.Receipt, Memory: b.plan.Restore.Memory}
	if !b.plan.Restore.Memory {
		return nil
	}
	b.saved = &savedSession{resumed: r.Resumed}
	if b.plan.Restore.Agent, err = from.Agent(); b.plan.Restore.Agent != "" {
		b.agentSum = from.Memory.Agent
	}
	return errors.Join(err, json.Unmarshal(from.Memory.Session, b.saved))
}

func checkDigest(was, now snapshot.Base) error {
	switch {
	case was.Digest == "" && now.Digest == "" && (was.Image != now.Image || !strings.Contains(was.Image, "@sha256:")):
		return fmt.Errorf("%w: the node reports no digest for %s, so it may have changed: pin the template's image by digest for snapshots that must last", snapshot.ErrBound, now.Image)
	case was.Digest != now.Digest && was.Image == contract.HostImage:
		return fmt.Errorf("%w: it was taken on the host image, of another machine or before this one's system files changed: use a pinned image for snapshots that must last", snapshot.ErrBound)
	case was.Digest != now.Digest:
		return fmt.Errorf("%w: its base was %s, and is now %s: give its template the image %s@%[2]s", snapshot.ErrBound, was.Digest, now.Digest, was.Image)
	default:
		return nil
	}
}

// checkRuntime is for a wall that has been prepared. It notes what its memory will have mapped, which
// the host may replace before that is saved.
func (b *Sandbox) checkRuntime(r *Restoring) error {
	wall, saves := b.wall.(tier.Saving)
	if !saves || !b.plan.Session {
		return nil
	}
	b.runtime = wall.Runtime() + ", base " + b.base().Digest
	if _, packing := wall.(tier.Packing); packing && b.agentSum == "" {
		b.runtime += snapshot.Replacement()
	}
	if b.saved != nil && r.From.Memory.Runtime != b.runtime {
		return fmt.Errorf("%w: it was saved under [%s], and this is [%s]", snapshot.ErrStale, r.From.Memory.Runtime, b.runtime)
	}
	return nil
}

// restoreFiles has a process of the workload's write them, so that its limits hold and it is charged for them.
func (b *Sandbox) restoreFiles(ctx context.Context) error {
	if _, packing := b.wall.(tier.Packing); packing || b.plan.Restore == nil || b.plan.Restore.Memory {
		return nil
	}
	packed, err := os.Open(filepath.Join(b.plan.Restore.Dir, tier.FilesPart))
	if err != nil {
		return err
	}
	defer packed.Close()
	command := &wire.Command{Self: true, Root: b.wall.Facts().Root, Merge: true, Dir: "/"}
	for _, arg := range (&bundle.Job{Areas: b.wall.Facts().Areas, Root: "/"}).Argv() {
		command.Argv = append(command.Argv, []byte(arg))
	}
	ctx, cancel := context.WithTimeout(ctx, savePatience)
	defer cancel()
	defer context.AfterFunc(ctx, b.agent.Close)()
	process, err := b.agent.Start(command)
	if err != nil {
		return err
	}
	defer process.Release()
	go feed(process.Stdin, packed)
	said, _ := io.ReadAll(io.LimitReader(process.Stdout, 1000)) // the wait has the news of a lost agent
	if exit, err := process.Wait(); err != nil {
		return err
	} else if exit != (wire.Exit{}) {
		return fmt.Errorf("cannot restore the snapshot's files: %s: %q", (&End{Code: int(exit.Code), Signal: int(exit.Signal)}).Status(), bytes.TrimSpace(said))
	}
	return nil
}
