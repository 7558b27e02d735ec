//go:build linux

package store

import (
	"errors"
	"fmt"
	"strings"
	"testing"
)

// A keeper follows one tenant's catalog.
type keeper struct {
	*testing.T
	*Store
	tenant string
	cursor KeptCursor
}

func newKeeper(t *testing.T, s *Store, tenant string) *keeper {
	_, _, err := s.CreateTenant(t.Context(), tenant)
	check(t, err)
	return &keeper{T: t, Store: s, tenant: tenant}
}

func (k *keeper) id(id string) KeptID { return KeptID{k.tenant, id} }

func (k *keeper) keep(id, sandbox string, layers ...string) map[string]string {
	k.Helper()
	objects, err := k.BeginKept(k.Context(), k.id(id), "maker", layers)
	check(k.T, errors.Join(err, k.CommitKept(k.Context(), k.id(id), sandbox, false, []byte("body of "+id))))
	return objects
}

func (k *keeper) doom(id string) []string {
	k.Helper()
	layers, err := k.DoomKept(k.Context(), k.id(id), "remover", "")
	check(k.T, err)
	return layers
}

// news returns what has changed since it was last called.
func (k *keeper) news() string {
	k.Helper()
	changes, err := k.KeptSince(k.Context(), k.tenant, k.cursor)
	check(k.T, err)
	k.cursor = changes.KeptCursor
	text := map[bool]string{true: "all: "}[changes.All]
	for _, row := range changes.Snapshots {
		text += fmt.Sprintf("%s %s (%s) ", row.ID, row.State, row.Body)
	}
	return strings.TrimSpace(text)
}

func (k *keeper) column(name, id string) (value string) {
	k.Helper()
	check(k.T, k.reads.QueryRowContext(k.Context(), `SELECT `+name+` FROM kept WHERE tenant = $1 AND id = $2`, k.tenant, id).Scan(&value))
	return value
}

func catalogs(t *testing.T, s *Store) {
	for i, test := range []func(*keeper){aPauseIsTakenOnce, layersGoWithTheLast, namesAreSwapped, theDeadCommitNothing, bodiesAreBound, staleCursors} {
		test(newKeeper(t, s, fmt.Sprint("keeper", i)))
	}
}

func aPauseIsTakenOnce(k *keeper) {
	t, ctx := k.T, k.Context()
	k.keep("p", "box")
	same(t, k.news()+"|"+k.news()+"|"+k.column("sandbox", "p"), "all: p whole (body of p)||box")
	check(t, errors.Join(k.TouchKept(ctx, k.id("p"), now()), k.TakeKept(ctx, k.id("p"), "one"), k.TakeKept(ctx, k.id("p"), "one")))
	same(t, k.news()+"|"+k.column("sandbox", "p"), "p taken (body of p)|")
	want(t, "a second taker", k.TakeKept(ctx, k.id("p"), "two"), ErrOvertaken)
	want(t, "another's putting back", k.PutBackKept(ctx, k.id("p"), "two", "box"), ErrOvertaken)
	check(t, k.PutBackKept(ctx, k.id("p"), "one", "box"))
	same(t, k.column("sandbox", "p"), "box")
	check(t, k.TakeKept(ctx, k.id("p"), "two"))
	k.doom("p")
	want(t, "putting back what is doomed", k.PutBackKept(ctx, k.id("p"), "remover", "box"), ErrOvertaken)
	check(t, k.BuryKept(ctx, k.id("p")))
	same(t, k.news(), "p gone ()")
}

func layersGoWithTheLast(k *keeper) {
	t := k.T
	_, err := k.BeginKept(k.Context(), k.id("half"), "maker", []string{"x:1"})
	check(t, err)
	same(t, k.keep("a", "", "x:1", "x:1"), map[string]string{"x:1": "x-1.a"})
	same(t, k.keep("b", "", "x:1"), map[string]string{"x:1": "x-1.a"})
	same(t, fmt.Sprint(k.doom("a"), k.doom("b"), k.doom("a"), k.doom("half")), "[] [x-1.a] [] [x-1.half]")
	same(t, k.keep("c", "", "x:1"), map[string]string{"x:1": "x-1.c"})
}

func namesAreSwapped(k *keeper) {
	t, ctx := k.T, k.Context()
	_, err := k.BeginKept(ctx, k.id("a"), "maker", nil)
	check(t, errors.Join(err, k.CommitKept(ctx, k.id("a"), "", true, nil)))
	same(t, k.column("owner", "a"), "maker")
	check(t, k.SetKeptNames(ctx, k.tenant, Renaming{Body: []byte("first"), Named: []string{"a"}}))
	same(t, k.column("owner", "a"), "")
	want(t, "a renaming that missed another", k.SetKeptNames(ctx, k.tenant, Renaming{}), ErrOvertaken)
	version := func() int64 {
		changes, err := k.KeptSince(ctx, k.tenant, KeptCursor{})
		check(t, err)
		return changes.Names.Version
	}
	check(t, k.SetKeptNames(ctx, k.tenant, Renaming{Was: version(), Orphans: []string{"a"}, Owner: "renamer"}))
	same(t, k.news()+" "+k.column("owner", "a"), "all: a doomed () renamer")
	want(t, "naming what is doomed", k.SetKeptNames(ctx, k.tenant, Renaming{Was: version(), Named: []string{"a"}}), ErrOvertaken)
}

func theDeadCommitNothing(k *keeper) {
	t, ctx := k.T, k.Context()
	_, err := k.BeginKept(ctx, k.id("a"), "dead", nil)
	inHand, unread := k.KeptInHand(ctx)
	check(t, errors.Join(err, unread))
	same(t, inHand["dead"], []KeptID{k.id("a")})
	k.keep("b", "")
	_, err = k.DoomKept(ctx, k.id("b"), "sweeper", "maker")
	want(t, "sweeping what has been committed since", err, ErrOvertaken)
	_, err = k.DoomKept(ctx, k.id("a"), "sweeper", "dead")
	check(t, err)
	want(t, "committing what has been swept", k.CommitKept(ctx, k.id("a"), "", false, nil), ErrOvertaken)
}

func bodiesAreBound(k *keeper) {
	k.keep("a", "")
	thief := newKeeper(k.T, k.Store, "thief")
	thief.keep("a", "")
	stored := k.column("body", "a")
	_, err := k.durable.ExecContext(k.Context(), `UPDATE kept SET body = $1 WHERE tenant = 'thief'`, stored)
	check(k.T, err)
	same(k.T, fmt.Sprint(strings.Contains(stored, "body of"), " ", thief.news()), "false all: a whole ()")
}

func staleCursors(k *keeper) {
	t, ctx := k.T, k.Context()
	k.keep("a", "")
	k.keep("b", "")
	k.news()
	k.doom("a")
	check(t, k.BuryKept(ctx, k.id("a")))
	_, err := k.durable.ExecContext(ctx, `UPDATE catalogs SET version = version + $1 WHERE tenant = $2`, tombstones, k.tenant)
	k.doom("b")
	check(t, errors.Join(err, k.BuryKept(ctx, k.id("b"))))
	same(t, k.news(), "all: b gone ()")

	// The second of the name comes to just the version that the first had.
	first := newKeeper(t, k.Store, "twice")
	first.keep("old", "", "x:1")
	first.news()
	check(t, k.Erase(ctx, "twice"))
	same(t, newKeeper(t, k.Store, "twice").keep("new", "", "x:1"), map[string]string{"x:1": "x-1.new"})
	same(t, first.news(), "all: new whole (body of new)")
}
