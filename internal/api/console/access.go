//go:build linux

package console

import (
	"fmt"
	"net/http"
	"slices"

	"github.com/hotcell-sandbox/hotcell/internal/api/rest"
	"github.com/hotcell-sandbox/hotcell/internal/broker"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
	"github.com/hotcell-sandbox/hotcell/internal/store"
)

func (v *visit) access() error {
	grants, next, err := broker.Page[broker.Grant](v.r.Context(), v.fleet.Broker, broker.Filter{Tenant: v.tenant, After: v.query("after"), Limit: pageSize})
	if err != nil {
		return err
	}
	keys, err := v.keys()
	if err != nil {
		return err
	}
	rows := table("Key", "Made", "State", "")
	for _, key := range keys {
		name := []node{el("code", key.ID), when(key.ID == v.key.ID, el("small", "this session's"))}
		if !key.Revoked.IsZero() {
			rows.add(name, moment(key.Created, dayAndTime), badge("revoked"), "")
			continue
		}
		rows.add(name, moment(key.Created, dayAndTime), badge("active"),
			action("Revoke", "It stops working at once, here too. Its sandboxes go on.", v.path("keys", key.ID, "revoke")))
	}
	return v.show("Access", el("h1", "Access"),
		section("Grants", v.grantRows(grants).or("No sandbox has been granted a secret or an operation."), v.more("Older", next)),
		section("Keys", rows.or("")))
}

// keys returns those that the visitor may see and revoke. A tenant's key that has leaked must not be able to revoke the others.
func (v *visit) keys() ([]store.Key, error) {
	if !v.key.Operator {
		return []store.Key{v.key}, nil
	}
	all, err := v.fleet.Store.Keys(v.r.Context())
	return slices.DeleteFunc(all, func(key store.Key) bool { return key.Tenant != v.tenant }), err
}

func (v *visit) revokeKey() error {
	id := v.r.PathValue("key")
	keys, err := v.keys()
	if err != nil {
		return err
	} else if !slices.ContainsFunc(keys, func(key store.Key) bool { return key.ID == id }) {
		return rest.Errorf(http.StatusNotFound, "there is no key %.100q that you may revoke", id)
	} else if err := v.fleet.Store.RevokeKey(v.r.Context(), id); err != nil {
		return err
	}
	return v.goTo(v.path("access"))
}

func (v *visit) grantRows(grants []broker.Grant) rows {
	rows := table("Grant", "For", "Uses", "State", "")
	for _, g := range grants {
		uses := fmt.Sprint(g.Uses)
		if g.MaxUses > 0 {
			uses += fmt.Sprint(" of ", g.MaxUses)
		}
		rows.add([]node{el("code", g.Name), el("small", g.ID)},
			[]node{el("span", g.Audience), el("small", link(pathOf(g.Tenant, "runs", g.Sandbox), g.Sandbox)), el("small", g.Subject)}, uses,
			[]node{badge(string(g.State)), el("small", g.Reason), when(!g.Expires.IsZero(), el("small", "until ", moment(g.Expires, dayAndTime)))},
			when(g.State == receipt.Active || g.State == receipt.Closed,
				action("Revoke", "Its next use is refused, and its leases are revoked.", pathOf(g.Tenant, "grants", g.ID, "revoke"))))
	}
	return rows
}

func (v *visit) revokeGrant() error {
	if _, err := v.fleet.Broker.Revoke(v.r.Context(), v.tenant, v.r.PathValue("grant")); err != nil {
		return err
	}
	return v.goTo(v.path("access"))
}

func (s *story) grants() (node, error) {
	grants, next, err := broker.Page[broker.Grant](s.r.Context(), s.fleet.Broker, broker.Filter{Tenant: s.tenant, Sandbox: s.name(), Limit: pageSize})
	return section("Grants", s.grantRows(grants).or(""), when(next != "", el("p.more", link(s.path("access"), "The others are under Access")))), err
}

// effectsSize is small, since each is shown whole.
const effectsSize = 20

func (s *story) effects() (node, error) {
	effects, next, err := broker.Page[broker.Effect](s.r.Context(), s.fleet.Broker,
		broker.Filter{Tenant: s.tenant, Sandbox: s.name(), After: s.query("effects"), Limit: effectsSize})
	rows := table("Write", "State", "Arguments", "Reply")
	for _, e := range effects {
		rows.add([]node{el("code", e.Name), el("small", e.Audience), el("small", e.ID)}, []node{badge(string(e.State)), el("small", e.Reason)},
			folded(e.Arguments), folded(e.Result))
	}
	return section("Effects", rows.or(""), when(next != "", el("p.more", link(s.with("effects", next), "Older")))), err
}

func folded(value []byte) node {
	whole := el("code", string(value))
	if len(value) > 300 {
		return el("details", el("summary", size(int64(len(value)))), whole)
	}
	return whole
}
