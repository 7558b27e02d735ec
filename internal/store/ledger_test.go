//go:build linux

package store

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/audit"
	"github.com/hotcell-sandbox/hotcell/internal/broker"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
)

func ledger(t *testing.T, s *Store) {
	ctx, began := t.Context(), now().Add(-time.Hour)
	_, _, err := s.CreateKey(ctx, "payer")
	check(t, err)
	rows := []broker.Row{
		{Kind: audit.KindEffect, State: receipt.Confirmed, Private: broker.Private{Group: "g"}},
		{Kind: audit.KindEffect, State: receipt.Unknown, Private: broker.Private{Group: "g"}},
		{Kind: audit.KindEffect, State: receipt.Pending, Private: broker.Private{Owner: "p", Due: began.Add(time.Second)}},
		{Kind: audit.KindEffect, State: receipt.Pending, Private: broker.Private{Owner: "p", Due: began.Add(time.Minute)}},
		{Kind: audit.KindGrant, State: receipt.Revoked},
		{Kind: audit.KindLease, State: receipt.Unrevoked, Private: broker.Private{Sealed: "s"}},
	}
	for i := range rows {
		r := &rows[i]
		r.ID, r.Tenant, r.Sandbox, r.Receipt, r.Created, r.Body = fmt.Sprint(i), "payer", "box", fmt.Sprint("run", i%2), began.Add(time.Duration(i/2)*time.Second), "{}"
		check(t, s.Change(ctx, r.ID, i == 0, func(old *broker.Row) (*broker.Row, *audit.Event, error) {
			same(t, old, nil)
			return r, &audit.Event{Kind: r.Kind, Tenant: r.Tenant}, nil
		}))
	}
	// Of its body alone, of more, and not at all.
	for i, change := range []func(*broker.Row) error{
		func(r *broker.Row) error { r.Body = `{"a":1}`; return nil },
		func(r *broker.Row) error { r.Sealed = "t"; return nil },
		func(r *broker.Row) error { r.Sealed = "u"; return ErrInvalid },
	} {
		err := s.Change(ctx, "5", false, func(old *broker.Row) (*broker.Row, *audit.Event, error) {
			r := *old
			return &r, nil, change(&r)
		})
		same(t, errors.Is(err, ErrInvalid), i == 2)
	}
	rows[5].Body, rows[5].Sealed = `{"a":1}`, "t"
	found, err := s.Find(ctx, broker.Filter{ID: "5"})
	check(t, err)
	same(t, found, rows[5:])

	finds := func(f broker.Filter, want string) {
		t.Helper()
		found, err := s.Find(ctx, f)
		check(t, err)
		var got strings.Builder
		for _, r := range found {
			got.WriteString(r.ID)
		}
		same(t, got.String(), want)
	}
	const effects = audit.KindEffect
	finds(broker.Filter{Kind: effects}, "3210")
	finds(broker.Filter{Kind: effects, Tenant: "payer", Sandbox: "box", State: receipt.Pending, Limit: 1}, "3")
	finds(broker.Filter{Kind: effects, After: fmt.Sprint(rows[3].Created.UnixMicro(), ".3")}, "210")
	finds(broker.Filter{Kind: effects, Receipt: "run1"}, "31")
	finds(broker.Filter{Kind: effects, Group: "g", State: receipt.Unknown}, "1")
	finds(broker.Filter{Kind: effects, Owner: "p"}, "32")
	finds(broker.Filter{Kind: effects, Due: now()}, "23")
	finds(broker.Filter{Kind: effects, ID: "1", Tenant: "another\x00"}, "")
	_, err = s.Find(ctx, broker.Filter{Kind: effects, After: "x"})
	want(t, "a wrong token", err, ErrInvalid)
	owners, err1 := s.Owners(ctx)
	count, err2 := s.CountLedger(ctx, effects, receipt.Pending, receipt.Unknown)
	same(t, fmt.Sprint(owners, count, errors.Join(err1, err2)), "[p] 3 <nil>")

	check(t, s.ExpireLedger(ctx, began.Add(time.Minute), 0))
	finds(broker.Filter{Tenant: "payer"}, "543210")
	check(t, s.ExpireLedger(ctx, now().Add(time.Minute), time.Hour))
	finds(broker.Filter{Tenant: "payer"}, "54321")
	check(t, s.ExpireLedger(ctx, now().Add(time.Minute), 0))
	finds(broker.Filter{Tenant: "payer"}, "5321")
	check(t, s.Erase(ctx, "payer"))
	finds(broker.Filter{Tenant: "payer"}, "")
}

// A call's look-ups must not grow with the ledger, nor a listing be sorted.
func TestTheLedgersQueriesUseTheirIndexes(t *testing.T) {
	s := open(t, t.TempDir())
	for f, index := range map[broker.Filter]string{
		{ID: "a", Tenant: "a"}:                    "sqlite_autoindex_ledger_1 (id=?)",
		{Group: "a", State: "a"}:                  "ledger_by_group (grouped=? AND state=?)",
		{Owner: "a", State: "a"}:                  "ledger_by_owner (owner=? AND state=?)",
		{Due: now()}:                              "ledger_by_due",
		{Receipt: "a"}:                            "ledger_by_receipt (receipt=? AND kind=?)",
		{Tenant: "a", Sandbox: "a", After: "1.a"}: "ledger_by_sandbox (sandbox=? AND kind=? AND (created,id)<(?,?))",
		{Tenant: "a", State: "a"}:                 "ledger_by_tenant (tenant=? AND kind=?)",
		{State: "a"}:                              "ledger_by_state (state=? AND kind=?)",
		{}:                                        "ledger_by_age (kind=?)",
	} {
		f.Kind = audit.KindEffect
		query, args, err := ledgerQuery(f)
		check(t, err)
		plan, err := all(t.Context(), s.reads, func(row scanner) (step string, err error) {
			err = row.Scan(new(int), new(int), new(int), &step)
			return step, err
		}, "EXPLAIN QUERY PLAN "+query, args...)
		if err != nil || !strings.Contains(plan[0], index) || len(plan) > 1 && f.Group+f.Owner == "" {
			t.Errorf("%s has the plan %q: %v", query, plan, err)
		}
	}
}
