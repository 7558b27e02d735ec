//go:build linux

// Package envd answers, on the host, what E2B's clients send to the daemon in a sandbox:
// its process and filesystem services, and /files. It translates, and decides nothing.
package envd

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"connectrpc.com/connect"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/api/envd/proto/filesystem"
	"github.com/hotcell-sandbox/hotcell/internal/api/envd/proto/process"
	"github.com/hotcell-sandbox/hotcell/internal/api/rest"
	"github.com/hotcell-sandbox/hotcell/internal/audit"
	"github.com/hotcell-sandbox/hotcell/internal/guest/files/helper"
	"github.com/hotcell-sandbox/hotcell/internal/supervisor"
)

// maxMessage bounds one message of a service.
const maxMessage = 8 << 20

// A Handler serves any number of sandboxes.
type Handler struct{ routes *http.ServeMux }

// New returns a handler.
func New() *Handler {
	h := &Handler{http.NewServeMux()}
	// Without compression, a message costs its sender as much as it does the server.
	options := connect.WithHandlerOptions(connect.WithReadMaxBytes(maxMessage), connect.WithCompression("gzip", nil, nil), connect.WithInterceptors(witness{}))
	h.routes.Handle(process.NewProcessHandler(processes{}, options))
	h.routes.Handle(filesystem.NewFilesystemHandler(&fileService{watchers: map[string]*watcher{}}, options))
	h.routes.HandleFunc("GET /files", transfer(download))
	h.routes.HandleFunc("POST /files", transfer(upload))
	h.routes.HandleFunc("GET /health", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNoContent) })
	h.routes.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		err := rest.Errorf(http.StatusNotFound, "a sandbox has no route %.20s %.200s", r.Method, r.URL.EscapedPath())
		callOf(r.Context()).refused(http.StatusNotFound, err)
		rest.Fail(w, err)
	})
	return h
}

// PassesOn reports whether a request's body goes to the sandbox as it comes. Any other is
// kept whole until the request ends.
func PassesOn(r *http.Request) bool {
	return r.URL.Path == "/files" || r.URL.Path == process.ProcessStreamInputProcedure
}

// A call is a request to a sandbox.
type call struct {
	*supervisor.Session
	request *http.Request
	// live is the session's, as it was when the request came.
	live    context.Context
	refused func(status int, err error)
}

type callKey struct{}

func callOf(ctx context.Context) *call { return ctx.Value(callKey{}).(*call) }

// Serve answers a request that has shown its right to the session. refused is told of each
// that is turned down.
func (h *Handler) Serve(w http.ResponseWriter, r *http.Request, s *supervisor.Session, refused func(status int, err error)) {
	c := &call{s, r, s.Live(), refused}
	ctx, cancel := context.WithCancel(context.WithValue(r.Context(), callKey{}, c))
	defer cancel()
	defer context.AfterFunc(c.live, cancel)()
	h.routes.ServeHTTP(w, r.WithContext(ctx))
}

// errNoUser is for a name that the sandbox cannot act as.
var errNoUser = errors.New("use user or root, and on the process tier only user")

func (c *call) account(name string) (contract.User, error) {
	user, known := c.Account(name)
	if !known {
		return "", fmt.Errorf("the sandbox cannot act as %.100q: %w", name, errNoUser)
	}
	return user, nil
}

// user returns the one that a call of a service names.
func (c *call) user() (contract.User, error) {
	name, _, _ := c.request.BasicAuth()
	return c.account(name)
}

// keepalive returns a ticker for the silence after which a stream must show a sign of life.
func (c *call) keepalive() *time.Ticker {
	seconds, err := strconv.ParseUint(c.request.Header.Get("Keepalive-Ping-Interval"), 10, 16)
	if err != nil || seconds == 0 {
		seconds = 90
	}
	return time.NewTicker(time.Duration(seconds) * time.Second)
}

// endStream breaks off the stream of a sandbox that has gone or been paused. A clean end
// would keep E2B's clients from asking what became of it.
func (c *call) endStream(err error) error {
	if err != nil && (c.live.Err() != nil || errors.Is(err, supervisor.ErrGone)) {
		panic(http.ErrAbortHandler)
	}
	return c.fail(err)
}

// fail gives an error its code.
func (c *call) fail(err error) error {
	if _, coded := errors.AsType[*connect.Error](err); err == nil || coded {
		return err
	} else if errors.Is(err, audit.ErrUnwritable) {
		return connect.NewError(connect.CodeInternal, audit.ErrUnwritable) // without the host's paths
	}
	code := c.codeOf(err)
	if code == connect.CodeUnavailable {
		err = errors.New("the sandbox has ended, or is paused")
	}
	return connect.NewError(code, err)
}

func (c *call) codeOf(err error) connect.Code {
	_, bad := errors.AsType[*supervisor.BadCommand](err)
	failure, _ := errors.AsType[*helper.Failure](err)
	switch {
	case failure != nil:
		code, known := map[helper.Kind]connect.Code{
			helper.NotFound: connect.CodeNotFound, helper.Exists: connect.CodeAlreadyExists, helper.Invalid: connect.CodeInvalidArgument,
			helper.Forbidden: connect.CodePermissionDenied, helper.NoSpace: connect.CodeFailedPrecondition,
		}[failure.Kind]
		if known {
			return code
		}
	case bad:
		return connect.CodeInvalidArgument
	case errors.Is(err, errNoUser):
		return connect.CodeUnauthenticated
	case c.live.Err() != nil, errors.Is(err, supervisor.ErrGone), errors.Is(err, supervisor.ErrPaused):
		return connect.CodeUnavailable
	case errors.Is(err, supervisor.ErrBusy), errors.Is(err, supervisor.ErrLagged):
		return connect.CodeResourceExhausted
	case errors.Is(err, supervisor.ErrEnded):
		return connect.CodeNotFound
	case errors.Is(err, supervisor.ErrNoStdin):
		return connect.CodeFailedPrecondition
	case errors.Is(err, context.DeadlineExceeded):
		return connect.CodeDeadlineExceeded
	case errors.Is(err, context.Canceled):
		return connect.CodeCanceled
	}
	return connect.CodeInternal
}

func invalid(format string, args ...any) error {
	return connect.NewError(connect.CodeInvalidArgument, fmt.Errorf(format, args...))
}
