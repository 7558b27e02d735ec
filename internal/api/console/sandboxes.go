//go:build linux

package console

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/api/rest"
	"github.com/hotcell-sandbox/hotcell/internal/fleet"
	"github.com/hotcell-sandbox/hotcell/internal/state"
	"github.com/hotcell-sandbox/hotcell/internal/store"
)

// mostMetadata is how many of a sandbox's pairs its row shows.
const mostMetadata = 4

func (v *visit) sandboxes() error {
	page, running, err := v.fleet.Search(v.r.Context(), v.tenant, fleet.Search{After: v.query("after"), Backward: true, Limit: pageSize + 1})
	if err != nil {
		return err
	}
	var next string
	if len(page) > pageSize {
		page, next = page[:pageSize], page[pageSize-1].Position()
	}
	var ids []string
	for _, s := range page {
		if !s.Paused {
			ids = append(ids, s.ID)
		}
	}
	uses, err := v.fleet.LatestUses(v.r.Context(), v.tenant, ids)
	if err != nil {
		return err
	}
	rows := table("Sandbox", "State", "Processor", "Memory", "Disk", "")
	for _, s := range page {
		standing := []node{badge("running"), el("small", "for "+span(time.Since(s.Started))+", "+span(time.Until(s.Deadline))+" left")}
		if s.Paused {
			standing = []node{badge("paused")}
		}
		var cpu, memory, disk node
		if use, known := uses[s.ID]; known {
			cpu, memory, disk = gauges(&use)
		}
		rows.add(v.nameOf(&s), standing, cpu, memory, disk, v.killButton(s.ID))
	}
	follow := link(v.with("follow", "1"), "Refresh every 5 s")
	if v.query("follow") != "" {
		v.w.Header().Set("Refresh", "5")
		follow = link(v.with("follow", ""), "Stop refreshing")
	}
	return v.show("Sandboxes",
		el("div.title", el("h1", "Sandboxes"), el("span.quiet", fmt.Sprint(running, " running")), follow),
		rows.or("No sandbox is live. Those that have ended are under Runs."), v.more("Older", next))
}

func (v *visit) nameOf(s *fleet.Summary) []node {
	lines := []node{link(v.path("runs", s.ID), el("code", s.ID)), el("small", clip(s.Template, 80)+" on "+string(s.Tier))}
	keys := slices.Sorted(maps.Keys(s.Metadata))
	for _, key := range keys[:min(len(keys), mostMetadata)] {
		lines = append(lines, el("small", clip(key, 40)+" = "+clip(s.Metadata[key], 80)))
	}
	return append(lines, when(len(keys) > mostMetadata, el("small", fmt.Sprint("and ", len(keys)-mostMetadata, " more"))))
}

func gauges(u *fleet.Use) (cpu, memory, disk node) {
	return gauge(u.CPU, fmt.Sprintf("%.0f%% of %d", 100*u.CPU, u.Processors)), sizeGauge(u.Memory, u.MemoryLimit), sizeGauge(u.Disk, u.DiskLimit)
}

func (v *visit) killButton(sandbox string) node {
	return action("Kill", "Its processes and files are destroyed.", v.path("runs", sandbox, "kill"))
}

func (v *visit) kill() error {
	if errors.Is(v.fleet.Health(), state.ErrContained) {
		return rest.Errorf(http.StatusConflict, "it is frozen, and is kept as evidence until `hotcell contain --lift`")
	}
	b, err := v.fleet.Get(v.r.Context(), v.tenant, v.r.PathValue("id"))
	if err != nil {
		return err
	}
	b.KillBy(v.key.ID + ", in the console")
	if err := b.Moved(); err != nil {
		return err
	}
	return v.goTo(v.path())
}

func (v *visit) runs() error {
	page, next, err := v.fleet.Runs(v.r.Context(), v.tenant, pageSize, v.query("after"))
	if err != nil {
		return err
	}
	rows := table("Run", "Outcome", "Started", "Lasted", "Run id")
	for _, run := range page {
		rows.add([]node{link(pathToRun(&run), el("code", cmp.Or(run.Sandbox, run.ID))), el("small", clip(run.Template, 80))},
			[]node{outcomeOf(&run), el("small", clip(run.Reason, 200))}, moment(run.Started, dayAndTime), lengthOf(&run), v.runID(run.RunID))
	}
	return v.show("Runs", el("h1", "Runs"), rows.or("Nothing has run here yet."), v.more("Older", next))
}

func outcomeOf(run *store.Run) node { return badge(cmp.Or(run.Outcome, "running")) }

func lengthOf(run *store.Run) string {
	if run.Ended.IsZero() {
		return span(time.Since(run.Started))
	}
	return span(run.Ended.Sub(run.Started))
}
