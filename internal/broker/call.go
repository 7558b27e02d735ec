package broker

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/broker/operation"
	"github.com/hotcell-sandbox/hotcell/internal/egress/secret"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
)

// The caps on every sandbox's calls: at once, and a second. One that is past them waits.
const (
	MaxCalls = 16
	MaxRate  = 200
	maxBurst = 2000
	maxKey   = 255
	// maxIntake is in bytes a second, of all that is read from its connections.
	maxIntake = 2 << 20
)

// A reply is the same to every call, however that is made.
type reply struct {
	OK    bool   `json:"ok"`
	Error string `json:"error,omitempty"`
	// Status and Result are the provider's.
	Status int             `json:"status,omitempty"`
	Result json.RawMessage `json:"result,omitempty"`
	// The rest is set for a write that is in the ledger. Repeated means that this call did not send it.
	Effect   string           `json:"effect,omitempty"`
	State    receipt.Standing `json:"state,omitempty"`
	Repeated bool             `json:"repeated,omitempty"`

	// code is the status of the call itself.
	code int
}

func refusalOf(code int, format string, args ...any) reply {
	return reply{code: code, Error: fmt.Sprintf(format, args...)}
}

func (r reply) encode() []byte {
	r.OK = r.code == http.StatusOK
	text, _ := json.Marshal(r) // its result has been checked
	return append(text, '\n')
}

// Call makes one for a sandbox that has no sockets, and returns the JSON of the reply. With no
// name it lists the operations. If ctx ends it returns nil, and a call that has begun goes on.
func (h *Holder) Call(ctx context.Context, name, key string, arguments []byte) []byte {
	leave, ok := h.enter(ctx)
	if !ok {
		return nil
	}
	replied := make(chan reply, 1)
	go func() {
		defer leave()
		replied <- h.call(name, key, arguments)
	}()
	select {
	case r := <-replied:
		return r.encode()
	case <-ctx.Done():
		return nil
	}
}

// enter waits for a call's turn.
func (h *Holder) enter(ctx context.Context) (leave func(), ok bool) {
	select {
	case h.slots <- struct{}{}:
		_ = h.pace.Wait(h.ctx) // a sandbox that has ended is refused later
		return func() { <-h.slots }, true
	case <-ctx.Done():
	case <-h.ctx.Done():
	}
	return nil, false
}

// call checks the schema and then the grant, and only then makes the request. Whether the caller
// stays for the reply makes no difference: to give up on a write would only make it unknown.
func (h *Holder) call(name, key string, text []byte) reply {
	h.mu.Lock()
	g, closing := h.holds[name], h.closing
	if !closing {
		h.calls.Add(1)
		defer h.calls.Done()
	}
	h.mu.Unlock()
	switch {
	case closing:
		return refusalOf(http.StatusServiceUnavailable, "the sandbox is ending")
	case name == "":
		return h.describe()
	case g == nil || g.operation == nil:
		return h.refuse(&hold{name: fmt.Sprintf("%.64s", name)}, refuse(http.StatusForbidden, "the sandbox has no grant of the operation %.64q: its contract must list it", name))
	case len(key) > maxKey || strings.ContainsFunc(key, func(r rune) bool { return r < ' ' || r > '~' }):
		return h.refuse(g, refuse(http.StatusBadRequest, "a key is up to %d characters of printable ASCII: shorten it, or use its hash", maxKey))
	}
	select {
	case h.checking <- struct{}{}:
	case <-h.ctx.Done():
		return refusalOf(http.StatusServiceUnavailable, "the sandbox is ending")
	}
	o, began := g.operation, time.Now()
	arguments, err := o.Check(text)
	// This is the sandbox's work on the host's time, so it gets a fifth of a processor.
	time.AfterFunc(4*time.Since(began), func() { <-h.checking })
	if err != nil {
		// The error quotes them, which the log must not.
		h.refuse(g, refuse(http.StatusBadRequest, "its arguments were refused"))
		return refusalOf(http.StatusBadRequest, "%v", err)
	} else if err := h.mandate.Trail.Ready(h.ctx); err != nil {
		return h.refuse(g, err)
	}
	call := operation.Call{Arguments: arguments, Tenant: g.actor.tenant, Subject: g.terms.Subject}
	if o.Write {
		return h.write(g, call, key)
	}
	value, err := h.use(h.ctx, g)
	if err != nil {
		return h.refuse(g, err)
	}
	call.Secret = value.Reveal
	a := send(h.ctx, o.Timeout, hidden(value, g.purse), func(ctx context.Context) (*http.Request, error) { return o.Request(ctx, call) })
	r := reply{code: http.StatusOK, Status: a.status, Result: a.result}
	if a.status/100 != 2 || a.fault != "" {
		r.code, r.Error = http.StatusBadGateway, cmp.Or(a.fault, fmt.Sprint("the provider answered ", a.status))
	}
	return r
}

