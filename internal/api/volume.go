//go:build linux

package api

import (
	"cmp"
	"net/http"
	"strings"

	"github.com/hotcell-sandbox/hotcell/internal/api/rest"
	"github.com/hotcell-sandbox/hotcell/internal/api/volumes"
)

// serveVolume lets the holder of a volume's token at its content. An upload goes to the
// disk as it comes, so the ledger has no part in it.
func (h *handler) serveVolume(w http.ResponseWriter, r *http.Request) error {
	_, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	v := h.fleet.FindVolume(volumes.Named(r))
	if v == nil {
		if elsewhere := seek(r.Context(), h, seekVolume, volumes.Named(r)); elsewhere != nil {
			return elsewhere
		}
	}
	if v == nil || !same(strings.TrimSpace(token), v.Token) {
		err := rest.Errorf(http.StatusUnauthorized, "the bearer token is missing, or is not that of this volume: GET /volumes/ID gives it")
		h.record(r, suspect{}, http.StatusUnauthorized, err)
		w.Header().Set("Connection", "close")
		volumes.Fail(w, err)
		return nil
	}
	ctx, cancel := h.fleet.Within(r.Context(), v.Tenant)
	defer cancel()
	r, malformed := withCaller(r.WithContext(ctx), "")
	// Apart from its keys' pace, since a token may have been handed to others.
	done, err := h.pace.admit("volumes of tenant "+v.Tenant, maxInFlight)
	if err == nil {
		defer done()
	}
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	if err = cmp.Or(err, malformed); err == nil {
		err = volumes.ServeContent(w, r, h.fleet, v)
	}
	if err == nil {
		return nil
	}
	// That a file is not there is an answer.
	if status := rest.Status(err); status != http.StatusNotFound {
		h.record(r, suspect{tenant: v.Tenant}, status, err)
	}
	volumes.Fail(w, err)
	return nil
}
