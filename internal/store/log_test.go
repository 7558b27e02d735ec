//go:build linux

package store

import (
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/audit"
	"github.com/hotcell-sandbox/hotcell/internal/signing"
)

func add(t *testing.T, s *Store, events ...audit.Event) {
	t.Helper()
	var entries []audit.Entry
	for _, e := range events {
		entries = append(entries, audit.NewEntry(&e))
	}
	check(t, s.Append(entries, false))
}

func command(tenant, run string) audit.Event {
	return audit.Event{Kind: audit.KindCommand, Tenant: tenant, Sandbox: "box-" + run, Caller: audit.Caller{Run: run}, Command: audit.NewCommand(1, []string{"echo", "\x00\xff", run}, nil)}
}

func checked(t *testing.T, s *Store, anchor audit.Head) audit.Report {
	t.Helper()
	keys, err := s.signing.Public()
	check(t, err)
	report, err := s.CheckLog(t.Context(), &audit.Checker{Anchor: anchor}, keys)
	check(t, err)
	return report
}

// found pages through a query, and returns each event's tenant and run id.
func found(t *testing.T, s *Store, f Filter) (all []string) {
	t.Helper()
	for page := (Page{More: true}); page.More; {
		after, err := s.Place(s.Token(page.Last))
		check(t, err)
		page, err = s.Events(t.Context(), f, after, 2)
		check(t, err)
		for _, e := range page.Events {
			all = append(all, e.Tenant+"/"+e.Run)
		}
	}
	return all
}

func events(t *testing.T, s *Store) {
	add(t, s, command("ann", "a"), command("bob", "a"), command("ann", "b"), command("ann", "a"), command("nobody", "a"))
	check(t, s.Drain(t.Context(), audit.SpoolIn(t.TempDir(), s.signing)))
	commands := []audit.Kind{audit.KindCommand}
	same(t, found(t, s, Filter{Run: "a"}), []string{"ann/a", "bob/a", "ann/a"})
	same(t, found(t, s, Filter{Run: "a", Tenant: "bob"}), []string{"bob/a"})
	same(t, found(t, s, Filter{Sandbox: "box-b", Tenant: "bob"}), nil)
	same(t, found(t, s, Filter{Sandbox: "box-b", Run: "a"}), nil)
	same(t, found(t, s, Filter{Tenant: "ann", Kinds: commands, Backward: true}), []string{"ann/a", "ann/b", "ann/a"})
	same(t, found(t, s, Filter{Kinds: commands, Since: time.Now().Add(time.Second)}), nil)
	same(t, found(t, s, Filter{Kinds: commands, Until: time.Now().Add(-time.Hour)}), nil)
	_, err := s.Place(strings.Repeat("A", 22))
	want(t, "a token of the caller's own", err, ErrInvalid)
	report := checked(t, s, audit.Head{})
	same(t, fmt.Sprint(report.Faults, report.Lost), "[] 1")
}

func erasure(t *testing.T, s *Store) {
	ctx := t.Context()
	_, secret, err := s.CreateTenant(ctx, "eve")
	check(t, err)
	_, _, err = s.CreateTenant(ctx, "eve")
	want(t, "a second tenant of the name", err, ErrExists)
	for range batchSize/100 + 1 {
		add(t, s, slices.Repeat([]audit.Event{command("eve", "e")}, 100)...)
	}
	anchor, err := s.Head(ctx)
	check(t, err)
	want(t, "a tenant that is not there", s.BeginErasure(ctx, "nobody"), ErrNotFound)
	want(t, "the operator", s.BeginErasure(ctx, ""), ErrNotFound)
	check(t, s.BeginErasure(ctx, "eve"))
	_, err = s.Authenticate(ctx, secret)
	want(t, "its key", err, ErrNotFound)
	_, _, err = s.CreateKey(ctx, "eve")
	want(t, "a key in the middle of an erasure", err, ErrExists)
	due, err := s.Erasures(ctx)
	check(t, err)
	same(t, due, []string{"eve"})
	check(t, errors.Join(s.Erase(ctx, "eve"), s.EndErasure(ctx, "eve")))

	_, _, err = s.CreateTenant(ctx, "eve")
	check(t, err)
	tenants, err := s.Tenants(ctx)
	check(t, err)
	report := checked(t, s, anchor)
	same(t, fmt.Sprint(len(tenants), found(t, s, Filter{Tenant: "eve"}), report.Erased, report.Faults), "3 [eve/ eve/] 1102 []")
	same(t, len(found(t, s, Filter{Run: "a"})), 3)
}

