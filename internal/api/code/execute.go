//go:build linux

package code

import (
	"encoding/json"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/api/rest"
	"github.com/hotcell-sandbox/hotcell/internal/interpreter"
	"github.com/hotcell-sandbox/hotcell/internal/supervisor"
)

// silence is how long a stream goes without a line. A write is also how a caller is found to have gone.
const silence = 5 * time.Second

func (c *call) execute(w http.ResponseWriter, r *http.Request) error {
	var asked struct {
		Code     *string           `json:"code"`
		Context  string            `json:"context_id"`
		Language string            `json:"language"`
		Env      map[string]string `json:"env_vars"`
		// This one is hotcell's own.
		Timeout int64 `json:"timeout_ms"`
	}
	if err := rest.Decode(r, &asked); err != nil {
		return err
	} else if asked.Code == nil {
		return rest.Malformed(`the body has no code: send one such as {"code": "1 + 1"}`)
	}
	cell := interpreter.Cell{
		Code: *asked.Code, Context: asked.Context, Language: asked.Language, Env: asked.Env,
		Timeout: time.Duration(min(max(asked.Timeout, -1), supervisor.MaxLife.Milliseconds())) * time.Millisecond,
	}
	live, out := c.Live(), &stream{w: w}
	err := c.Interpreter().Run(r.Context(), cell, out.emit)

	out.mu.Lock()
	defer out.mu.Unlock()
	if out.keepalive == nil {
		return err
	}
	out.keepalive.Stop()
	switch out.ended = true; {
	case err == nil:
	case live.Err() != nil, r.Context().Err() != nil, out.err != nil, errors.Is(err, supervisor.ErrGone):
		// A clean end would pass for the cell's, and keep E2B's clients from asking what became of the sandbox.
		panic(http.ErrAbortHandler)
	default:
		// It was refused after it had waited, when the status had gone.
		why := withStatus(err).Error()
		out.write(lineOf(interpreter.Event{Kind: interpreter.Failed, Error: &interpreter.Error{Name: "RefusedError", Value: why, Traceback: why}}))
	}
	out.write(&line{Type: "end_of_execution"})
	return nil
}

// A line is one of the reply's.
type line struct {
	Type  string `json:"type"`
	Count int    `json:"execution_count,omitempty"`
	*interpreter.Result
	*interpreter.Error
}

func lineOf(e interpreter.Event) any {
	switch e.Kind {
	case interpreter.Started:
		return &line{Type: "number_of_executions", Count: e.Count}
	case interpreter.Stdout, interpreter.Stderr:
		return &struct {
			Type      string    `json:"type"`
			Text      string    `json:"text"`
			Timestamp time.Time `json:"timestamp"`
		}{[...]string{"stdout", "stderr"}[e.Kind-interpreter.Stdout], e.Text, time.Now().UTC()}
	case interpreter.Shown:
		return &line{Type: "result", Result: e.Result}
	case interpreter.Failed:
		return &line{Type: "error", Error: e.Error}
	default:
		return &line{Type: "keepalive"}
	}
}

// A stream is the reply to a cell, which begins with its first event.
type stream struct {
	mu        sync.Mutex
	w         http.ResponseWriter
	keepalive *time.Timer
	ended     bool
	err       error
}

func (s *stream) emit(e interpreter.Event) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended {
		return nil
	} else if s.keepalive == nil {
		s.w.Header().Set("Content-Type", "application/x-ndjson")
		s.keepalive = time.AfterFunc(silence, func() { _ = s.emit(interpreter.Event{Kind: interpreter.Queued}) }) // a failure ends the request
	}
	if s.write(lineOf(e)); s.err == nil {
		s.err = http.NewResponseController(s.w).Flush()
	}
	s.keepalive.Reset(silence)
	return s.err
}

func (s *stream) write(line any) {
	if s.err == nil {
		encoder := json.NewEncoder(asciiWriter{s.w})
		encoder.SetEscapeHTML(false)
		s.err = encoder.Encode(line)
	}
}
