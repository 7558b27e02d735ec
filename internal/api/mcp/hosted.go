//go:build linux

package mcp

import (
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"slices"
	"sync"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/hotcell-sandbox/hotcell/internal/api/rest"
)

// mostConversations bounds a tenant's. Its sandboxes are bounded by its quota.
const mostConversations = 1024

// Few clients say that they are going. One that has a request open, as most always do, is
// there. With none, it has a while to come back if it hung up on the last, and else a day.
const afterHangUp, afterSilence = 10 * time.Minute, 24 * time.Hour

// requestHeader is how a call finds its request, of which the SDK passes on only the headers.
const requestHeader = "Hotcell-Mcp-Request"

// schemas saves each conversation the work of deriving them.
var schemas = sync.OnceValue(sdk.NewSchemaCache)

// A hosted conversation is one over HTTP. It has a handler of its own, which knows of no other.
type hosted struct {
	*conversation
	id      string
	tools   *sdk.Server
	handler http.Handler
	// patience is afterHangUp and afterSilence.
	patience map[bool]time.Duration

	mu       sync.Mutex
	requests map[string]*stream
	// quiet is when the last request ended. timer runs while none is open.
	quiet time.Time
	timer *time.Timer
}

func newHosted(ctx context.Context, source Source, id string) *hosted {
	h := &hosted{conversation: newConversation(ctx, source), id: id, requests: map[string]*stream{}}
	h.patience = map[bool]time.Duration{true: afterHangUp, false: afterSilence}
	h.bind = h.withinRequest
	h.tools = h.server(sdk.ServerOptions{SchemaCache: schemas(), GetSessionID: func() string { return id }})
	// The key and the check of Origin keep a web page out. One of Host would refuse a proxy on loopback.
	h.handler = sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return h.tools },
		&sdk.StreamableHTTPOptions{DisableLocalhostProtection: true, MaxRequestBodyBytes: maxMessage})
	h.timer = time.AfterFunc(afterSilence, h.cancel)
	context.AfterFunc(h.ctx, func() {
		h.timer.Stop()
		reason := "the conversation's client has gone"
		if cause := context.Cause(h.ctx); !errors.Is(cause, context.Canceled) {
			reason = cause.Error() // that of the tenant's end, or the server's
		}
		_ = h.end(reason) // a session's end never fails
		for session := range h.tools.Sessions() {
			_ = session.Close() // there is nobody to tell
		}
	})
	return h
}

func (h *hosted) serve(w http.ResponseWriter, r *http.Request) {
	if r.Method == http.MethodDelete {
		_ = h.end("the conversation is over") // a session's end never fails
		w.WriteHeader(http.StatusNoContent)
		return
	}
	name, reply := rand.Text(), &stream{ResponseWriter: w, request: r.Context()}
	r.Header.Set(requestHeader, name)
	h.mu.Lock()
	h.requests[name] = reply
	h.timer.Stop()
	h.mu.Unlock()

	h.handler.ServeHTTP(reply, r)
	reply.end()

	if len(slices.Collect(h.tools.Sessions())) == 0 {
		h.cancel() // it was no initialize
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if delete(h.requests, name); len(h.requests) == 0 && h.ctx.Err() == nil {
		h.quiet = time.Now()
		h.timer.Reset(h.patience[r.Context().Err() != nil])
	}
}

// withinRequest gives a call its request's key and run id, and ends it with the request: no
// reply is kept for a client that comes back, so nobody could hear the result.
func (h *hosted) withinRequest(call context.Context, request *sdk.CallToolRequest) (context.Context, context.CancelFunc) {
	h.mu.Lock()
	carrier, open := h.requests[request.Extra.Header.Get(requestHeader)]
	h.mu.Unlock()
	if !open {
		ctx, cancel := context.WithCancel(call)
		cancel()
		return ctx, cancel
	}
	carrier.keepAlive()
	ctx, cancel := context.WithCancel(carrier.request)
	stop := context.AfterFunc(call, cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}

// spare returns since when nothing would be lost with the conversation, if nothing would.
func (h *hosted) spare() (since time.Time, spare bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.quiet, len(h.requests) == 0 && !h.quiet.IsZero() && !h.used.Load()
}

// A register holds the conversations of each tenant, by id.
type register struct {
	mu      sync.Mutex
	tenants map[string]map[string]*hosted
}

func (g *register) find(tenant, id string) (*hosted, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if h := g.tenants[tenant][id]; h != nil && h.ctx.Err() == nil {
		return h, nil
	}
	return nil, rest.Errorf(http.StatusNotFound, "there is no such conversation, or it has ended with its sandbox: initialize another")
}

// add holds a conversation until it ends, or else ends it.
func (g *register) add(tenant string, h *hosted) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.tenants == nil {
		g.tenants = map[string]map[string]*hosted{}
	}
	if g.tenants[tenant] == nil {
		g.tenants[tenant] = map[string]*hosted{}
	}
	own := g.tenants[tenant]
	if len(own) >= mostConversations && !makeRoom(own) {
		h.cancel()
		return rest.Errorf(http.StatusTooManyRequests, "a tenant may have %d conversations: end some with DELETE", mostConversations)
	}
	own[h.id] = h
	context.AfterFunc(h.ctx, func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		if delete(g.tenants[tenant], h.id); len(g.tenants[tenant]) == 0 {
			delete(g.tenants, tenant)
		}
	})
	return nil
}

// makeRoom ends the conversation that has been spare for longest, if any is.
func makeRoom(conversations map[string]*hosted) bool {
	var oldest *hosted
	var oldestSince time.Time
	for _, h := range conversations {
		if since, spare := h.spare(); spare && (oldest == nil || since.Before(oldestSince)) {
			oldest, oldestSince = h, since
		}
	}
	if oldest != nil {
		oldest.cancel()
		delete(conversations, oldest.id)
	}
	return oldest != nil
}
