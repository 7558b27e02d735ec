//go:build linux

package examples_test

import (
	"bytes"
	"io"
	"net/http"
	"strings"
	"sync"
)

// A service stands in for an API that takes one key, and remembers what it was sent.
type service struct {
	mu       sync.Mutex
	key      string
	handler  http.Handler
	requests []string
	bodies   strings.Builder
}

// open has it forget, and answer those who have the key.
func (s *service) open(key string, handler http.Handler) *service {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.key, s.handler, s.requests = key, handler, nil
	s.bodies.Reset()
	return s
}

func (s *service) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body) // a handler refuses one that was cut short
	r.Body = io.NopCloser(bytes.NewReader(body))
	s.mu.Lock()
	request, handler := r.Method+" "+r.URL.Path, s.handler
	if r.Header.Get("Authorization") != "Bearer "+s.key && r.Header.Get("X-Api-Key") != s.key {
		request += " without the key"
		handler = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) })
	}
	s.requests = append(s.requests, request)
	s.bodies.Write(body)
	s.mu.Unlock()
	handler.ServeHTTP(w, r)
}

// received returns the method and path of each request so far, and all their bodies.
func (s *service) received() (requests []string, bodies string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return append(requests, s.requests...), s.bodies.String()
}
