//go:build linux

// Package e2b is the control plane of E2B's API, in both its generations: sandboxes,
// their network, metrics and logs, templates and secrets. It translates, and decides nothing.
package e2b

import (
	"net/http"

	"github.com/hotcell-sandbox/hotcell/internal/api/rest"
	"github.com/hotcell-sandbox/hotcell/internal/fleet"
)

// envdVersion is the first that makes E2B's clients use all that is served.
const envdVersion = "0.6.4"

// clientID means nothing, but E2B's Python client needs one.
const clientID = "hotcell"

type api struct {
	fleet *fleet.Fleet
	// privatePorts is set where every sandbox's ports need its traffic token.
	privatePorts bool
}

type handler = func(http.ResponseWriter, *http.Request, string) error

// Routes returns the control plane. With privatePorts, it says of each sandbox that
// it takes no public traffic.
func Routes(f *fleet.Fleet, privatePorts bool) []rest.Route {
	a := &api{f, privatePorts}
	var routes []rest.Route
	add := func(handle handler, patterns ...string) {
		for _, pattern := range patterns {
			routes = append(routes, rest.Route{Pattern: pattern, Handle: handle})
		}
	}
	add(a.create(firstTimeout), "POST /sandboxes")
	add(a.create(defaultTimeout), "POST /v2/sandboxes")
	add(a.listRunning, "GET /sandboxes")
	add(a.list, "GET /v2/sandboxes")
	add(a.latestMetrics, "GET /sandboxes/metrics")
	add(a.on(a.describe), "GET /sandboxes/{id}")
	add(a.on(kill), "DELETE /sandboxes/{id}")
	add(a.on(connect), "POST /sandboxes/{id}/connect", "POST /v2/sandboxes/{id}/connect")
	add(a.on(resume), "POST /sandboxes/{id}/resume")
	add(a.on(pause), "POST /sandboxes/{id}/pause")
	add(a.on(setTimeout), "POST /sandboxes/{id}/timeout")
	add(a.on(refresh), "POST /sandboxes/{id}/refreshes")
	add(a.on(setNetwork), "PUT /sandboxes/{id}/network")
	add(a.on(metrics), "GET /sandboxes/{id}/metrics")
	add(a.on(logs), "GET /sandboxes/{id}/logs")
	add(a.on(logEntries), "GET /v2/sandboxes/{id}/logs")
	add(a.templates, "GET /templates")
	add(a.templateByName, "GET /templates/aliases/{name...}")
	add(a.createSecret, "POST /secrets")
	add(a.listSecrets, "GET /secrets")
	add(a.describeSecret, "GET /secrets/{secret}")
	add(a.updateSecret, "POST /secrets/{secret}")
	add(a.deleteSecret, "DELETE /secrets/{secret}")

	add(a.on(fork), "POST /sandboxes/{id}/fork")
	add(a.on(takeSnapshot), "POST /sandboxes/{id}/snapshots")
	add(a.snapshots, "GET /snapshots")
	add(a.deleteTemplate, "DELETE /templates/{name...}")
	add(a.announceBuild, "POST /v3/templates")
	add(a.startBuild, "POST /v2/templates/{name}/builds/{build}")
	add(a.tag, "POST /templates/tags")
	add(a.untag, "DELETE /templates/tags")
	add(a.publish, "PATCH /v2/templates/{name...}", "PATCH /templates/{name...}")
	// One pattern for all, since their own would conflict with that of an alias.
	add(a.beneathTemplate, "GET /templates/{name}/{rest...}")
	return routes
}

// on finds the tenant's sandbox that the path names.
func (a *api) on(handle func(http.ResponseWriter, *http.Request, *fleet.Sandbox) error) handler {
	return func(w http.ResponseWriter, r *http.Request, tenant string) error {
		b, err := a.fleet.Get(r.Context(), tenant, r.PathValue("id"))
		if err != nil {
			return err
		}
		return handle(w, r, b)
	}
}
