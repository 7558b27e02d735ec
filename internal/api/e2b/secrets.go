//go:build linux

package e2b

import (
	"net/http"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/api/rest"
	"github.com/hotcell-sandbox/hotcell/internal/store"
)

// A secret is as it is shown, which is never with its value.
type secret struct {
	ID       string            `json:"secretID"`
	Name     string            `json:"name"`
	Version  int               `json:"currentVersion"`
	Metadata map[string]string `json:"metadata"`
	Created  time.Time         `json:"createdAt"`
	Updated  time.Time         `json:"updatedAt"`
}

type newSecret struct {
	Name     string            `json:"name"`
	Value    string            `json:"value"`
	Metadata map[string]string `json:"metadata"`
}

func replySecret(w http.ResponseWriter, status int, s store.Secret, err error) error {
	if err != nil {
		return err
	}
	return rest.Reply(w, status, secret(s))
}

func (a *api) createSecret(w http.ResponseWriter, r *http.Request, tenant string) error {
	var body newSecret
	if err := rest.Decode(r, &body); err != nil {
		return err
	}
	var s store.Secret
	err := a.fleet.ChangeSecrets(r.Context(), tenant, func(records *store.Store) (err error) {
		s, err = records.CreateSecret(r.Context(), tenant, body.Name, body.Value, body.Metadata)
		return err
	})
	return replySecret(w, http.StatusCreated, s, err)
}

func (a *api) updateSecret(w http.ResponseWriter, r *http.Request, tenant string) error {
	var body newSecret
	if err := rest.Decode(r, &body); err != nil {
		return err
	}
	var s store.Secret
	err := a.fleet.ChangeSecrets(r.Context(), tenant, func(records *store.Store) (err error) {
		s, err = records.UpdateSecret(r.Context(), tenant, r.PathValue("secret"), body.Value, body.Metadata)
		return err
	})
	return replySecret(w, http.StatusOK, s, err)
}

func (a *api) describeSecret(w http.ResponseWriter, r *http.Request, tenant string) error {
	s, err := a.fleet.Store.Secret(r.Context(), tenant, r.PathValue("secret"))
	return replySecret(w, http.StatusOK, s, err)
}

func (a *api) deleteSecret(w http.ResponseWriter, r *http.Request, tenant string) error {
	return done(w, a.fleet.ChangeSecrets(r.Context(), tenant, func(records *store.Store) error {
		return records.DeleteSecret(r.Context(), tenant, r.PathValue("secret"))
	}))
}

func (a *api) listSecrets(w http.ResponseWriter, r *http.Request, tenant string) error {
	limit, token, err := rest.Paging(r)
	if err != nil {
		return err
	}
	found, next, err := a.fleet.Store.Secrets(r.Context(), tenant, limit, token)
	if err != nil {
		return err
	}
	page := make([]secret, len(found))
	for i, s := range found {
		page[i] = secret(s)
	}
	return rest.ReplyPage(w, page, next)
}
