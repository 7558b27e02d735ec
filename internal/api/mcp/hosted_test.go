//go:build linux

package mcp

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hotcell-sandbox/hotcell"
)

// A sleeper is a sandbox whose commands run until they are canceled.
type sleeper struct {
	Sandbox
	running atomic.Int64
	closed  atomic.Bool
}

func (s *sleeper) Exec(ctx context.Context, _ []string, _ io.Writer) (hotcell.Exit, error) {
	s.running.Add(1)
	defer s.running.Add(-1)
	<-ctx.Done()
	return hotcell.Exit{}, ctx.Err()
}

func (*sleeper) Ended(context.Context) string { return "" }
func (s *sleeper) Close(string) error         { s.closed.Store(true); return nil }

// send returns the reply to a request, which is a GET if it has no body.
func (h *hosted) send(ctx context.Context, body string) string {
	r := httptest.NewRequestWithContext(ctx, map[bool]string{true: http.MethodGet, false: http.MethodPost}[body == ""], "/mcp", strings.NewReader(body))
	r.Header = http.Header{"Content-Type": {"application/json"}, "Accept": {"*/*"}}
	if !strings.Contains(body, "initialize") {
		r.Header.Set(sessionHeader, h.id)
	}
	w := httptest.NewRecorder()
	h.serve(w, r)
	return w.Body.String()
}

func begin(t *testing.T, id string) (*hosted, *sleeper) {
	box := new(sleeper)
	h := newHosted(t.Context(), Source{Timeout: DefaultTimeout, Open: func(context.Context) (Sandbox, error) { return box, nil }}, id)
	h.send(t.Context(), `{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-06-18"}}`)
	return h, box
}

func sleep(id int) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{"_meta":{"progressToken":"p"},"name":"run_command","arguments":{"command":""}}}`, id)
}

func expectAfter(t *testing.T, d time.Duration, box *sleeper, closed bool) {
	t.Helper()
	time.Sleep(d)
	if synctest.Wait(); box.closed.Load() != closed {
		t.Fatalf("after %v more, closed is %v", d, !closed)
	}
}

func TestAnIdleConversationKeepsItsSandboxWhileItsClientIsThere(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h, box := begin(t, "listening")
		if reply := h.send(t.Context(), sleep(1)); !strings.Contains(reply, "notifications/progress") || !strings.Contains(reply, "timeout of 10m") {
			t.Errorf("the reply is %.500q", reply)
		}
		listening, hangUp := context.WithCancel(t.Context())
		go h.send(listening, "")
		expectAfter(t, 10*afterSilence, box, false)
		hangUp()
		expectAfter(t, afterHangUp-time.Second, box, false)
		expectAfter(t, time.Second, box, true)

		h, box = begin(t, "silent")
		h.send(t.Context(), sleep(1))
		expectAfter(t, afterSilence-time.Second, box, false)
		expectAfter(t, time.Second, box, true)
	})
}

func TestCallsAreBoundedAndEndWithTheirRequests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h, box := begin(t, "busy")
		ctx, hangUp := context.WithCancel(t.Context())
		for id := range mostCalls {
			go h.send(ctx, sleep(id+1))
		}
		synctest.Wait()
		if reply := h.send(ctx, sleep(100)); !strings.Contains(reply, "calls at once") || box.running.Load() != mostCalls {
			t.Errorf("with %d running, the reply is %q", box.running.Load(), reply)
		}
		hangUp()
		if synctest.Wait(); box.running.Load() != 0 || box.closed.Load() {
			t.Errorf("%d are left, and closed is %v", box.running.Load(), box.closed.Load())
		}
	})
}

func TestOnlyASpareConversationMakesWayForAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var g register
		add := func(tenant, id string, used bool) error {
			h := &hosted{conversation: newConversation(t.Context(), Source{}), id: id, quiet: time.Now()}
			h.used.Store(used)
			return g.add(tenant, h)
		}
		for i := range mostConversations + 1 {
			if err := add("a", fmt.Sprint(i), i != 7); err != nil {
				t.Fatal(err)
			}
		}
		_, spare := g.find("a", "7")
		_, used := g.find("a", "0")
		if own, other := add("a", "more", true), add("b", "more", true); spare == nil || used != nil || own == nil || other != nil {
			t.Errorf("the spare one: %v; a used one: %v; one more: %v; another tenant's: %v", spare, used, own, other)
		}
	})
}

func TestASilentStreamHasAHeartbeat(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h, _ := begin(t, "proxied")
		for _, body := range []string{"", strings.Replace(sleep(1), "progressToken", "other", 1)} {
			ctx, cancel := context.WithTimeout(t.Context(), 4*heartbeat+time.Second)
			if reply := h.send(ctx, body); strings.Count(reply, ":\n\n") != 4 {
				t.Errorf("the reply to %q is %q", body, reply)
			}
			cancel()
		}
	})
}

func TestAConversationOnWasmKeepsNoMemoryOnceItHasEnded(t *testing.T) {
	const conversations, most = 50, 2 << 10
	heapAfter := func(n int) int64 {
		synctest.Test(t, func(t *testing.T) {
			for range n {
				newHosted(t.Context(), Source{Modules: true}, "id").cancel()
			}
		})
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	before := heapAfter(conversations)
	if each := (heapAfter(conversations) - before) / conversations; each > most {
		t.Errorf("each has left %d bytes", each)
	}
}
