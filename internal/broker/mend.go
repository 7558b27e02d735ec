package broker

import (
	"context"
	"net/http"
	"strings"
	"time"
	"unicode/utf8"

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
// new effect. To ask again repeats nothing: there is a second only once the first has failed.
func (b *Broker) Compensate(ctx context.Context, catalog operation.Catalog, tenant, id string) (Effect, error) {
	first, err := Get[Effect](ctx, b, tenant, id)
	if err != nil {
		return Effect{}, err
	} else if first.State != receipt.Confirmed {
		return Effect{}, conflict("the effect is %s, and only one that is confirmed can be compensated", first.State)
	}
	o, call, err := first.recall(catalog)
	if err != nil {
		return Effect{}, err
	} else if o.Undo == nil {
		return Effect{}, conflict("%s declares no compensation: have the operator add one", first.Name)
	}
	undo, err := catalog.Find(o.Undo.Operation)
	if err != nil {
		return Effect{}, conflict("%v", err)
	}
	text, err := o.Undo.Arguments(call, first.Result)
	if err == nil {
		call.Arguments, err = undo.Check(text)
	}
	if err != nil {
		return Effect{}, conflict("the effect does not give %s what it needs: %v", undo.Name, err)
	}
	if first, err = b.link(ctx, first); err != nil {
		return Effect{}, err
	}
	call.Effect = first.Compensation
	w, done := b.writeFor(ctx, &first, undo, call)
	defer done()
	w.compensates = id
	// To hang up would only make it unknown.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 3*undo.Timeout+overdue)
	defer cancel()
	e, _, err := b.perform(ctx, w)
	return e, err
}

// link gives an effect the id of its next compensation, unless it has one that has not failed.
func (b *Broker) link(ctx context.Context, first Effect) (Effect, error) {
	last := first.Compensation
	if last != "" {
		if failed, err := List[Effect](ctx, b, Filter{ID: last, State: receipt.NotDone}); err != nil || len(failed) == 0 {
			return first, err
		}
	}
	return change(ctx, b, first.ID, func(e *Effect) error {
		if e.Compensation == last {
			e.Compensation = idOf("compensation", e.ID, last)
			e.become(e.State, e.Reason)
			e.news.Action, e.news.Reason = "compensating", "by effect "+e.Compensation
		}
		return nil
	})
}

// recall returns an effect's operation, if that still goes where the effect went, and its call.
func (e *Effect) recall(catalog operation.Catalog) (*operation.Operation, operation.Call, error) {
	arguments, _ := operation.Parse(e.Arguments) // they have been read once
	call := operation.Call{Tenant: e.Tenant, Subject: e.Subject, Effect: e.ID}
	call.Arguments, _ = arguments.(map[string]any)
	o, err := catalog.Find(e.Name)
	if err != nil {
		return nil, call, conflict("%v", err)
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
	return &write{Operation: o, Call: call, actor: by, credential: func(ctx context.Context, _ bool) (_ secret.Value, _ []string, err error) {
		if o.Secret != "" && o.Source.Issue == nil {
			if p.fixed, err = secret.Load(ctx, o.Secret, o.Source); err != nil {
				return p.fixed, nil, refuse(http.StatusBadGateway, "%v", err)
			}
		}
		value, _, err := p.get(ctx, func() error { return nil })
		return value, p.values(), err
	}}, func() { p.close(ctx) }
}