func expiry(t *testing.T, s *Store) {
	head, err := s.Head(t.Context())
	check(t, err)
	before := time.Now()
	add(t, s, command("ann", "new"))
	removed, err := s.ExpireLog(t.Context(), before)
	check(t, err)
	report := checked(t, s, head)
	same(t, fmt.Sprint(removed, report.Expired, report.Faults), fmt.Sprint(head.Seq, head.Seq, []string{}))
	same(t, found(t, s, Filter{Tenant: "ann"}), []string{"ann/new"})
}

// Each change is found at once, and also after hotcell has gone on writing and expiring.
func TestEveryChangeToTheLogIsFound(t *testing.T) {
	sql := func(statements string) func(*testing.T, *Store) {
		return func(t *testing.T, s *Store) {
			_, err := s.durable.Exec(statements)
			check(t, err)
		}
	}
	// rewrite changes event 5, and makes every later hash anew.
	rewrite := func(keys func(*testing.T) *signing.Keys) func(*testing.T, *Store) {
		return func(t *testing.T, s *Store) {
			sql(`UPDATE events SET body = replace(body, 'echo', 'true') WHERE seq = 5`)(t, s)
			entries, err := all(t.Context(), s.reads, scanEntry, `SELECT `+entryColumns+` FROM events ORDER BY seq`)
			check(t, err)
			var head audit.Head
			for _, e := range entries {
				head.Extend(&e)
				sql(fmt.Sprintf(`UPDATE events SET hash = '%s' WHERE seq = %d`, e.Hash, e.Seq))(t, s)
			}
			if sql(`UPDATE log SET hash = '`+head.Hash+`'`)(t, s); keys != nil {
				check(t, head.Sign(keys(t)))
				sql(fmt.Sprintf(`UPDATE log SET signer = '%s', signature = '%s'`, head.Key, head.Value))(t, s)
			}
		}
	}
	for name, c := range map[string]struct {
		change func(*testing.T, *Store)
		fault  string
	}{
		"edited":              {sql(`UPDATE events SET body = replace(body, 'echo', 'true') WHERE seq = 5`), "event 5 has been changed"},
		"the first edited":    {sql(`UPDATE events SET body = body || ' ' WHERE seq = 1`), "event 1 has been changed"},
		"removed":             {sql(`DELETE FROM events WHERE seq = 5`), "event 5 is missing"},
		"removed, renumbered": {sql(`DELETE FROM events WHERE seq = 7; UPDATE events SET seq = 7 WHERE seq = 8`), "event 7 has been changed"},
		"the first removed":   {sql(`DELETE FROM events WHERE seq < 3`), "events 1 to 2 are missing"},
		"the last removed":    {sql(`DELETE FROM events WHERE seq = 8`), "event 8 is missing from the end"},
		"all removed":         {sql(`DELETE FROM events`), "events 1 to 8 are missing"},
		"wiped":               {sql(`DELETE FROM events; UPDATE log SET seq = 0, hash = ''`), "once had 8 events"},
		"cut, with the head":  {sql(`DELETE FROM events WHERE seq = 8; UPDATE log SET (seq, hash) = (SELECT seq, hash FROM events WHERE seq = 7)`), "not hotcell's"},
		"reordered":           {sql(`UPDATE events SET seq = -seq WHERE seq IN (5, 6); UPDATE events SET seq = 11 + seq WHERE seq < 0`), "event 5 has been changed or moved"},
		"added":               {sql(`INSERT INTO events SELECT 9, at, tenant, sandbox, run_id, kind, body, hash FROM events WHERE seq = 8`), "event 9 is not signed"},
		"hidden from a query": {sql(`UPDATE events SET run_id = 'other' WHERE seq = 5`), "event 5 is not filed"},
		"made to look old":    {sql(`UPDATE events SET at = 1 WHERE seq = 1`), "event 1 has been changed"},
		"passed off as expired": {func(t *testing.T, s *Store) {
			add(t, s, audit.Event{Kind: audit.KindCommand, Time: time.Now().AddDate(-1, 0, 0)})
			var floor audit.Floor // signed, but as a head
			check(t, s.reads.QueryRow(`SELECT seq, hash FROM events WHERE seq = 8`).Scan(&floor.Seq, &floor.Hash))
			check(t, floor.Head.Sign(s.signing))
			text, err := json.Marshal(floor)
			check(t, err)
			sql(`DELETE FROM events WHERE seq <= 8; UPDATE log SET expired = '`+string(text)+`'`)(t, s)
		}, "events 1 to 8 are missing"},
		"rewritten":         {rewrite(nil), "not hotcell's"},
		"signed by another": {rewrite(func(t *testing.T) *signing.Keys { return signing.In(t.TempDir()) }), "not among the trusted keys"},
		"passed off as erased": {func(t *testing.T, s *Store) {
			entries, err := all(t.Context(), s.reads, scanEntry, `SELECT `+entryColumns+` FROM events WHERE seq = 5`)
			check(t, err)
			sql(`UPDATE events SET kind = '', sandbox = '', run_id = '', body = '`+entries[0].Digest()+`' WHERE seq = 5`)(t, s)
		}, "event 5 has been emptied"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := open(t, t.TempDir())
			_, _, err := s.CreateTenant(t.Context(), "ann")
			check(t, err)
			for i := range 6 {
				add(t, s, command("ann", fmt.Sprint(i)))
			}
			check(t, s.Sync(t.Context()))
			same(t, checked(t, s, audit.Head{}).Faults, []string{})
			if c.change(t, s); !strings.Contains(fmt.Sprint(checked(t, s, audit.Head{}).Faults), c.fault) {
				t.Errorf("found %q, want %q", checked(t, s, audit.Head{}).Faults, c.fault)
			}
			add(t, s, command("ann", "later"))
			_, err = s.ExpireLog(t.Context(), time.Now().Add(-time.Hour))
			if check(t, err); len(checked(t, s, audit.Head{}).Faults) == 0 {
				t.Error("hotcell has made the change its own")
			}
		})
	}
}

