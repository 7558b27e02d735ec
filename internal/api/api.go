//go:build linux

// Package api serves every front on one port. It finds out what a request is for, and
// lets it through only with a key or a token for that.
package api

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/hotcell-sandbox/hotcell/internal/api/code"
	"github.com/hotcell-sandbox/hotcell/internal/api/console"
	"github.com/hotcell-sandbox/hotcell/internal/api/e2b"
	"github.com/hotcell-sandbox/hotcell/internal/api/envd"
	"github.com/hotcell-sandbox/hotcell/internal/api/mcp"
	"github.com/hotcell-sandbox/hotcell/internal/api/native"
	"github.com/hotcell-sandbox/hotcell/internal/api/operator"
	"github.com/hotcell-sandbox/hotcell/internal/api/rest"
	"github.com/hotcell-sandbox/hotcell/internal/api/volumes"
	"github.com/hotcell-sandbox/hotcell/internal/audit"
	"github.com/hotcell-sandbox/hotcell/internal/fleet"
	"github.com/hotcell-sandbox/hotcell/internal/store"
)

type handler struct {
	fleet *fleet.Fleet
	// exposed is set where others than this host can connect.
	exposed bool
	// keyed has the routes behind a key, and pages those behind a session of the console.
	keyed, pages *http.ServeMux
	envd         *envd.Handler
	code         *code.Handler
	pace         pacer
	kept         ledger
	// seeking holds a token for each question that is being put to all replicas.
	seeking chan struct{}
}

// Routes returns all that are behind a tenant's key, but for MCP's.
func Routes(f *fleet.Fleet, exposed bool) []rest.Route {
	return slices.Concat(e2b.Routes(f, exposed), volumes.Routes(f), native.Routes(f))
}

func newHandler(f *fleet.Fleet, exposed bool) *handler {
	h := &handler{fleet: f, exposed: exposed, keyed: http.NewServeMux(), pages: http.NewServeMux(), envd: envd.New(), code: code.New()}
	h.answerSeekers()
	add := func(to *http.ServeMux, routes []rest.Route, may func(store.Key) error) {
		for _, route := range routes {
			to.HandleFunc(route.Pattern, func(w http.ResponseWriter, r *http.Request) { h.serveRoute(w, r, route, may) })
		}
	}
	anyones, other := func(store.Key) error { return nil }, rest.Route{Pattern: "/", Handle: noRoute}
	add(h.keyed, Routes(f, exposed), isTenants)
	add(h.keyed, mcp.Routes(f), isTenants)
	add(h.keyed, operator.Routes(f), isOperators)
	add(h.keyed, []rest.Route{other}, anyones)
	add(h.pages, append(console.Routes(f), other), anyones)
	return h
}

func isTenants(key store.Key) error {
	if key.Operator {
		return rest.Errorf(http.StatusForbidden, "this is the operator's key, which has no sandboxes: use a tenant's")
	}
	return nil
}

func isOperators(key store.Key) error {
	if !key.Operator {
		return rest.Errorf(http.StatusForbidden, "this route takes the operator's key: make one with `hotcell key create --operator`")
	}
	return nil
}

func noRoute(_ http.ResponseWriter, r *http.Request, _ string) error {
	return rest.Errorf(http.StatusNotFound, "there is no route %.20s %.200s", r.Method, r.URL.EscapedPath())
}

func (h *handler) ServeHTTP(raw http.ResponseWriter, r *http.Request) {
	w, r := withPatience(raw, r)
	defer w.finish()
	switch to, err := addressOf(r); {
	case err != nil:
		h.turnAway(w, r, suspect{}, err)
	case to != nil:
		h.relay(w, r, func(r *http.Request) error { return h.serveSandbox(w, r, to) })
	case r.URL.Path == "/files" && r.URL.Query().Has("signature"):
		h.relay(w, r, func(r *http.Request) error { return h.serveSigned(w, r) })
	case strings.HasPrefix(r.URL.Path, e2b.UploadPrefix):
		h.relay(w, r, func(r *http.Request) error { return h.serveUpload(w, r) })
	case strings.HasPrefix(r.URL.Path, volumes.ContentPrefix):
		h.relay(w, r, func(r *http.Request) error { return h.serveVolume(w, r) })
	case r.URL.Path == "/health" && (r.Method == http.MethodGet || r.Method == http.MethodHead):
		h.serveHealth(w)
	case console.Has(r.URL.Path):
		h.serveConsole(w, r)
	default:
		h.serveKeyed(w, r)
	}
}

