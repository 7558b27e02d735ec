//go:build linux

package console

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"

	"github.com/hotcell-sandbox/hotcell/internal/audit"
	"github.com/hotcell-sandbox/hotcell/internal/store"
)

// timelineSize is the most events on a page.
const timelineSize = 500

// isOwn is false of the events that a look at a run adds to it.
func isOwn(e *audit.Event) bool {
	return (e.Kind != audit.KindArtifact || e.Action != "download") && (e.Kind != audit.KindFile || e.Action != "patch")
}

func (s *story) timeline() (node, error) {
	after, err := s.fleet.Store.Place(s.query("after"))
	if err != nil {
		return nil, err
	}
	page, err := s.fleet.Events(s.r.Context(), s.key.Tenant, store.Filter{Tenant: s.tenant, Sandbox: s.name(), Sift: isOwn}, after, timelineSize)
	if err != nil {
		return nil, err
	}
	var next string
	if page.More {
		next = s.fleet.Store.Token(page.Last)
	}
	// A sandbox can make any amount of one kind, and must not bury the others in that.
	only := el("p.only", el("span.quiet", "Search:"))
	for _, kind := range [...]audit.Kind{"", audit.KindCommand, audit.KindCell, audit.KindFile, audit.KindNetwork, audit.KindEffect} {
		query := url.Values{"sandbox": {s.name()}, "kind": {string(kind)}}
		only.AppendChild(link(s.path("audit")+"?"+query.Encode(), cmp.Or(string(kind), "all")))
	}
	return section("Timeline", only, s.list(page.Events), s.more("Later", next), when(after != 0, el("p.more", link(s.with("after", ""), "To the start")))), nil
}

// list puts the end of a command with its start, and a denial with those that repeat it.
func (s *story) list(events []audit.Event) node {
	if len(events) == 0 {
		return el("p.empty", "The log has no events of this run. They may have expired.")
	}
	// A connection is recorded when it ends, with the time of its start.
	slices.SortStableFunc(events, func(a, b audit.Event) int { return a.Time.Compare(b.Time) })
	list, open := el("ol.events"), map[int64]node{}
	for i := 0; i < len(events); i++ {
		e, first := &events[i], i
		if e.Exit != nil && open[e.Exit.Number] != nil {
			open[e.Exit.Number].AppendChild(ending(e, ""))
			delete(open, e.Exit.Number)
			continue
		}
		for e.Action == "denied" && i+1 < len(events) && events[i+1].Action == e.Action && slices.Equal(events[i+1].Details(), e.Details()) {
			i++
		}
		body := el("div.what", describe(e), when(i > first, el("p.quiet", fmt.Sprint(i-first+1, " times"))), s.plotOf(e), s.otherRun(e))
		if e.Command != nil && e.Kind != audit.KindRefusal {
			open[e.Command.Number] = body
		}
		list.AppendChild(entry(e, moment(e.Time, "15:04:05.000"), body))
	}
	return list
}

// otherRun links to the part of a sandbox's life that ended with a pause.
func (s *story) otherRun(e *audit.Event) node {
	return when(e.Kind == audit.KindReceipt && e.Subject != s.ID, el("p", link(s.path("runs", e.Subject), "The plots, files and receipt of that part")))
}