func TestAChangeThatIsUndoneIsNoGap(t *testing.T) {
	s, e := open(t, t.TempDir()), command("", "undone")
	add(t, s, command("", "a"))
	undo := func() {
		want(t, "the change", s.change(t.Context(), func(tx *sql.Tx) error {
			return errors.Join(s.record(t.Context(), tx, e), s.record(t.Context(), tx, e), ErrFull)
		}), ErrFull)
	}
	undo()
	add(t, s, command("", "b"))
	same(t, checked(t, s, audit.Head{}).Faults, []string{})

	// Nor does it make a real one forgotten.
	_, err := s.durable.Exec(`DELETE FROM events; UPDATE log SET seq = 0, hash = ''`)
	check(t, err)
	undo()
	add(t, s, command("", "c"))
	same(t, checked(t, s, audit.Head{}).Faults, []string{"before event 1 was written, the log had gone back from 2 events to 0"})
}

func TestEventsFromTheFutureExpireWithTheNext(t *testing.T) {
	s := open(t, t.TempDir())
	at := func(years int) audit.Event {
		return audit.Event{Kind: audit.KindCommand, Time: time.Now().AddDate(years, 0, 0)}
	}
	add(t, s, slices.Concat([]audit.Event{at(-1)}, slices.Repeat([]audit.Event{at(1)}, batchSize+1), []audit.Event{at(-1), at(1), at(0)})...)
	removed, err := s.ExpireLog(t.Context(), time.Now().Add(-time.Hour))
	check(t, err)
	same(t, fmt.Sprint(removed, checked(t, s, audit.Head{}).Faults), fmt.Sprint(batchSize+3, []string{}))
}

func TestAnAnchorShowsALogThatWasPutBack(t *testing.T) {
	s, dir := open(t, t.TempDir()), t.TempDir()
	add(t, s, command("", "a"))
	check(t, s.Snapshot(t.Context(), dir+"/"+Database))
	add(t, s, command("", "b"))
	anchor, err := s.Head(t.Context())
	check(t, err)
	earlier := open(t, dir)
	earlier.signing = s.signing
	add(t, earlier, command("", "c"))
	same(t, checked(t, earlier, audit.Head{}).Faults, []string{})
	same(t, len(checked(t, earlier, anchor).Faults), 1)
	same(t, checked(t, s, anchor).Faults, []string{})
}

// The cost of a query must not follow the size of the log.
func TestEachQueryHasItsIndex(t *testing.T) {
	s := open(t, t.TempDir())
	for index, f := range map[string]Filter{
		"events_by_run": {Run: "r"}, "events_by_tenants_run": {Run: "r", Tenant: "t"}, "events_by_sandbox": {Sandbox: "s", Run: "r", Backward: true}, "events_by_tenant": {Tenant: "t"},
	} {
		query, args := f.query(0, mostScanned)
		plan, err := all(t.Context(), s.reads, func(row scanner) (detail string, err error) {
			err = row.Scan(new(int), new(int), new(int), &detail)
			return detail, err
		}, `EXPLAIN QUERY PLAN `+query, args...)
		if check(t, err); len(plan) != 1 || !strings.HasPrefix(plan[0], "SEARCH events USING INDEX "+index) {
			t.Errorf("%+v has the plan %q", f, plan)
		}
	}
}

func FuzzFilter(f *testing.F) {
	f.Add("command, EXIT", "2h")
	f.Add("", "2026-01-31t09:00:00z")
	f.Fuzz(func(t *testing.T, kinds, since string) {
		var filter Filter
		if filter.Narrow([]string{kinds}, since, "") == nil && filter.Since.IsZero() && strings.TrimSpace(since) != "" && !strings.HasPrefix(strings.TrimSpace(since), "0001") {
			t.Errorf("%q was overlooked", since)
		}
	})
}
