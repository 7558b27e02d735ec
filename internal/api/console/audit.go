//go:build linux

package console

import (
	"cmp"
	"net/http"
	"net/url"
	"strings"

	"github.com/hotcell-sandbox/hotcell/internal/api/rest"
	"github.com/hotcell-sandbox/hotcell/internal/audit"
	"github.com/hotcell-sandbox/hotcell/internal/store"
)

// A search takes a text of maxSearch bytes, and reads mostScans pages of the log before it shows what it has.
const maxSearch, mostScans = 500, 5

func (v *visit) audit() error {
	form := el("form.search", attrs{"role", "search"},
		v.field("q", "Text", "in a command, path or host"), v.kinds(), v.field("sandbox", "Sandbox", ""), v.field("run_id", "Run id", ""),
		v.field("since", "Since", "2h, or a day"), v.field("until", "Until", ""), el("button.main", "Search"))
	events, next, err := v.search()
	if err != nil && rest.Status(err) == http.StatusBadRequest {
		send(v.w, http.StatusBadRequest, "Audit log", v.bar(), el("h1", "Audit log"), form, el("p.problem", sentence(err.Error())))
		return nil
	} else if err != nil {
		return err
	}
	list := el("ol.events.log")
	for i := range events {
		e := &events[i]
		from := el("p.from", when(v.tenant == "", el("span", e.Tenant)),
			when(e.Sandbox != "" && e.Tenant != "", link(pathOf(e.Tenant, "runs", e.Sandbox), e.Sandbox)), when(e.Key != "", el("span", e.Key)))
		list.AppendChild(entry(e, moment(e.Time, "2006-01-02 15:04:05"), el("div.what", describe(e), from)))
	}
	if len(events) == 0 {
		list = el("p.empty", map[bool]string{false: "No event matches.", true: "No event matches in this stretch of the log. There are older ones."}[next != ""])
	}
	return v.show("Audit log", el("div.title", el("h1", "Audit log"), el("span.quiet", "newest first, in UTC")), form, list, v.more("Older", next))
}

func (v *visit) search() (events []audit.Event, next string, _ error) {
	filter := store.Filter{Tenant: v.tenant, Sandbox: v.query("sandbox"), Run: v.query("run_id"), Backward: true}
	if wanted := strings.ToLower(v.query("q")); len(wanted) > maxSearch {
		return nil, "", rest.Malformed("the text is over %d bytes: search for a part of it", maxSearch)
	} else if wanted != "" {
		filter.Sift = func(e *audit.Event) bool { return e.Mentions(wanted) }
	}
	after, err := v.fleet.Store.Place(v.query("after"))
	if err = cmp.Or(err, filter.Narrow([]string{v.query("kind")}, v.query("since"), v.query("until"))); err != nil {
		return nil, "", err
	}
	page := store.Page{Last: after, More: true}
	for scans := 0; scans < mostScans && page.More && len(page.Events) == 0; scans++ {
		if page, err = v.fleet.Events(v.r.Context(), v.key.Tenant, filter, page.Last, 2*pageSize); err != nil {
			return nil, "", err
		}
	}
	if page.More {
		next = v.fleet.Store.Token(page.Last)
	}
	return page.Events, next, nil
}

func (v *visit) field(name, label, hint string) node {
	return el("label", label, el("input", attrs{"name", name, "value", v.query(name), "placeholder", hint}))
}

func (v *visit) kinds() node {
	choice := el("select", attrs{"name", "kind"}, el("option", attrs{"value", ""}, "any"))
	for _, kind := range audit.Kinds() {
		var chosen attrs
		if string(kind) == v.query("kind") {
			chosen = attrs{"selected", ""}
		}
		choice.AppendChild(el("option", chosen, string(kind)))
	}
	return el("label", "Kind", choice)
}

// runID links a caller's name for some work to all the events of that.
func (v *visit) runID(id string) node {
	return when(id != "", link(v.path("audit")+"?run_id="+url.QueryEscape(id), id))
}
