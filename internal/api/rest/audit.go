//go:build linux

package rest

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"

	"github.com/hotcell-sandbox/hotcell/internal/fleet"
	"github.com/hotcell-sandbox/hotcell/internal/store"
)

// Audit returns the handler that gives a tenant its own events, and the operator anyone's.
func Audit(f *fleet.Fleet) func(http.ResponseWriter, *http.Request, string) error {
	return func(w http.ResponseWriter, r *http.Request, tenant string) error {
		filter, err := filterOf(r, tenant)
		if err != nil {
			return err
		}
		limit, token, err := Paging(r)
		if err != nil {
			return err
		}
		after, err := f.Store.Place(token)
		if err != nil {
			return err
		}
		page, err := f.Events(r.Context(), tenant, filter, after, limit)
		if err != nil {
			return err
		}
		for i := 0; i < len(page.Events) && tenant != ""; i++ {
			page.Events[i].Seq = 0
		}
		next := f.Store.Token(page.Last)
		if w.Header().Set("X-Follow-Token", next); !page.More {
			next = ""
		}
		return ReplyPage(w, page.Events, next)
	}
}

func filterOf(r *http.Request, tenant string) (filter store.Filter, err error) {
	query := r.URL.Query()
	known := []string{"run_id", "sandbox", "kind", "since", "until", "order", "limit", "nextToken"}
	if tenant == "" {
		known, tenant = append(known, "tenant"), query.Get("tenant")
	}
	if err := CheckParameters(query, known...); err != nil {
		return filter, err
	}
	order := cmp.Or(query.Get("order"), "oldest")
	if order != "oldest" && order != "newest" {
		return filter, Errorf(http.StatusBadRequest, "order is oldest or newest")
	}
	filter = store.Filter{Tenant: tenant, Sandbox: query.Get("sandbox"), Run: query.Get("run_id"), Backward: order == "newest"}
	return filter, filter.Narrow(query["kind"], query.Get("since"), query.Get("until"))
}

// CheckParameters refuses a filter that would be overlooked, and so pass for an answer.
func CheckParameters(query url.Values, known ...string) error {
	for name := range query {
		if !slices.Contains(known, name) {
			return Errorf(http.StatusBadRequest, "the parameter %.40q is unknown: choose from %q", name, known)
		}
	}
	return nil
}
