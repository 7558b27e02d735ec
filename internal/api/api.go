//go:build linux

// Package api serves every front on one port. It finds out what a request is for, and
// lets it through only with a key or a token for that.
package api

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/hotcell-sandbox/hotcell/internal/api/e2b"
	"github.com/hotcell-sandbox/hotcell/internal/api/envd"
	"github.com/hotcell-sandbox/hotcell/internal/api/native"
	"github.com/hotcell-sandbox/hotcell/internal/api/rest"
	"github.com/hotcell-sandbox/hotcell/internal/fleet"
	"github.com/hotcell-sandbox/hotcell/internal/store"
)

type handler struct {
	fleet *fleet.Fleet
	// exposed is set where others than this host can connect.
	exposed bool
	keyed   *http.ServeMux
	envd    *envd.Handler
	pace    pacer
	kept    ledger
}

// Routes returns all that are behind an API key.
func Routes(f *fleet.Fleet, exposed bool) []rest.Route {
	return slices.Concat(e2b.Routes(f, exposed), native.Routes(f))
}

func newHandler(f *fleet.Fleet, exposed bool) *handler {
	h := &handler{fleet: f, exposed: exposed, keyed: http.NewServeMux(), envd: envd.New()}
	for _, route := range append(Routes(f, exposed), rest.Route{Pattern: "/", Handle: noRoute}) {
		h.keyed.HandleFunc(route.Pattern, func(w http.ResponseWriter, r *http.Request) { h.serveRoute(w, r, route) })
	}
	return h
}

func noRoute(_ http.ResponseWriter, r *http.Request, _ string) error {
	return rest.Errorf(http.StatusNotFound, "there is no route %.20s %.200s", r.Method, r.URL.EscapedPath())
}

func (h *handler) ServeHTTP(raw http.ResponseWriter, r *http.Request) {
	w, r := withPatience(raw, r)
	defer w.finish()
	switch to, err := addressOf(r); {
	case err != nil:
		turnAway(w, err)
	case to != nil:
		h.serveSandbox(w, r, to)
	case r.URL.Path == "/files" && r.URL.Query().Has("signature"):
		h.serveSigned(w, r)
	case r.URL.Path == "/health" && (r.Method == http.MethodGet || r.Method == http.MethodHead):
		h.serveHealth(w)
	default:
		h.serveKeyed(w, r)
	}
}

// turnAway answers a request that has shown no right to be here, and hangs up.
func turnAway(w http.ResponseWriter, err error) {
	w.Header().Set("Connection", "close")
	rest.Fail(w, err)
}

func (h *handler) serveHealth(w http.ResponseWriter) {
	if h.fleet.Draining() {
		turnAway(w, rest.Errorf(http.StatusServiceUnavailable, "the server is shutting down"))
		return
	}
	w.Header().Set("Connection", "close")
	_ = rest.Reply(w, http.StatusOK, map[string]string{"status": "ok"}) // it always encodes
}

type tenantKey struct{}

func (h *handler) serveKeyed(w http.ResponseWriter, r *http.Request) {
	key, err := h.fleet.Store.Authenticate(r.Context(), strings.TrimSpace(r.Header.Get("X-API-Key")))
	if errors.Is(err, store.ErrNotFound) {
		err = rest.Errorf(http.StatusUnauthorized, "X-API-Key is missing, unknown or revoked: make a key with `hotcell key create --tenant NAME`")
	} else if err != nil {
		h.fleet.Say("cannot check a key: " + err.Error())
		err = rest.Errorf(http.StatusServiceUnavailable, "the server cannot check keys just now: try again later")
	}
	if err != nil {
		turnAway(w, err)
		return
	}
	done, err := h.pace.admit("tenant " + key.Tenant)
	if err != nil {
		rest.Fail(w, err)
		return
	}
	defer done()
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	h.keyed.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), tenantKey{}, key.Tenant)))
}

func (h *handler) serveRoute(w http.ResponseWriter, r *http.Request, route rest.Route) {
	tenant := r.Context().Value(tenantKey{}).(string)
	body := h.kept.charge(tenant, r)
	defer body.release()
	err := route.Handle(w, r, tenant)
	if err == nil {
		return
	} else if body.refusal != nil {
		err = body.refusal
	}
	if rest.Status(err) == http.StatusInternalServerError && r.Context().Err() == nil {
		h.fleet.Say(route.Pattern + ": " + err.Error())
	}
	rest.Fail(w, err)
}
