//go:build linux

package console

import (
	"cmp"
	"net/http"
	"slices"

	"github.com/hotcell-sandbox/hotcell/internal/api/rest"
	"github.com/hotcell-sandbox/hotcell/internal/artifact"
	"github.com/hotcell-sandbox/hotcell/internal/audit"
	"github.com/hotcell-sandbox/hotcell/internal/store"
)

// A story is a run, with what it has left.
type story struct {
	*visit
	store.Run
	left artifact.Run
}

func (v *visit) story() (*story, error) {
	run, err := v.fleet.FindRun(v.r.Context(), v.tenant, v.r.PathValue("id"))
	if err != nil {
		return nil, err
	}
	left, err := v.fleet.Left(v.r.Context(), &run)
	return &story{v, run, left}, err
}

// name is what the log knows it by.
func (s *story) name() string { return cmp.Or(s.Sandbox, s.ID) }

func (s *story) isLive() bool { return s.Sandbox != "" && s.Ended.IsZero() }

func (v *visit) run() error {
	s, err := v.story()
	if err != nil {
		return err
	}
	content := []node{
		el("div.title", el("h1", el("code", s.name())), outcomeOf(&s.Run), when(s.isLive(), v.killButton(s.Sandbox))),
		facts("Started", moment(s.Started, dayAndTime), "Lasted", lengthOf(&s.Run), "Template", s.Template, "Run id", v.runID(s.RunID), "Ended because", s.Reason),
	}
	parts := []func() (node, error){s.use, s.timeline, s.effects, s.grants, s.patch, s.files, s.receipt}
	if v.query("after") != "" {
		parts = parts[1:2]
	}
	for _, part := range parts {
		// What can be shown is, so that a lost artifact hides no timeline.
		shown, err := part()
		if err != nil && rest.Status(err) < http.StatusInternalServerError {
			shown = el("p.problem", sentence(err.Error()))
		} else if err != nil {
			v.fleet.Logger.Error("cannot show a part of a run", "run", s.ID, "error", err)
			shown = el("p.problem", "A part of this run cannot be read. The server's log says why.")
		}
		content = append(content, shown)
	}
	return v.show(s.name(), content...)
}

func (s *story) use() (node, error) {
	if !s.isLive() {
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

// timelineSize is the most events on a page.
const timelineSize = 500

func (s *story) timeline() (node, error) {
	after, err := s.fleet.Store.Place(s.query("after"))
	if err != nil {
		return nil, err
	}
	// Each look at this page adds downloads, which were not the sandbox's doing.
	isOwn := func(e *audit.Event) bool { return e.Kind != audit.KindArtifact || e.Action != "download" }
	page, err := s.fleet.Events(s.r.Context(), s.key.Tenant, store.Filter{Tenant: s.tenant, Sandbox: s.name(), Sift: isOwn}, after, timelineSize)
	if err != nil {
		return nil, err
	}
	// A connection is recorded when it ends, with the time of its start.
	slices.SortStableFunc(page.Events, func(a, b audit.Event) int { return a.Time.Compare(b.Time) })
	list, open := el("ol.events"), map[int64]node{}
	for i := range page.Events {
		e := &page.Events[i]
		if e.Exit != nil && open[e.Exit.Number] != nil {
			open[e.Exit.Number].AppendChild(ending(e, ""))
			delete(open, e.Exit.Number)
			continue
		}
		body := el("div.what", describe(e), s.plotOf(e), s.otherRun(e))
		if e.Command != nil && e.Kind != audit.KindRefusal {
			open[e.Command.Number] = body
		}
		list.AppendChild(entry(e, moment(e.Time, "15:04:05.000"), body))
	}
	if list.FirstChild == nil {
		list = el("p.empty", "The log has no events of this run. They may have expired.")
	}
	var next string
	if page.More {
		next = s.fleet.Store.Token(page.Last)
	}
	return section("Timeline", list, s.more("Later", next), when(after != 0, el("p.more", link(s.with("after", ""), "To the start")))), nil
}

// otherRun links to the part of a sandbox's life that ended with a pause.
func (s *story) otherRun(e *audit.Event) node {
	return when(e.Kind == audit.KindReceipt && e.Subject != s.ID, el("p", link(s.path("runs", e.Subject), "The receipt and the files of that part")))
}
