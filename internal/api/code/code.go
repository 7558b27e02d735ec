//go:build linux

// Package code answers, on the host, what E2B's clients send to the code interpreter of a
// sandbox. It translates, and decides nothing.
package code

import (
	"context"
	"errors"
	"net/http"

	"github.com/hotcell-sandbox/hotcell/internal/api/rest"
	"github.com/hotcell-sandbox/hotcell/internal/audit"
	"github.com/hotcell-sandbox/hotcell/internal/interpreter"
	"github.com/hotcell-sandbox/hotcell/internal/supervisor"
)

// MaxContextBody bounds that of any request but a cell.
const MaxContextBody = 8 << 10

// A Handler serves any number of sandboxes.
type Handler struct{ routes *http.ServeMux }

// A call is a request to a sandbox, and the error with which it is yet to be answered.
type call struct {
	*supervisor.Session
	err error
}

type callKey struct{}

// New returns a handler.
func New() *Handler {
	h := &Handler{routes: http.NewServeMux()}
	for pattern, handle := range map[string]func(*call, http.ResponseWriter, *http.Request) error{
		"POST /execute":                 (*call).execute,
		"GET /contexts":                 (*call).list,
		"POST /contexts":                (*call).create,
		"POST /contexts/{id}/restart":   (*call).restart,
		"POST /contexts/{id}/interrupt": (*call).interrupt,
		"DELETE /contexts/{id}":         (*call).remove,
		"GET /health":                   (*call).health,
		"/":                             (*call).noRoute,
	} {
		h.routes.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			c := r.Context().Value(callKey{}).(*call)
			c.err = handle(c, w, r)
		})
	}
	return h
}

// RunsCode reports whether a request is for the one route that does.
func RunsCode(r *http.Request) bool { return r.URL.Path == "/execute" }

// Serve answers a request that has shown its right to the session. After an error it has
// written nothing, and [Fail] is to follow.
func (h *Handler) Serve(w http.ResponseWriter, r *http.Request, s *supervisor.Session) error {
	c, live := &call{Session: s}, s.Live()
	h.routes.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), callKey{}, c)))
	switch err := c.err; {
	case err == nil || r.Context().Err() != nil:
		return nil //nolint:nilerr // A caller who has left has been refused nothing.
	case live.Err() != nil, errors.Is(err, supervisor.ErrGone):
		return rest.Errorf(http.StatusBadGateway, rest.SandboxGone)
	default:
		return withStatus(err)
	}
}

// withStatus gives 404 to all that is missing, since for no other does E2B's client show the text.
func withStatus(err error) error {
	switch {
	case errors.Is(err, interpreter.ErrInvalid):
		return rest.Malformed("%v", err)
	case errors.Is(err, interpreter.ErrNotFound):
		return rest.Errorf(http.StatusNotFound, "%v", err)
	case errors.Is(err, interpreter.ErrBusy), errors.Is(err, supervisor.ErrBusy):
		return rest.Errorf(http.StatusTooManyRequests, "%v", err)
	case errors.Is(err, audit.ErrUnwritable):
		return audit.ErrUnwritable // without the host's paths
	}
	return err
}

// Fail answers with an error, as plain text.
func Fail(w http.ResponseWriter, err error) {
	status := rest.Status(err)
	if status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable {
		w.Header().Set("Retry-After", "1")
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_, _ = w.Write([]byte(err.Error())) // a client that has gone cannot be told
}

func (c *call) list(w http.ResponseWriter, _ *http.Request) error {
	return rest.Reply(w, http.StatusOK, c.Interpreter().Contexts())
}

func (c *call) create(w http.ResponseWriter, r *http.Request) error {
	var asked struct {
		Language string `json:"language"`
		Dir      string `json:"cwd"`
	}
	if err := rest.Decode(r, &asked); err != nil {
		return err
	}
	made, err := c.Interpreter().Create(r.Context(), asked.Language, asked.Dir)
	if err != nil {
		return err
	}
	return rest.Reply(w, http.StatusOK, made)
}

// A route that returns nil and has written nothing is answered with 200.

func (c *call) restart(_ http.ResponseWriter, r *http.Request) error {
	return c.Interpreter().Restart(r.Context(), r.PathValue("id"))
}

func (c *call) interrupt(_ http.ResponseWriter, r *http.Request) error {
	return c.Interpreter().Interrupt(r.PathValue("id"))
}

func (c *call) remove(_ http.ResponseWriter, r *http.Request) error {
	return c.Interpreter().Delete(r.Context(), r.PathValue("id"))
}

func (*call) health(http.ResponseWriter, *http.Request) error { return nil }

func (*call) noRoute(_ http.ResponseWriter, r *http.Request) error {
	return rest.Errorf(http.StatusNotFound, "the interpreter has no route %.20s %.200s", r.Method, r.URL.EscapedPath())
}
