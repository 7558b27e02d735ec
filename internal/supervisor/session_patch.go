package supervisor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"

	"github.com/hotcell-sandbox/hotcell/internal/audit"
	"github.com/hotcell-sandbox/hotcell/internal/printable"
)

// mostPatches bounds those that are being made or read, each of which takes the host's disk.
const mostPatches = 2

// ErrNoWorkspace is the answer of a session that has nothing to make a patch of.
var ErrNoWorkspace = errors.New("the sandbox started from no workspace or repository, so there is nothing to compare with")

// Patch returns what has changed in the workspace so far, which must be closed. Each change
// that it leaves out has a line at its start, which git passes over.
func (s *Session) Patch(ctx context.Context) (_ io.ReadCloser, err error) {
	trail := s.b.trail.For(ctx)
	if s.b.plan.Workspace == nil {
		return nil, ErrNoWorkspace
	} else if err := trail.Ready(ctx); err != nil {
		return nil, err
	} else if err := s.take(&s.patches, mostPatches, "patches on their way"); err != nil {
		return nil, err
	}
	made, err := s.compareFrozen(ctx)
	if err != nil {
		s.give(&s.patches)
		return nil, cmp.Or(s.State(), gone(err))
	}
	var notes strings.Builder
	for _, skip := range made.Skipped {
		fmt.Fprintf(&notes, "# left out %.200q: %s\n", skip.Path, printable.Text(skip.Reason))
	}
	for _, line := range made.warnings(len(made.Stale)) {
		fmt.Fprintf(&notes, "# %s\n", line)
	}
	p := &livePatch{io.MultiReader(strings.NewReader(notes.String()), made.content()), sync.OnceValue(func() error {
		defer s.give(&s.patches)
		return made.file.Close()
	})}
	if err := trail.Commit(audit.Event{Kind: audit.KindFile, Action: "patch", Size: &made.Bytes, SHA256: made.sum}); err != nil {
		return nil, errors.Join(err, p.Close())
	}
	return p, nil
}

// compareFrozen holds the workload still, so that the patch is of one moment. The host's checks
// do not rest on that: a file that changes all the same makes the patch fail.
func (s *Session) compareFrozen(ctx context.Context) (*madePatch, error) {
	s.gate.Lock()
	defer s.gate.Unlock()
	if err := s.State(); err != nil {
		return nil, err
	}
	// The session's end waits for the gate.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.Live(), cancel)()
	freeze := s.freeze
	if s.b.wall.Facts().FreezesAgent {
		freeze = s.freezeBySignals // the agent has the patch to send
	}
	defer func() { _ = freeze(false) }() // it fails only in a sandbox that is gone
	if err := freeze(true); err != nil {
		return nil, fmt.Errorf("cannot freeze the sandbox: %w", err)
	}
	return s.b.compare(ctx)
}

type livePatch struct {
	io.Reader
	close func() error
}

func (p *livePatch) Close() error { return p.close() }
