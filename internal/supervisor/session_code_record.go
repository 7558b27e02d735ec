package supervisor

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/artifact"
	"github.com/hotcell-sandbox/hotcell/internal/audit"
	"github.com/hotcell-sandbox/hotcell/internal/interpreter"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
)

// A cellRecord is an [interpreter.Record] that goes to the audit log and the artifact store.
type cellRecord struct {
	s     *Session
	trail audit.Trail
	// number is among those of the session's commands.
	number   int64
	began    time.Time
	sums     tallies
	results  int
	recorded sync.Once
}

func (c codeSandbox) Record(ctx context.Context, in interpreter.Context, cell *interpreter.Cell) (interpreter.Record, error) {
	s := c.Session
	r := &cellRecord{s: s, trail: s.b.trail.For(ctx)}
	if err := r.trail.Ready(ctx); err != nil {
		return nil, err
	}
	// The session's end waits for the gate, and so finds the cell or is found by it.
	s.gate.RLock()
	defer s.gate.RUnlock()
	if err := s.State(); err != nil {
		return nil, err
	}
	r.number, r.began = s.commands.Add(1), time.Now()
	noted := audit.NewCell(r.number, string(in.Language), in.ID, cell.Code, cell.Env)
	if err := r.trail.Commit(audit.Event{Kind: audit.KindCell, Action: "started", User: s.account(s.b.contract.User).Name, Command: noted}); err != nil {
		r.trail.Record(r.event(interpreter.Exit{Outcome: receipt.Failed, Code: receipt.ExitFailure, Why: "it was not started: " + audit.ErrUnwritable.Error()}))
		return nil, err
	}
	var kills int64
	if r.number > 1 {
		kills = s.memoryKills()
	}
	s.mu.Lock()
	// Not while another runs, whose kernel may just have been killed.
	if len(s.cells) == 0 {
		s.killsBefore = kills
	}
	s.cells, s.ranCell = append(s.cells, r), true
	s.mu.Unlock()
	s.keepWatch()
	return r, nil
}

func (c codeSandbox) Changed(ctx context.Context, in interpreter.Context, how string) {
	c.b.trail.For(ctx).Record(audit.Event{Kind: audit.KindContext, Action: how, Subject: string(in.Language) + " " + in.ID})
}

func (r *cellRecord) event(exit interpreter.Exit) audit.Event {
	return exitEvent(r.number, r.began, exit.Outcome, exit.Code, exit.Why, &r.sums)
}

func (r *cellRecord) Output(fd int, data []byte) { _, _ = r.sums[fd].Write(data) } // it never fails

// Result keeps the forms of a result that are files in their own right.
func (r *cellRecord) Result(result *interpreter.Result) {
	r.results++
	for _, form := range [...]struct {
		extension string
		content   []byte
	}{{"png", result.PNG}, {"jpg", result.JPEG}, {"svg", []byte(result.SVG)}, {"pdf", result.PDF}} {
		if len(form.content) > 0 {
			name := fmt.Sprintf("cells/%d/%d.%s", r.number, r.results, form.extension)
			_, err := r.s.keep(r.trail, artifact.Result, name, bytes.NewReader(form.content))
			r.s.noteUnkept(name, err)
		}
	}
}

func (r *cellRecord) End(exit interpreter.Exit) {
	// The log tries again, and the caller is better off knowing.
	r.recorded.Do(func() { _ = r.trail.Commit(r.event(exit)) })
	s := r.s
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cells = slices.DeleteFunc(s.cells, func(other *cellRecord) bool { return other == r })
}

// endCode records the end of the cells that were running at the session's, and what it has kept.
func (s *Session) endCode() {
	s.mu.Lock()
	cells := slices.Clone(s.cells)
	s.mu.Unlock()
	for _, r := range cells {
		r.recorded.Do(func() { r.trail.Record(r.event(sandboxEnded)) })
	}
	s.closeShelf()
}
