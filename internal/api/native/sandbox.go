//go:build linux

package native

import (
	"io"
	"net/http"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/api/rest"
)

func (a api) template(w http.ResponseWriter, r *http.Request, tenant string) error {
	described, err := a.Describe(tenant, r.PathValue("name"), contract.Tier(r.URL.Query().Get("tier")))
	if err != nil {
		return err
	}
	return rest.Reply(w, http.StatusOK, described)
}

func (a api) patch(w http.ResponseWriter, r *http.Request, tenant string) error {
	content, err := a.Patch(r.Context(), tenant, r.PathValue("id"))
	if err != nil {
		return err
	}
	defer content.Close()
	w.Header().Set("Content-Type", "application/octet-stream")
	if _, err := io.Copy(w, content); err != nil {
		panic(http.ErrAbortHandler) // so that a part is not taken for the whole
	}
	return nil
}

func (a api) snapshots(w http.ResponseWriter, r *http.Request, tenant string) error {
	all, err := a.Snapshots(r.Context(), tenant)
	if err != nil {
		return err
	}
	page, next, err := rest.PageOfSnapshots(r, all)
	if err != nil {
		return err
	}
	return rest.ReplyPage(w, page, next)
}
