package broker

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/hotcell-sandbox/hotcell/internal/audit"
	"github.com/hotcell-sandbox/hotcell/internal/broker/operation"
	"github.com/hotcell-sandbox/hotcell/internal/egress/secret"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
)

// What is in this file is done on a person's word, for one of a tenant's effects, or for anyone's
// if tenant is empty.

const maxNote = 1000

// Reconcile has the look-up of an effect that is unknown settle it, if it can. It never sends the write.
func (b *Broker) Reconcile(ctx context.Context, catalog operation.Catalog, tenant, id string) (Effect, error) {
	e, err := Get[Effect](ctx, b, tenant, id)
	if err != nil || e.State != receipt.Unknown {
		return e, err
	}
	o, call, err := e.recall(catalog)
	if err != nil {
		return e, err
	} else if o.Lookup == nil {
		return e, conflict("%s declares no look-up, so the effect waits for a person: ask its provider, and then resolve it", e.Name)
	}
	w, done := b.writeFor(ctx, &e, o, call)
	defer done()
	return b.lookUp(ctx, w, e)
}

// Resolve records what a person has found out about an effect that is unknown.
func (b *Broker) Resolve(ctx context.Context, tenant, id string, state receipt.Standing, note string) (Effect, error) {
	if e, err := Get[Effect](ctx, b, tenant, id); err != nil {
		return e, err
	} else if state != receipt.Confirmed && state != receipt.NotDone {
		return e, refuse(http.StatusBadRequest, "an effect is resolved as confirmed or as failed")
	} else if err := checkNote(note); err != nil {
		return e, err
	}
	return change(ctx, b, id, func(e *Effect) error {
		if e.State != receipt.Unknown {
			return conflict("the effect is %s, and only one that is unknown is a person's to resolve", e.State)
		}
		e.settle(state, strings.TrimSuffix("resolved by a person: "+note, ": "), 0, nil)
		return nil
	})
}

func checkNote(note string) error {
	if len(note) > maxNote || !utf8.ValidString(note) {
		return refuse(http.StatusBadRequest, "a note is up to %d bytes of text: shorten it", maxNote)
	}
	return nil
}

// Compensate makes the write that is declared to make up for a confirmed effect, and returns that
// new effect. There is only ever one, so to ask again is like any other call for a write.
func (b *Broker) Compensate(ctx context.Context, catalog operation.Catalog, tenant, id string) (Effect, error) {
	first, err := Get[Effect](ctx, b, tenant, id)
	if err != nil {
		return Effect{}, err
	} else if first.State != receipt.Confirmed {
		return Effect{}, conflict("the effect is %s, and only one that is confirmed can be compensated", first.State)
	}
	undo, call, err := first.undo(catalog)
	if err != nil {
		return Effect{}, err
	}
	_, err = change(ctx, b, id, func(e *Effect) error {
		if e.Compensation == "" {
			e.Compensation, e.news = call.Effect, &audit.Event{Action: "compensating", Reason: "by effect " + call.Effect}
		}
		return nil
	})
	if err != nil {
		return Effect{}, err
	}
	w, done := b.writeFor(ctx, &first, undo, call)
	defer done()
	w.compensates = id
	ctx, cancel := context.WithTimeout(ctx, 3*undo.Timeout+overdue)
	defer cancel()
	e, _, err := b.perform(ctx, w)
	return e, err
}

// undo returns the operation and the call that make up for an effect.
func (e *Effect) undo(catalog operation.Catalog) (*operation.Operation, operation.Call, error) {
	o, call, err := e.recall(catalog)
	if err != nil {
		return nil, call, err
	} else if o.Undo == nil {
		return nil, call, conflict("%s declares no compensation: have the operator add one", e.Name)
	}
	undo, err := declared(catalog, o.Undo.Operation)
	if err != nil {
		return nil, call, err
	}
	text, err := o.Undo.Arguments(call, e.Result)
	if err == nil && undo.ForSubject && e.Subject == "" {
		err = errors.New("it had no subject")
	} else if err == nil {
		call.Arguments, err = undo.Check(text)
	}
	if err != nil {
		return nil, call, conflict("the effect does not give %s what it needs: %v: undo it at its provider", undo.Name, err)
	}
	call.Effect = idOf("compensation", e.ID)
	return undo, call, nil
}

// declared does not list the others, which a tenant has no need to know.
func declared(catalog operation.Catalog, name string) (*operation.Operation, error) {
	if catalog[name] == nil {
		return nil, conflict("the operation %s is not declared, or not allowed: it must be in the file of --broker FILE, and among the tenant's operations", name)
	}
	return catalog[name], nil
}

// recall returns an effect's operation, if that still goes where the effect went, and its call.
func (e *Effect) recall(catalog operation.Catalog) (*operation.Operation, operation.Call, error) {
	call := operation.Call{Tenant: e.Tenant, Subject: e.Subject, Effect: e.ID}
	arguments, err := operation.Parse(e.Arguments)
	if call.Arguments, _ = arguments.(map[string]any); err != nil {
		return nil, call, fmt.Errorf("cannot read the effect's arguments: %w", err)
	}
	o, err := declared(catalog, e.Name)
	if err != nil {
		return nil, call, err
	} else if o.Audience() != e.Audience {
		return nil, call, conflict("the effect went to %s, and %s now has another provider: declare it as it was, or resolve the effect", e.Audience, e.Name)
	}
	return o, call, nil
}

// writeFor returns one that needs no grant. Its credential lasts until done is called.
func (b *Broker) writeFor(ctx context.Context, e *Effect, o *operation.Operation, call operation.Call) (w *write, done func()) {
	by := actor{tenant: e.Tenant, sandbox: e.Sandbox, runID: e.RunID}
	p := &purse{broker: b, name: o.Secret, source: o.Source, actor: by}
	p.terms = receipt.Terms{Subject: e.Subject, Audience: o.Audience(), Expires: time.Now().Add(3*o.Timeout + overdue)}
	return &write{Operation: o, Call: call, actor: by, credential: func(ctx context.Context) (_ secret.Value, _ []string, err error) {
		if o.Secret != "" {
			if p.fixed, err = secret.Load(ctx, o.Secret, o.Source); err != nil {
				return p.fixed, nil, err
			}
		}
		value, lease, err := p.get(ctx, func() error { return nil })
		if lease != "" {
			_, err = change(ctx, b, lease, func(l *Lease) error { l.news = &audit.Event{Action: "used"}; return nil })
		}
		return value, hidden(value, p), err
	}}, func() { p.close(ctx) }
}