// relay serves a request that has no key. serve answers it, unless it returns an error before it has read the body.
func (h *handler) relay(w http.ResponseWriter, r *http.Request, serve func(*http.Request) error) {
	if err := h.orElsewhere(w, r, 0, serve); err != nil {
		h.turnAway(w, r, suspect{}, err)
	}
}

func (h *handler) serveHealth(w http.ResponseWriter) {
	w.Header().Set("Connection", "close")
	if err := h.fleet.Health(); err != nil {
		rest.Fail(w, err)
		return
	}
	_ = rest.Reply(w, http.StatusOK, map[string]string{"status": "ok"}) // it always encodes
}

type keyKey struct{}

func (h *handler) serveKeyed(w http.ResponseWriter, r *http.Request) {
	// Prometheus sends a key as a bearer's token.
	_, bearer, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	key, err := h.fleet.Store.Authenticate(r.Context(), strings.TrimSpace(cmp.Or(r.Header.Get("X-API-Key"), bearer)))
	if errors.Is(err, store.ErrNotFound) {
		err = rest.Errorf(http.StatusUnauthorized, "X-API-Key is missing, unknown or revoked: make a key with `hotcell key create --tenant NAME`")
	} else if err != nil {
		if !store.IsAway(err) { // that is said once, by the fleet
			h.fleet.Logger.Error("cannot check a key", "error", err)
		}
		err = rest.Errorf(http.StatusServiceUnavailable, "the server cannot check keys just now: try again later")
	}
	if err != nil {
		h.turnAway(w, r, suspect{}, err)
		return
	}
	h.serveAs(w, r, key, h.keyed)
}

func (h *handler) serveConsole(w http.ResponseWriter, r *http.Request) {
	if r, key, err := console.Receive(w, r, h.fleet.Store); err != nil {
		h.turnAway(w, r, suspect{}, err)
	} else if key != nil {
		h.serveAs(w, r, *key, h.pages)
	}
}

// serveAs serves a request that has shown a key.
func (h *handler) serveAs(w http.ResponseWriter, r *http.Request, key store.Key, routes *http.ServeMux) {
	r, malformed := withCaller(r, key.ID)
	done, err := h.pace.admit("tenant "+key.Tenant, maxOfTenant)
	if err == nil {
		defer done()
	}
	if err = cmp.Or(err, malformed); err != nil {
		h.refuse(w, r, suspect{tenant: key.Tenant}, err)
		return
	}
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	ctx, cancel := h.fleet.Within(context.WithValue(r.Context(), keyKey{}, key), key.Tenant)
	defer cancel()
	routes.ServeHTTP(w, r.WithContext(ctx))
}

func (h *handler) serveRoute(w http.ResponseWriter, r *http.Request, route rest.Route, may func(store.Key) error) {
	key := r.Context().Value(keyKey{}).(store.Key)
	body := h.kept.charge(key.Tenant, r)
	defer body.release()
	err := may(key)
	if err == nil {
		err = h.orElsewhere(w, r, rest.MaxBody, func(tried *http.Request) error {
			// What the handler has learned of its caller stays, for the refusal.
			defer func() { r = r.WithContext(audit.WithCaller(r.Context(), audit.CallerOf(tried.Context()))) }()
			return route.Handle(w, tried, key.Tenant)
		})
	}
	if err != nil {
		h.refuse(w, r, suspect{key.Tenant, r.PathValue("id")}, cmp.Or(body.refusal, err))
	}
}
