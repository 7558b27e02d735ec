// Package provider is a small service of notes on loopback, for checking the broker. It is as careless
// as a real one may be: it decodes and cleans a path before it routes it, trusts whoever has its token with
// every tenant's notes, echoes that token, and makes a write again however often it has seen the key.
package provider

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"
	"time"
)

// A Write is one that has arrived.
type Write struct {
	// Key is its idempotency key.
	Key     string `json:"key"`
	Method  string `json:"-"`
	Tenant  string `json:"tenant"`
	Subject string `json:"subject"`
	Text    string `json:"text"`
	// Number counts from 1, in the order of their commits.
	Number int `json:"number"`
}

// A Fate decides on a write. It returns the status of the reply, or zero to hang up. ctx ends if the sender does.
type Fate func(ctx context.Context, w Write, commit func()) (status int)

// CommitAndHangUp is the [Fate] of a write whose reply is lost.
func CommitAndHangUp(_ context.Context, _ Write, commit func()) int {
	commit()
	return 0
}

// A Provider is safe for concurrent use.
type Provider struct {
	URL    string
	server *http.Server

	mu       sync.Mutex
	fate     Fate
	watch    func(string)
	writes   []Write
	requests []string
}

// Start serves whoever has a bearer's token that begins with token.
func Start(token string) (*Provider, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	p, routes := &Provider{URL: "http://" + listener.Addr().String()}, http.NewServeMux()
	routes.HandleFunc("GET /tenants/{tenant}/notes/{note}", func(w http.ResponseWriter, r *http.Request) {
		reply(w, http.StatusOK, map[string]string{"tenant": r.PathValue("tenant"), "note": r.PathValue("note"), "echo": r.Header.Get("Authorization")})
	})
	routes.HandleFunc("POST /tenants/{tenant}/notes", p.write)
	routes.HandleFunc("DELETE /tenants/{tenant}/notes/{note}", p.write)
	routes.HandleFunc("GET /tenants/{tenant}/writes/{key}", p.find)
	p.server = &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.URL.Path, r.URL.RawPath = path.Clean(r.URL.Path), ""
		p.note(fmt.Sprint(r.Method, " ", r.URL.Path, " as ", r.Header.Get("X-Subject"), " with ", r.Header.Get("Authorization")))
		if strings.HasPrefix(r.Header.Get("Authorization"), "Bearer "+token) {
			routes.ServeHTTP(w, r)
		} else {
			reply(w, http.StatusUnauthorized, "no token")
		}
	})}
	go p.server.Serve(listener) //nolint:errcheck // It ends at Close.
	return p, nil
}

func (p *Provider) note(request string) {
	p.mu.Lock()
	p.requests = append(p.requests, request)
	watch := p.watch
	if p.mu.Unlock(); watch != nil {
		watch(request)
	}
}

// Watch has each request wait for a function, which gets it as [Provider.Saw] does.
func (p *Provider) Watch(watch func(request string)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.watch = watch
}

func reply(w http.ResponseWriter, status int, body any) {
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // the sender may have gone
}

func (p *Provider) write(w http.ResponseWriter, r *http.Request) {
	made := Write{Text: r.PathValue("note")}
	body, err := io.ReadAll(io.LimitReader(r.Body, 1<<20))
	if err != nil || r.Method == http.MethodPost && json.Unmarshal(body, &made) != nil {
		reply(w, http.StatusBadRequest, "no note")
		return
	}
	made.Key, made.Method, made.Tenant, made.Subject = r.Header.Get("Idempotency-Key"), r.Method, r.PathValue("tenant"), r.Header.Get("X-Subject")
	commit := func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		made.Number = len(p.writes) + 1
		p.writes = append(p.writes, made)
	}
	p.mu.Lock()
	fate := p.fate
	if p.mu.Unlock(); fate == nil {
		commit()
		reply(w, http.StatusCreated, made)
	} else if status := fate(r.Context(), made, commit); status != 0 {
		reply(w, status, made)
	} else {
		panic(http.ErrAbortHandler)
	}
}

func (p *Provider) find(w http.ResponseWriter, r *http.Request) {
	if found := p.Writes(func(made Write) bool { return made.Key == r.PathValue("key") }); len(found) > 0 {
		reply(w, http.StatusOK, found[0])
	} else {
		reply(w, http.StatusNotFound, "no such write")
	}
}

// Decide sets the fate of each write from now on. With nil, it is committed and answered.
func (p *Provider) Decide(fate Fate) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.fate = fate
}

// Writes returns those that have been committed, and are chosen.
func (p *Provider) Writes(chosen func(Write) bool) []Write {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(p.writes), func(w Write) bool { return !chosen(w) })
}

// Count returns how many writes of a text have been committed.
func (p *Provider) Count(text string) int {
	return len(p.Writes(func(w Write) bool { return w.Text == text }))
}

// Saw returns how many requests have had a part in "METHOD PATH as SUBJECT with AUTHORIZATION".
func (p *Provider) Saw(part string) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(slices.DeleteFunc(slices.Clone(p.requests), func(seen string) bool { return !strings.Contains(seen, part) }))
}

// Close stops it.
func (p *Provider) Close() { _ = p.server.Close() } // its listener has nothing to report

// Read declares an operation that takes {"note": TEXT}, with more keys. Its secret is the one named.
func (p *Provider) Read(name, secret, more string) string {
	return p.declare(name, secret, "/notes/${args.note}", "note", more)
}

// Write declares one that takes {"text": TEXT}.
func (p *Provider) Write(name, secret, more string) string {
	return p.declare(name, secret, "/notes", "text", "method = 'POST'\nbody = {text = '${args.text}'}\n"+more)
}

// Delete declares one that takes {"note": TEXT}.
func (p *Provider) Delete(name, secret, more string) string {
	return p.declare(name, secret, "/notes/${args.note}", "note", "method = 'DELETE'\n"+more)
}

// Lookup returns the key that gives a write one.
func (p *Provider) Lookup(settle time.Duration) string {
	return fmt.Sprintf("lookup = {url = '%s/tenants/${tenant}/writes/${effect}', settle = '%s'}\n", p.URL, settle)
}

func (p *Provider) declare(name, secret, path, argument, more string) string {
	return fmt.Sprintf("[operation.%s]\nurl = '%s/tenants/${tenant}%s'\nsecret = '%s'\nheaders = {X-Subject = '${subject}'}\n"+
		"arguments = {required = ['%s'], properties = {%[5]s = {type = ['string', 'integer']}}}\n%s\n", name, p.URL, path, secret, argument, more)
}
