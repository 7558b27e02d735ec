//go:build linux

package api

import (
	"net/http"

	"github.com/hotcell-sandbox/hotcell/internal/api/e2b"
	"github.com/hotcell-sandbox/hotcell/internal/api/rest"
)

// serveUpload takes the files of a build. They go to disk as they come, so the ledger has no part in it.
func (h *handler) serveUpload(w http.ResponseWriter, r *http.Request) error {
	tenant, hash, err := e2b.UploaderOf(h.fleet, r)
	if err != nil {
		return err
	}
	done, err := h.pace.admit("tenant "+tenant, maxOfTenant)
	if err == nil {
		defer done()
		err = h.fleet.Upload(r.Context(), tenant, hash, r.ContentLength, r.Body)
	}
	if err != nil {
		h.turnAway(w, r, suspect{tenant: tenant}, err)
		return nil
	}
	return rest.Reply(w, http.StatusNoContent, nil)
}
