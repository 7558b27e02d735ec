package supervisor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
	"github.com/hotcell-sandbox/hotcell/internal/stream"
	"github.com/hotcell-sandbox/hotcell/internal/tier"
)

// A stop is the steps by which a sandbox has been brought to stand still, so that it can be saved.
type stop struct {
	s    *Session
	undo []func() error
	// isWhole is set once the agent has been stopped too.
	isWhole bool
	speak   func()
}

// stop stops the workload and then calls then. Even after an error, the result must be undone. The gate is locked.
func (s *Session) stop(ctx context.Context, then func(*stop) error) (t *stop, err error) {
	t = &stop{s: s}
	freeze := s.freeze
	switch s.b.wall.(type) {
	case tier.Packing:
		if err := t.whole(ctx); err != nil {
			return t, err
		}
		return t, then(t)
	case tier.Saving:
		freeze = s.b.agent.Freeze // the agent has the files to send
	}
	t.undo = append(t.undo, func() error { return freeze(false) })
	if err := freeze(true); err != nil {
		return t, fmt.Errorf("cannot freeze the sandbox: %w", err)
	}
	return t, then(t)
}

// whole stops a wall that is [tier.Saving], with nothing left on the way to or from its agent.
func (t *stop) whole(ctx context.Context) error {
	if t.isWhole {
		return nil
	}
	speak, err := t.s.b.agent.Hush()
	if err != nil {
		return err
	}
	t.undo = append(t.undo, func() error { speak(); return nil })
	goOn, err := t.s.b.wall.(tier.Saving).Stop(ctx)
	if err == nil {
		t.undo, t.isWhole, t.speak = append(t.undo, goOn), true, speak
	}
	return err
}

// goOn undoes a stop. A sandbox that cannot go on ends.
func (s *Session) goOn(t *stop) {
	var failure error
	for _, undo := range slices.Backward(t.undo) {
		failure = errors.Join(failure, undo())
	}
	if failure != nil {
		go s.End(receipt.Failed, "the sandbox did not go on after it was stopped: "+failure.Error())
	}
}

// cutShort is in place of [Sandbox.terminate] for a sandbox that must not go on from its stop. Nothing
// more comes out of it.
func (s *Session) cutShort() {
	b := s.b
	b.enter(receipt.Stopping)
	b.cut = true
	b.agent.Close()
	_ = b.wall.Destroy() // it is tried again, and reported
	if s.stopped.isWhole {
		s.stopped.speak() // or the requests that wait would for ever
	}
}

// pack gives receive a bundle of a sandbox that is stopped. It can be no larger than the limits allow for.
func (s *Session) pack(ctx context.Context, areas *wire.Areas, receive func(io.Reader) error) error {
	const eachItem, slack = 1 << 10, 64 << 20
	most := int64(s.limits.Disk) + s.b.wall.Facts().Copy.Bytes + (int64(s.limits.Inodes)+int64(len(s.b.wall.Facts().Copy.Stamps)))*eachItem + slack
	bounded := func(packed io.Reader) error {
		limited := &io.LimitedReader{R: stream.Cancelable(ctx, packed), N: most}
		if err := receive(limited); limited.N > 0 {
			return err
		}
		return fmt.Errorf("its files come to more than its disk limit of %s", s.limits.Disk)
	}
	if wall, ok := s.b.wall.(tier.Packing); ok {
		return wall.Pack(ctx, areas, bounded)
	}
	return s.b.agent.Pack(areas, bounded)
}
