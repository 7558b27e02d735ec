//go:build linux

package console

import (
	"cmp"
	"errors"
	"net/http"

	"github.com/hotcell-sandbox/hotcell/internal/api/rest"
	"github.com/hotcell-sandbox/hotcell/internal/artifact"
	"github.com/hotcell-sandbox/hotcell/internal/audit"
	"github.com/hotcell-sandbox/hotcell/internal/cluster"
	"github.com/hotcell-sandbox/hotcell/internal/store"
)

// A story is a run, with what it has left.
type story struct {
	*visit
	store.Run
	left artifact.Run
	// unread is why that is not known, if it is not.
	unread error
	// isAlive and isPaused are of its sandbox, which a pause makes outlast a run.
	isAlive, isPaused bool
}

func (v *visit) story() (*story, error) {
	run, err := v.fleet.FindRun(v.r.Context(), v.tenant, v.r.PathValue("id"))
	if err != nil {
		return nil, err
	}
	s := &story{visit: v, Run: run}
	s.left, s.unread = v.fleet.Left(v.r.Context(), &run)
	return s, nil
}

// name is what the log knows it by.
func (s *story) name() string { return cmp.Or(s.Sandbox, s.ID) }

func (s *story) isRunning() bool { return s.isAlive && !s.isPaused && s.Ended.IsZero() }

func pathToRun(run *store.Run, parts ...string) string {
	id := run.ID
	if run.Tenant == audit.LocalTenant {
		id = cmp.Or(run.Sandbox, id)
	}
	return pathOf(run.Tenant, append([]string{"runs", id}, parts...)...)
}

func (v *visit) run() error {
	s, err := v.story()
	if err != nil {
		return err
	}
	b, err := v.fleet.Locate(v.r.Context(), v.tenant, s.Sandbox)
	if b != nil {
		s.isAlive, s.isPaused = true, b.State() != nil
	} else if errors.As(err, new(*cluster.Elsewhere)) {
		latest, err := v.fleet.FindRun(v.r.Context(), v.tenant, s.Sandbox)
		s.isAlive, s.isPaused = true, err == nil && !latest.Ended.IsZero()
	}
	standing := outcomeOf(&s.Run)
	if s.isAlive {
		standing = badge(map[bool]string{false: "running", true: "paused"}[s.isPaused])
	}
	content := []node{
		el("div.title", el("h1", el("code", s.name())), standing, when(s.isAlive, v.killButton(s.Sandbox))),
		facts("Started", moment(s.Started, dayAndTime), "Lasted", lengthOf(&s.Run), "Template", s.Template, "Run id", v.runID(s.RunID), "Ended because", s.Reason),
	}
	parts := []func() (node, error){s.use, s.timeline, s.effects, s.grants, s.patch, s.files, s.receipt}
	if v.query("after") != "" {
		parts = parts[1:2]
	} else if v.query("effects") != "" {
		parts = parts[2:3]
	}
	for _, part := range parts {
		// What can be shown is, so that a lost artifact hides no timeline.
		shown, err := part()
		if err != nil {
			if shown = problem(&v.key, err); rest.Status(err) >= http.StatusInternalServerError {
				v.fleet.Logger.Error("cannot show a part of a run", "run", s.ID, "error", err)
			}
		}
		content = append(content, shown)
	}
	return v.show(s.name(), content...)
}

func (s *story) use() (node, error) {
	if !s.isRunning() {
		return nil, nil
	}
	uses, err := s.fleet.LatestUses(s.r.Context(), s.tenant, []string{s.Sandbox})
	use, known := uses[s.Sandbox]
	if !known {
		return nil, err
	}
	cpu, memory, disk := gauges(&use)
	return facts("Processor", cpu, "Memory", memory, "Disk", disk), nil
}
