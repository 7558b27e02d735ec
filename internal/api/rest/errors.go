//go:build linux

package rest

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/hotcell-sandbox/hotcell/internal/artifact"
	"github.com/hotcell-sandbox/hotcell/internal/audit"
	"github.com/hotcell-sandbox/hotcell/internal/broker"
	"github.com/hotcell-sandbox/hotcell/internal/fleet"
	"github.com/hotcell-sandbox/hotcell/internal/store"
)

// SandboxGone is the text by which E2B's clients know that a sandbox has gone.
const SandboxGone = "The sandbox was not found"

// A failure is an error as it is sent. E2B's clients go by the code in the body.
type failure struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
}

func (f *failure) Error() string { return f.Message }

// Errorf returns an error that is answered with the given status.
func Errorf(status int, format string, args ...any) error {
	return &failure{status, fmt.Sprintf(format, args...)}
}

// Malformed is [Errorf] for a request that is wrong in itself.
func Malformed(format string, args ...any) error {
	return Errorf(http.StatusBadRequest, format, args...)
}

// Fail answers with an error.
func Fail(w http.ResponseWriter, err error) {
	status := Status(err)
	if status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable {
		w.Header().Set("Retry-After", "1")
	}
	_ = Reply(w, status, &failure{status, err.Error()}) // a number and a string always encode
}

// Status returns the status that an error is answered with.
func Status(err error) int {
	if f, ok := errors.AsType[*failure](err); ok {
		return f.Code
	}
	if refusal, ok := errors.AsType[*broker.Refusal](err); ok {
		return refusal.Status
	}
	if refusal, ok := errors.AsType[*fleet.Refusal](err); ok {
		return [...]int{
			fleet.Malformed: http.StatusBadRequest, fleet.NotOffered: http.StatusForbidden,
			fleet.Unenforceable: http.StatusUnprocessableEntity, fleet.NotFound: http.StatusNotFound,
			fleet.Conflict: http.StatusConflict, fleet.Full: http.StatusTooManyRequests,
			fleet.Unavailable: http.StatusServiceUnavailable,
		}[refusal.Kind]
	}
	for kind, status := range map[error]int{
		store.ErrInvalid: http.StatusBadRequest, store.ErrNotFound: http.StatusNotFound, artifact.ErrNotFound: http.StatusNotFound,
		store.ErrExists: http.StatusConflict, store.ErrFull: http.StatusConflict, audit.ErrUnwritable: http.StatusServiceUnavailable,
		artifact.ErrBucket: http.StatusServiceUnavailable,
	} {
		if errors.Is(err, kind) {
			return status
		}
	}
	return http.StatusInternalServerError
}
