//go:build linux

package envd

import (
	"context"
	"errors"
	"net/http"

	"connectrpc.com/connect"
)

// statusOf returns the status that /files gives for a code.
func statusOf(code connect.Code) int {
	status, known := map[connect.Code]int{
		connect.CodeInvalidArgument: http.StatusBadRequest, connect.CodeAlreadyExists: http.StatusBadRequest,
		connect.CodeUnauthenticated: http.StatusUnauthorized, connect.CodePermissionDenied: http.StatusForbidden,
		connect.CodeNotFound: http.StatusNotFound, connect.CodeResourceExhausted: http.StatusTooManyRequests,
		connect.CodeUnavailable: http.StatusBadGateway, connect.CodeFailedPrecondition: http.StatusInsufficientStorage,
	}[code]
	if !known {
		status = http.StatusInternalServerError
	}
	return status
}

// witness reports an error that is a refusal. A file or process that is not there is an answer,
// and a caller who leaves or runs out of time has been refused nothing.
func (c *call) witness(err error) {
	if coded, ok := errors.AsType[*connect.Error](err); ok {
		switch code := coded.Code(); code {
		case connect.CodeInvalidArgument, connect.CodeUnauthenticated, connect.CodePermissionDenied, connect.CodeResourceExhausted, connect.CodeUnavailable:
			c.refused(statusOf(code), errors.New(coded.Message()))
		default:
		}
	}
}

// witness is the interceptor that does so for each call of a service.
type witness struct{}

func (witness) WrapUnary(next connect.UnaryFunc) connect.UnaryFunc {
	return func(ctx context.Context, request connect.AnyRequest) (connect.AnyResponse, error) {
		reply, err := next(ctx, request)
		callOf(ctx).witness(err)
		return reply, err
	}
}

func (witness) WrapStreamingHandler(next connect.StreamingHandlerFunc) connect.StreamingHandlerFunc {
	return func(ctx context.Context, conn connect.StreamingHandlerConn) error {
		err := next(ctx, conn)
		callOf(ctx).witness(err)
		return err
	}
}

func (witness) WrapStreamingClient(next connect.StreamingClientFunc) connect.StreamingClientFunc {
	return next
}
