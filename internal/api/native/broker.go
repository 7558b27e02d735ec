//go:build linux

package native

import (
	"context"
	"net/http"

	"github.com/hotcell-sandbox/hotcell/internal/api/rest"
	"github.com/hotcell-sandbox/hotcell/internal/broker"
	"github.com/hotcell-sandbox/hotcell/internal/broker/operation"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
)

type handler = func(w http.ResponseWriter, r *http.Request, tenant string) error

func (a api) brokerRoutes() []rest.Route {
	return []rest.Route{
		{Pattern: "GET /hotcell/v1/grants", Handle: listRecords[broker.Grant](a)},
		{Pattern: "POST /hotcell/v1/grants/{grant}/revoke", Handle: a.revoke},
		{Pattern: "GET /hotcell/v1/leases", Handle: listRecords[broker.Lease](a)},
		{Pattern: "POST /hotcell/v1/leases/{lease}/retry", Handle: mend(a, func(r *http.Request, _ operation.Catalog, tenant string) (broker.Lease, error) {
			return a.Broker.RetryLease(r.Context(), tenant, r.PathValue("lease"))
		})},
		{Pattern: "GET /hotcell/v1/effects", Handle: listRecords[broker.Effect](a)},
		{Pattern: "GET /hotcell/v1/effects/{effect}", Handle: a.effect},
		{Pattern: "POST /hotcell/v1/effects/{effect}/reconcile", Handle: a.onEffect((*broker.Broker).Reconcile)},
		{Pattern: "POST /hotcell/v1/effects/{effect}/compensate", Handle: a.onEffect((*broker.Broker).Compensate)},
		{Pattern: "POST /hotcell/v1/effects/{effect}/resolve", Handle: mend(a, a.resolve)},
	}
}

func listRecords[T any, P broker.Record[T]](a api) handler {
	return func(w http.ResponseWriter, r *http.Request, tenant string) error {
		limit, token, err := rest.Paging(r)
		if err != nil {
			return err
		}
		query := r.URL.Query()
		if err := rest.CheckParameters(query, "sandbox", "state", "limit", "nextToken"); err != nil {
			return err
		}
		f := broker.Filter{Tenant: tenant, Sandbox: query.Get("sandbox"), State: receipt.Standing(query.Get("state")), After: token, Limit: limit}
		page, next, err := broker.Page[T, P](r.Context(), a.Broker, f)
		if err != nil {
			return err
		}
		return rest.ReplyPage(w, page, next)
	}
}

// revoke waits for no turn, and no pace.
func (a api) revoke(w http.ResponseWriter, r *http.Request, tenant string) error {
	revoked, err := a.Broker.Revoke(r.Context(), tenant, r.PathValue("grant"))
	if err != nil {
		return err
	}
	return rest.Reply(w, http.StatusOK, revoked)
}

func (a api) effect(w http.ResponseWriter, r *http.Request, tenant string) error {
	e, err := broker.Get[broker.Effect](r.Context(), a.Broker, tenant, r.PathValue("effect"))
	if err != nil {
		return err
	}
	return rest.Reply(w, http.StatusOK, e)
}

func mend[T any](a api, act func(r *http.Request, allowed operation.Catalog, tenant string) (T, error)) handler {
	return func(w http.ResponseWriter, r *http.Request, tenant string) error {
		var record T
		err := a.Mend(r.Context(), tenant, func(ctx context.Context, allowed operation.Catalog) (err error) {
			record, err = act(r.WithContext(ctx), allowed, tenant)
			return err
		})
		if err != nil {
			return err
		}
		return rest.Reply(w, http.StatusOK, record)
	}
}

func (a api) onEffect(act func(*broker.Broker, context.Context, operation.Catalog, string, string) (broker.Effect, error)) handler {
	return mend(a, func(r *http.Request, allowed operation.Catalog, tenant string) (broker.Effect, error) {
		return act(a.Broker, r.Context(), allowed, tenant, r.PathValue("effect"))
	})
}

func (a api) resolve(r *http.Request, _ operation.Catalog, tenant string) (broker.Effect, error) {
	var body struct {
		State receipt.Standing
		Note  string
	}
	if err := rest.Decode(r, &body); err != nil {
		return broker.Effect{}, err
	}
	return a.Broker.Resolve(r.Context(), tenant, r.PathValue("effect"), body.State, body.Note)
}
