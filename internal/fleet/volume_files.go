//go:build linux

package fleet

import (
	"cmp"
	"context"
	"io"

	"github.com/hotcell-sandbox/hotcell/internal/audit"
	"github.com/hotcell-sandbox/hotcell/internal/volume"
)

// volumeTurns bounds what one tenant does to its volumes at once. Any operation may
// take a process, and a listing is kept in memory.
type volumeTurns struct{ operations, listings chan struct{} }

const mostOperations, mostListings = 64, 2

// VolumeFiles is one request's use of a volume's content. It records each transfer and change.
type VolumeFiles struct {
	ctx    context.Context
	fleet  *Fleet
	tenant *tenant
	volume *volume.Volume
}

// UseVolume serves a caller who has shown a volume's token, when it is their turn.
func (f *Fleet) UseVolume(ctx context.Context, v *volume.Volume, listing bool, use func(*VolumeFiles) error) error {
	kept, _ := f.volumes.turns.LoadOrStore(v.Tenant, volumeTurns{make(chan struct{}, mostOperations), make(chan struct{}, mostListings)})
	tokens := kept.(volumeTurns).operations
	if listing {
		tokens = kept.(volumeTurns).listings
	}
	done, err := takeTurn(ctx, tokens)
	if err != nil {
		return err
	}
	defer done()
	return use(&VolumeFiles{ctx, f, f.asking(ctx, v.Tenant), v})
}

// record returns once an operation is in the log, with its failure if it had one.
func (c *VolumeFiles) record(action string, p volume.Path, content *audit.Tally, failure error) error {
	e := audit.Event{Kind: audit.KindFile, Action: action, Subject: c.volume.Name + ":" + string(p)}
	if failure != nil {
		e.Reason = failure.Error()
	}
	if content != nil {
		passed := content.Content()
		e.Size, e.SHA256 = &passed.Size, passed.SHA256
	}
	return cmp.Or(failure, c.fleet.trail(c.tenant).For(c.ctx).Commit(e))
}

func (c *VolumeFiles) change(action string, p volume.Path, content *audit.Tally, do func() (volume.Entry, error)) (volume.Entry, error) {
	if err := c.fleet.mayChangeVolumes(c.ctx, c.tenant); err != nil {
		return volume.Entry{}, err
	}
	entry, err := do()
	return entry, c.record(action, p, content, err)
}

// Stat is that of [volume.Volume].
func (c *VolumeFiles) Stat(p volume.Path) (volume.Entry, error) { return c.volume.Stat(p) }

// List is that of [volume.Volume].
func (c *VolumeFiles) List(p volume.Path, depth int) ([]volume.Entry, error) {
	return c.volume.List(p, depth)
}

// Read is that of [volume.Volume].
func (c *VolumeFiles) Read(p volume.Path, out io.Writer) error {
	if err := c.fleet.trail(c.tenant).Ready(c.ctx); err != nil {
		return err
	}
	var tally audit.Tally
	return c.record("download", p, &tally, c.volume.Read(p, io.MultiWriter(whileAsked{c.ctx}, out, &tally)))
}

// Write is that of [volume.Volume].
func (c *VolumeFiles) Write(p volume.Path, m volume.Metadata, replace bool, content io.Reader) (volume.Entry, error) {
	var tally audit.Tally
	return c.change("upload", p, &tally, func() (volume.Entry, error) {
		return c.volume.Write(p, m, replace, io.TeeReader(content, io.MultiWriter(whileAsked{c.ctx}, &tally)))
	})
}

// MakeDir is that of [volume.Volume].
func (c *VolumeFiles) MakeDir(p volume.Path, m volume.Metadata, parents bool) (volume.Entry, error) {
	return c.change("mkdir", p, nil, func() (volume.Entry, error) { return c.volume.MakeDir(p, m, parents) })
}

// Update is that of [volume.Volume].
func (c *VolumeFiles) Update(p volume.Path, m volume.Metadata) (volume.Entry, error) {
	return c.change("metadata", p, nil, func() (volume.Entry, error) { return c.volume.Update(p, m) })
}

// Remove is that of [volume.Volume].
func (c *VolumeFiles) Remove(p volume.Path) error {
	_, err := c.change("remove", p, nil, func() (volume.Entry, error) { return volume.Entry{}, c.volume.Remove(p) })
	return err
}

// whileAsked ends a transfer with its request, as when the tenant is erased.
type whileAsked struct{ ctx context.Context }

func (w whileAsked) Write(p []byte) (int, error) {
	if w.ctx.Err() != nil {
		return 0, interrupted(w.ctx)
	}
	return len(p), nil
}
