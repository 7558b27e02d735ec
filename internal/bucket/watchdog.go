package bucket

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"
)

// A watchdog cancels a request on which nothing moves. A deadline for the whole would have to
// suit both a manifest and gigabytes that a slow client is downloading.
type watchdog struct {
	timer    *time.Timer
	patience time.Duration
	cancel   context.CancelCauseFunc

	mu sync.Mutex
	// answered is set once the headers are in, after which the request's body no longer counts.
	answered bool
}

func newWatchdog(ctx context.Context, patience time.Duration) (context.Context, *watchdog) {
	ctx, cancel := context.WithCancelCause(ctx)
	return ctx, &watchdog{timer: time.AfterFunc(patience, func() { cancel(errStalled) }), patience: patience, cancel: cancel}
}

func (w *watchdog) rest() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.answered = true
	w.timer.Stop()
}

func (w *watchdog) end() { w.cancel(nil) }

// sent is a request's body.
type sent struct {
	from io.Reader
	*watchdog
}

func (s sent) Read(p []byte) (int, error) {
	if s.mu.Lock(); !s.answered {
		s.timer.Reset(s.patience)
	}
	s.mu.Unlock()
	return s.from.Read(p)
}

// received is a response's body. Only the time within a Read counts.
type received struct {
	from io.ReadCloser
	*watchdog
	explain func(error) error
}

func (r received) Read(p []byte) (int, error) {
	r.timer.Reset(r.patience)
	defer r.timer.Stop()
	n, err := r.from.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = r.explain(err)
	}
	return n, err
}

func (r received) Close() error {
	defer r.end()
	return r.from.Close()
}
