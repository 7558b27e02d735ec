//go:build linux

// Package native serves what E2B's API lacks, under /hotcell/v1/: one-shot runs under a
// whole contract, receipts, artifacts, grants, effects and the audit log. openapi.json describes it.
package native

import (
	_ "embed"
	"io"
	"net/http"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/api/rest"
	"github.com/hotcell-sandbox/hotcell/internal/artifact"
	"github.com/hotcell-sandbox/hotcell/internal/fleet"
	"github.com/hotcell-sandbox/hotcell/internal/store"
)

//go:embed openapi.json
var description string

type api struct{ *fleet.Fleet }

// Routes returns those of a tenant.
func Routes(f *fleet.Fleet) []rest.Route {
	a := api{f}
	return append([]rest.Route{
		{Pattern: "GET /hotcell/v1/openapi.json", Handle: document(description)},
		{Pattern: "GET /hotcell/v1/contract.schema.json", Handle: document(contract.Schema)},
		{Pattern: "POST /hotcell/v1/runs", Handle: a.run},
		{Pattern: "GET /hotcell/v1/runs", Handle: a.list},
		{Pattern: "GET /hotcell/v1/runs/{id}/receipt", Handle: a.receipt},
		{Pattern: "GET /hotcell/v1/runs/{id}/artifacts", Handle: a.artifacts},
		{Pattern: "GET /hotcell/v1/runs/{id}/artifacts/{sha256}", Handle: a.artifact},
		{Pattern: "GET /hotcell/v1/runs/{id}/patch", Handle: a.patch},
		{Pattern: "GET /hotcell/v1/templates/{name...}", Handle: a.template},
		{Pattern: "GET /hotcell/v1/snapshots", Handle: a.snapshots},
		{Pattern: "GET /hotcell/v1/audit", Handle: rest.Audit(f)},
		{Pattern: "GET /hotcell/v1/signing-keys", Handle: a.keys},
	}, a.brokerRoutes()...)
}

func document(text string) func(http.ResponseWriter, *http.Request, string) error {
	return func(w http.ResponseWriter, _ *http.Request, _ string) error {
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, text) // a client that has gone cannot be told
		return nil
	}
}

func (a api) list(w http.ResponseWriter, r *http.Request, tenant string) error {
	limit, token, err := rest.Paging(r)
	if err != nil {
		return err
	}
	page, next, err := a.Store.Runs(r.Context(), tenant, limit, token)
	if err != nil {
		return err
	}
	return rest.ReplyPage(w, page, next)
}

func (a api) receipt(w http.ResponseWriter, r *http.Request, tenant string) error {
	kept, err := a.Receipt(r.Context(), tenant, r.PathValue("id"))
	if err != nil {
		return err
	}
	return rest.Reply(w, http.StatusOK, kept)
}

// manifest returns a run, and what it has left.
func (a api) manifest(r *http.Request, tenant string) (*store.Run, artifact.Run, error) {
	run, err := a.FindRun(r.Context(), tenant, r.PathValue("id"))
	if err != nil {
		return nil, artifact.Run{}, err
	}
	left, err := a.Left(r.Context(), &run)
	return &run, left, err
}

func (a api) artifacts(w http.ResponseWriter, r *http.Request, tenant string) error {
	_, left, err := a.manifest(r, tenant)
	if err != nil {
		return err
	}
	return rest.Reply(w, http.StatusOK, left.Items)
}

func (a api) artifact(w http.ResponseWriter, r *http.Request, tenant string) error {
	run, left, err := a.manifest(r, tenant)
	if err != nil {
		return err
	}
	content, err := a.Download(r.Context(), run, left, func(item artifact.Item) bool { return item.SHA256 == r.PathValue("sha256") })
	if err != nil {
		return err
	}
	defer content.Close()
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Content-Disposition", "attachment")
	if _, err := io.Copy(w, content); err != nil {
		panic(http.ErrAbortHandler) // so that damaged content is not taken for whole
	}
	return nil
}

func (a api) keys(w http.ResponseWriter, _ *http.Request, _ string) error {
	text, err := a.PublicKeys()
	if err == nil {
		w.Header().Set("Content-Type", "application/x-pem-file")
		_, _ = w.Write(text) // a client that has gone cannot be told
	}
	return err
}
