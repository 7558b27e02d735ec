//go:build linux

package api

import (
	"context"
	"log/slog"
	"net/http"
	"strings"

	"github.com/hotcell-sandbox/hotcell/internal/api/console"
	"github.com/hotcell-sandbox/hotcell/internal/api/rest"
	"github.com/hotcell-sandbox/hotcell/internal/audit"
	"github.com/hotcell-sandbox/hotcell/internal/store"
	"github.com/hotcell-sandbox/hotcell/internal/telemetry"
)

// withCaller puts the caller's run id and trace in a request's context, with its key's id.
func withCaller(r *http.Request, key string) (*http.Request, error) {
	caller := audit.Caller{Run: r.Header.Get("Hotcell-Run-Id"), Key: key}
	if given := r.Header.Get("Traceparent"); given != "" {
		caller.Trace = telemetry.Traceparent(given)
	}
	err := audit.CheckRunID(caller.Run)
	if err != nil {
		caller.Run, err = "", rest.Malformed("Hotcell-Run-Id: %v", err)
	}
	return r.WithContext(audit.WithCaller(r.Context(), caller)), err
}

// A suspect is whose a request is, and for which sandbox, as far as is known.
type suspect struct{ tenant, sandbox string }

// refuse records an error, and then answers with it.
func (h *handler) refuse(w http.ResponseWriter, r *http.Request, of suspect, err error) {
	// Its own error has the database's address and user.
	if h.fleet.Store.Shared() && rest.Status(err) >= http.StatusInternalServerError && store.IsAway(err) {
		err = rest.Errorf(http.StatusServiceUnavailable, "the server cannot reach its database or its bucket just now: try again later")
	}
	h.record(r, of, rest.Status(err), err)
	if console.Received(r) {
		console.Fail(w, r, err)
	} else {
		rest.Fail(w, err)
	}
}

// turnAway refuses a request that has shown no right to be here, and hangs up.
func (h *handler) turnAway(w http.ResponseWriter, r *http.Request, of suspect, err error) {
	w.Header().Set("Connection", "close")
	h.refuse(w, r, of, err)
}

// record leaves out the query, which may hold a signature.
func (h *handler) record(r *http.Request, of suspect, status int, err error) {
	route, reason := strings.Clone(r.Method[:min(len(r.Method), 20)])+" "+r.URL.EscapedPath(), err.Error()
	route, level := route[:min(len(route), 300)], slog.LevelDebug
	if status == http.StatusInternalServerError && r.Context().Err() == nil {
		level = slog.LevelError
	}
	h.fleet.Logger.Log(context.Background(), level, "a request was not carried out", "route", route, "tenant", of.tenant, "status", status, "error", reason)
	h.fleet.Refuse(r.Context(), of.tenant, of.sandbox, audit.Event{
		Action: "request", Subject: route, Status: status, Reason: reason[:min(len(reason), 1000)], Address: r.RemoteAddr,
	})
}
