//go:build linux && sdk

package examples_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"

	"github.com/coder/websocket"
)

const (
	opening = "I will look at median.py."
	closing = "The median is mended."
	callID  = "call_of_the_test"
)

// A model stands in for one that has a shell command run, and is then content. It streams
// OpenAI's Responses and Anthropic's Messages.
type model struct {
	command string
	// shown, if set, holds up the rest of the first reply. So a gateway that did not stream would never see its end.
	shown <-chan struct{}
	// webSocket is set if it takes those. Codex otherwise turns to server-sent events.
	webSocket bool

	mu sync.Mutex
	// report is the request that brought the command's output.
	report string
}

type object = map[string]any

func (m *model) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("Upgrade") == "websocket" {
		m.converse(w, r)
		return
	}
	request, _ := io.ReadAll(r.Body) // the service has it in memory
	w.Header().Set("Content-Type", "text/event-stream")
	send := func(event object) {
		_, _ = fmt.Fprintf(w, "event: %s\ndata: %s\n\n", event["type"], encode(event))
		_ = http.NewResponseController(w).Flush()
	}
	switch r.URL.Path {
	case "/v1/responses":
		m.respond(string(request), r, send)
	case "/v1/messages":
		m.message(string(request), r, send)
	default:
		http.NotFound(w, r)
	}
}

// converse serves Responses over a WebSocket.
func (m *model) converse(w http.ResponseWriter, r *http.Request) {
	if !m.webSocket {
		w.WriteHeader(http.StatusUpgradeRequired)
		return
	}
	conn, err := websocket.Accept(w, r, &websocket.AcceptOptions{CompressionMode: websocket.CompressionContextTakeover})
	if err != nil {
		return
	}
	defer conn.CloseNow() //nolint:errcheck // The client has gone.
	conn.SetReadLimit(1 << 20)
	for {
		_, request, err := conn.Read(r.Context())
		if err != nil {
			return
		}
		m.respond(string(request), r, func(event object) { _ = conn.Write(r.Context(), websocket.MessageText, []byte(encode(event))) })
	}
}

func encode(value any) string {
	text, _ := json.Marshal(value) // only strings, numbers and collections of those
	return string(text)
}

// hasRun keeps a request if it has the command's output.
func (m *model) hasRun(request string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if strings.Contains(request, callID) {
		m.report = request
	}
	return m.report != ""
}

func (m *model) awaitShown(r *http.Request) {
	if m.shown == nil {
		return
	}
	select {
	case <-m.shown:
	case <-r.Context().Done():
	}
}

func (m *model) respond(request string, r *http.Request, send func(object)) {
	item := func(item object) { send(object{"type": "response.output_item.done", "item": item}) }
	say := func(text string) {
		item(object{"type": "message", "role": "assistant", "content": []object{{"type": "output_text", "text": text}}})
	}
	send(object{"type": "response.created", "response": object{"id": "resp_1"}})
	switch {
	case strings.Contains(request, `"generate":false`): // it only warms the connection
	case m.hasRun(request):
		say(closing)
	default:
		say(opening)
		m.awaitShown(r)
		item(object{"type": "function_call", "call_id": callID, "name": "exec_command", "arguments": encode(object{"cmd": m.command, "yield_time_ms": 30000})})
	}
	send(object{"type": "response.completed", "response": object{"id": "resp_1"}})
}

func (m *model) message(request string, r *http.Request, send func(object)) {
	block := func(index int, start, delta object) {
		send(object{"type": "content_block_start", "index": index, "content_block": start})
		send(object{"type": "content_block_delta", "index": index, "delta": delta})
		send(object{"type": "content_block_stop", "index": index})
	}
	say := func(text string) {
		block(0, object{"type": "text", "text": ""}, object{"type": "text_delta", "text": text})
	}
	usage, reason := object{"input_tokens": 1, "output_tokens": 1}, "end_turn"
	send(object{"type": "message_start", "message": object{"id": "msg_1", "type": "message", "role": "assistant", "model": "stand-in", "content": []object{}, "usage": usage}})
	if m.hasRun(request) || !strings.Contains(request, `"name":"Bash"`) {
		say(closing)
	} else {
		say(opening)
		m.awaitShown(r)
		block(1, object{"type": "tool_use", "id": callID, "name": "Bash", "input": object{}}, object{"type": "input_json_delta", "partial_json": encode(object{"command": m.command})})
		reason = "tool_use"
	}
	send(object{"type": "message_delta", "delta": object{"stop_reason": reason}, "usage": usage})
	send(object{"type": "message_stop"})
}
