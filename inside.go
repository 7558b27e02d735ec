package hotcell

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"

	"connectrpc.com/connect"

	"github.com/hotcell-sandbox/hotcell/contract"
)

// inside sends requests to a sandbox's commands and files, as a user.
type inside struct {
	*Sandbox
	user contract.User
}

func (s *Sandbox) header() http.Header {
	return http.Header{"E2b-Sandbox-Id": {s.ID}, "E2b-Sandbox-Port": {"49983"}, "X-Access-Token": {s.token}}
}

// Do implements [connect.HTTPClient].
func (in inside) Do(request *http.Request) (*http.Response, error) {
	label(request)
	if maps.Copy(request.Header, in.header()); in.user != "" {
		request.SetBasicAuth(string(in.user), "")
	}
	reply, err := in.client.http.Do(request) //nolint:gosec // The URL is the one that the client was given.
	if err == nil && reply.StatusCode != http.StatusOK {
		return nil, refusalOf(reply)
	}
	return reply, err
}

// plain takes what is particular to connect out of an error.
func plain(err error) error {
	coded, ok := errors.AsType[*connect.Error](err)
	if refusal, refused := errors.AsType[*Error](err); refused {
		return refusal
	}
	switch {
	case !ok:
		return err
	case coded.Code() == connect.CodeDeadlineExceeded:
		return context.DeadlineExceeded
	case coded.Code() == connect.CodeCanceled:
		return context.Canceled
	case !connect.IsWireError(err):
		return fmt.Errorf("lost the sandbox, which may have ended or been paused: %w", coded.Unwrap())
	}
	// A stream's status was sent before its error.
	return &Error{cmp.Or(map[connect.Code]int{
		connect.CodeInvalidArgument: http.StatusBadRequest, connect.CodeUnauthenticated: http.StatusUnauthorized,
		connect.CodeResourceExhausted: http.StatusTooManyRequests, connect.CodeUnavailable: http.StatusServiceUnavailable,
	}[coded.Code()], http.StatusInternalServerError), coded.Message()}
}

// statusOf returns that of a refusal, or 0.
func statusOf(err error) int {
	if refusal, refused := errors.AsType[*Error](err); refused {
		return refusal.Status
	}
	return 0
}
