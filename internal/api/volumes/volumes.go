//go:build linux

// Package volumes is E2B's API for volumes: the routes that make and delete them, behind
// a tenant's key, and those for their content, behind each one's token.
package volumes

import (
	"context"
	"net/http"

	"github.com/hotcell-sandbox/hotcell/internal/api/rest"
	"github.com/hotcell-sandbox/hotcell/internal/fleet"
	"github.com/hotcell-sandbox/hotcell/internal/volume"
)

type api struct{ fleet *fleet.Fleet }

// Routes returns those behind a tenant's key.
func Routes(f *fleet.Fleet) []rest.Route {
	a := api{f}
	return []rest.Route{
		{Pattern: "POST /volumes", Handle: at(f.MakeHome, a.create)},
		{Pattern: "GET /volumes", Handle: at(f.AtHome, a.list)},
		{Pattern: "GET /volumes/{volume}", Handle: at(f.AtHome, a.describe)},
		{Pattern: "DELETE /volumes/{volume}", Handle: at(f.AtHome, a.delete)},
	}
}

type handler = func(w http.ResponseWriter, r *http.Request, tenant string) error

// at has a request handled by the replica that has the tenant's volumes.
func at(home func(context.Context, string, fleet.Belonging) error, handle handler) handler {
	return func(w http.ResponseWriter, r *http.Request, tenant string) error {
		if err := home(r.Context(), tenant, fleet.Volumes); err != nil {
			return err
		}
		return handle(w, r, tenant)
	}
}

type description struct {
	ID    string `json:"volumeID"`
	Name  string `json:"name"`
	Token string `json:"token,omitempty"`
}

func reply(w http.ResponseWriter, status int, v *volume.Volume, err error) error {
	if err != nil {
		return withStatus(err)
	}
	return rest.Reply(w, status, description{v.ID, v.Name, v.Token})
}

func (a api) create(w http.ResponseWriter, r *http.Request, tenant string) error {
	var body struct {
		Name string `json:"name"`
	}
	if err := rest.Decode(r, &body); err != nil {
		return err
	}
	v, err := a.fleet.CreateVolume(r.Context(), tenant, body.Name)
	return reply(w, http.StatusCreated, v, err)
}

func (a api) describe(w http.ResponseWriter, r *http.Request, tenant string) error {
	v, err := a.fleet.Volume(tenant, r.PathValue("volume"))
	return reply(w, http.StatusOK, v, err)
}

func (a api) list(w http.ResponseWriter, _ *http.Request, tenant string) error {
	all := []description{}
	for _, v := range a.fleet.Volumes(tenant) {
		all = append(all, description{ID: v.ID, Name: v.Name})
	}
	return rest.Reply(w, http.StatusOK, all)
}

func (a api) delete(w http.ResponseWriter, r *http.Request, tenant string) error {
	if err := a.fleet.DeleteVolume(r.Context(), tenant, r.PathValue("volume")); err != nil {
		return withStatus(err)
	}
	return rest.Reply(w, http.StatusNoContent, nil)
}
