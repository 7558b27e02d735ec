// Package stream has the few adapters that package io lacks.
package stream

import (
	"context"
	"io"
)

// Cancelable returns a reader that fails once ctx has ended. It does not end a read that has begun.
func Cancelable(ctx context.Context, r io.Reader) io.Reader { return cancelable{ctx, r} }

type cancelable struct {
	ctx context.Context
	r   io.Reader
}

func (c cancelable) Read(p []byte) (int, error) {
	if c.ctx.Err() != nil {
		return 0, context.Cause(c.ctx)
	}
	return c.r.Read(p)
}

// A WriterFunc is a function as an [io.Writer].
type WriterFunc func([]byte) (int, error)

func (f WriterFunc) Write(p []byte) (int, error) { return f(p) }