func hidden(value secret.Value, p *purse) []string {
	if value.Reveal() == "" {
		return nil
	}
	return append(p.values(), value.Reveal()) // it may have just expired
}

func (h *Holder) refuse(g *hold, err error) reply {
	refusal := h.deny(g, err)
	return refusalOf(refusal.Status, "%s", refusal.Reason)
}

func (h *Holder) write(g *hold, call operation.Call, key string) reply {
	// No part of the id is the sandbox's own id, so a copy from a snapshot comes to the same.
	call.Effect = idOf("effect", call.Tenant, call.Subject, g.name, key)
	if key == "" {
		arguments, _ := json.Marshal(call.Arguments) // they have been JSON
		call.Effect = idOf("effect", call.Tenant, call.Subject, g.name, cmp.Or(h.mandate.Family, h.mandate.Trail.Run), string(arguments))
	}
	// Even to be told of an effect takes a grant that is in force, though only a new one takes a use.
	if err := g.check(h.ctx); err != nil {
		return h.refuse(g, err)
	}
	e, sent, err := g.broker.perform(h.ctx, &write{
		Operation: g.operation, Call: call, actor: g.actor, key: key, grant: g, paid: func() { h.recordUse(g) },
		credential: func(ctx context.Context) (secret.Value, []string, error) {
			value, err := h.lend(ctx, g, g.check)
			return value, hidden(value, g.purse), err
		},
	})
	if e.State != "" {
		h.mu.Lock()
		h.effects.note(e.Item)
		h.mu.Unlock()
	}
	if log := h.mandate.Trail.Log; sent && log != nil {
		log.Charge(call.Tenant, len(e.Arguments)+min(len(e.Result), maxKept)+recordSize)
	}
	r := reply{code: http.StatusOK, Status: e.Status, Result: e.Result}
	switch {
	case err != nil:
		r = h.refuse(g, err)
	case e.State == receipt.NotDone && !sent && e.Attempts >= mostAttempts:
		r.code, r.Error = http.StatusBadGateway, fmt.Sprintf("it has failed %d times, and is not sent again: give it a new key", mostAttempts)
	case e.State == receipt.NotDone:
		r.code, r.Error = http.StatusBadGateway, "it did not happen: "+e.Reason
	case e.State != receipt.Confirmed && g.operation.Lookup != nil:
		r.code, r.Error = http.StatusGatewayTimeout, "it may have happened ("+e.Reason+"): the same call again finds out, and repeats nothing"
	case e.State != receipt.Confirmed:
		r.code, r.Error = http.StatusGatewayTimeout, "it may have happened ("+e.Reason+"): a person must find out, and until then it is not sent again"
	}
	r.Effect, r.State, r.Repeated = e.ID, e.State, !sent && err == nil
	return r
}

// A Description is as much of an operation as a sandbox needs to know.
type Description struct {
	Name        string          `json:"name"`
	Description string          `json:"description,omitempty"`
	Write       bool            `json:"write"`
	Arguments   json.RawMessage `json:"arguments"`
}

func (h *Holder) describe() reply {
	all := []Description{}
	for _, g := range h.all() {
		if o := g.operation; o != nil {
			all = append(all, Description{o.Name, o.Description, o.Write, o.Schema})
		}
	}
	result, _ := json.Marshal(all) // the schemas have been checked
	return reply{code: http.StatusOK, Result: result}
}
