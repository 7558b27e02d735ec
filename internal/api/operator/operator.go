//go:build linux

// Package operator serves the routes behind the operator's key: tenants, the whole audit log,
// and metrics. The OpenAPI file of package native describes them too.
package operator

import (
	"io"
	"net/http"

	"github.com/hotcell-sandbox/hotcell/internal/api/rest"
	"github.com/hotcell-sandbox/hotcell/internal/fleet"
	"github.com/hotcell-sandbox/hotcell/internal/store"
	"github.com/hotcell-sandbox/hotcell/internal/telemetry"
)

type api struct{ *fleet.Fleet }

// Routes returns them all. None is given a tenant.
func Routes(f *fleet.Fleet) []rest.Route {
	a := api{f}
	return []rest.Route{
		{Pattern: "GET /metrics", Handle: a.metrics},
		{Pattern: "GET /hotcell/v1/operator/audit", Handle: rest.Audit(f)},
		{Pattern: "GET /hotcell/v1/tenants", Handle: a.tenants},
		{Pattern: "POST /hotcell/v1/tenants", Handle: a.create},
		{Pattern: "DELETE /hotcell/v1/tenants/{name}", Handle: a.erase},
	}
}

func (a api) metrics(w http.ResponseWriter, r *http.Request, _ string) error {
	gauges, err := a.Gauges(r.Context())
	if err == nil {
		w.Header().Set("Content-Type", telemetry.ContentType)
		_, _ = io.WriteString(w, a.Metrics.Text(gauges)) // a client that has gone cannot be told
	}
	return err
}

func (a api) tenants(w http.ResponseWriter, r *http.Request, _ string) error {
	all, err := a.Store.Tenants(r.Context())
	if err != nil {
		return err
	}
	return rest.Reply(w, http.StatusOK, all)
}

func (a api) create(w http.ResponseWriter, r *http.Request, _ string) error {
	var body map[string]any
	if err := rest.Decode(r, &body); err != nil {
		return err
	}
	// A quota that was overlooked here would bind nobody.
	name, named := body["name"].(string)
	if !named || len(body) > 1 {
		return rest.Malformed(`the body is {"name": "NAME"} and no more: a tenant's policy is in the server's config`)
	}
	key, secret, err := a.Store.CreateTenant(r.Context(), name)
	if err != nil {
		return err
	}
	return rest.Reply(w, http.StatusCreated, struct {
		store.Tenant
		KeyID string `json:"key_id"`
		Key   string `json:"key"`
	}{store.Tenant{Name: name, Created: key.Created}, key.ID, secret})
}

func (a api) erase(w http.ResponseWriter, r *http.Request, _ string) error {
	if err := a.Erase(r.Context(), r.PathValue("name")); err != nil {
		return err
	}
	return rest.Reply(w, http.StatusNoContent, nil)
}
