//go:build linux

package native

import (
	"encoding/json"
	"mime"
	"net/http"
	"sync"
	"syscall"
	"unicode/utf8"

	"github.com/hotcell-sandbox/hotcell/internal/fleet"
)

func (a api) run(w http.ResponseWriter, r *http.Request, tenant string) (err error) {
	// Before its files are read, which could not be sent on after that.
	if err := a.PassOn(r.Context()); err != nil {
		return err
	}
	out := &lines{w: w}
	run := fleet.Run{Stdout: output{out, "stdout"}, Stderr: output{out, "stderr"}}
	// Anything else is JSON, since curl calls it a form unless it is told otherwise.
	if kind, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); kind != "multipart/form-data" {
		run.Contract, err = readContract(r.Body, kind)
	} else {
		u := &upload{run: &run, room: maxUpload}
		defer u.discard()
		err = u.receive(a.Fleet, r)
	}
	if err != nil {
		return err
	}
	receipt, err := a.Run(r.Context(), tenant, run)
	if err != nil {
		return err
	}
	_ = out.send("receipt", receipt) // it is kept for a client that has gone
	return nil
}

// lines sends a JSON object of one key on each line, until the receipt.
type lines struct {
	mu    sync.Mutex
	w     http.ResponseWriter
	ended bool
}

func (l *lines) send(key string, value any) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	// A copy that the run gave up on may come after the reply is over.
	if l.ended {
		return syscall.EPIPE
	}
	l.ended = key == "receipt"
	l.w.Header().Set("Content-Type", "application/x-ndjson")
	if json.NewEncoder(l.w).Encode(map[string]any{key: value}) != nil || http.NewResponseController(l.w).Flush() != nil {
		return syscall.EPIPE // as for any reader that has left
	}
	return nil
}

type output struct {
	*lines
	name string
}

func (o output) Write(p []byte) (int, error) {
	if utf8.Valid(p) {
		return len(p), o.send(o.name, string(p))
	}
	return len(p), o.send(o.name+"_base64", p)
}
