//go:build linux

package mcp

import (
	"context"
	"io"
	"net/http"
	"sync"
	"time"
)

// heartbeat is well within the time for which proxies let a reply be silent.
const heartbeat = 15 * time.Second

// A stream is the reply to a request, which can be kept alive with comments between its events.
type stream struct {
	http.ResponseWriter
	request context.Context

	mu    sync.Mutex
	beat  *time.Timer
	ended bool
}

// Write is given each event whole.
func (s *stream) Write(p []byte) (int, error) {
	s.keepAlive()
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.ResponseWriter.Write(p)
}

func (s *stream) Flush() {
	s.mu.Lock()
	defer s.mu.Unlock()
	_ = http.NewResponseController(s.ResponseWriter).Flush() // a failure ends the request
}

// keepAlive may be called once the headers are final.
func (s *stream) keepAlive() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.beat != nil || s.ended || s.Header().Get("Content-Type") != "text/event-stream" {
		return
	}
	s.beat = time.AfterFunc(heartbeat, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if !s.ended {
			_, _ = io.WriteString(s.ResponseWriter, ":\n\n") // as above
			_ = http.NewResponseController(s.ResponseWriter).Flush()
			s.beat.Reset(heartbeat)
		}
	})
}

func (s *stream) end() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended = true; s.beat != nil {
		s.beat.Stop()
	}
}
