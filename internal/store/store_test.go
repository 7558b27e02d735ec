//go:build linux

package store

import (
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func want(t *testing.T, what string, err, kind error) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Errorf("%s: got %v, want %v", what, err, kind)
	}
}

func same[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func open(t *testing.T, dir string) *Store {
	t.Helper()
	s, err := Open(t.Context(), dir)
	check(t, err)
	t.Cleanup(func() { check(t, s.Close()) })
	return s
}

func TestSQLite(t *testing.T) { everyStatement(t, open(t, t.TempDir())) }

// everyStatement runs each on a new database.
func everyStatement(t *testing.T, s *Store) {
	for _, test := range []func(*testing.T, *Store){keys, secrets, runs, events, erasure, expiry, ledger, catalogs} {
		test(t, s)
	}
}

func keys(t *testing.T, s *Store) {
	ctx := t.Context()
	first, secret, err := s.CreateKey(ctx, "ann")
	check(t, err)
	for _, tenant := range []string{"ann", "bob"} {
		_, _, err = s.CreateKey(ctx, tenant)
		check(t, err)
	}
	for _, bad := range []string{"", "local", "../x", "Ann", "-a", strings.Repeat("a", 64)} {
		_, _, err = s.CreateKey(ctx, bad)
		want(t, bad, err, ErrInvalid)
	}
	found, err := s.Authenticate(ctx, secret)
	check(t, err)
	same(t, found, first)
	_, err = s.Authenticate(ctx, hash(secret))
	want(t, "the stored hash", err, ErrNotFound)

	check(t, errors.Join(s.RevokeKey(ctx, secret), s.RevokeKey(ctx, first.ID)))
	want(t, "an unknown key", s.RevokeKey(ctx, "\x00\xff"), ErrNotFound)
	_, err = s.Authenticate(ctx, secret)
	want(t, "a revoked key", err, ErrNotFound)
	listed, err := s.Keys(ctx)
	if check(t, err); len(listed) != 3 || listed[0].Revoked.IsZero() || !listed[1].Revoked.IsZero() {
		t.Errorf("the keys are %+v", listed)
	}
}

func secrets(t *testing.T, s *Store) {
	ctx := t.Context()
	made, err := s.CreateSecret(ctx, "ann", "Token", "first", map[string]string{"a": "\x00'"})
	check(t, err)
	_, err = s.CreateSecret(ctx, "ann", "token", "again", nil)
	want(t, "a second of the name", err, ErrExists)
	_, err = s.UpdateSecret(ctx, "bob", made.ID, "stolen", nil)
	want(t, "another's update", err, ErrNotFound)
	want(t, "another's delete", s.DeleteSecret(ctx, "bob", made.ID), ErrNotFound)
	_, err = s.SecretValue(ctx, "bob", "token")
	want(t, "another's value", err, ErrNotFound)

	updated, err := s.UpdateSecret(ctx, "ann", "TOKEN", "second", nil)
	check(t, err)
	found, err := s.Secret(ctx, "ann", made.ID)
	check(t, err)
	same(t, found, Secret{made.ID, "token", 2, made.Metadata, made.Created, updated.Updated})
	value, err := s.SecretValue(ctx, "ann", "token")
	check(t, err)
	same(t, value, "second")

	_, err = s.CreateSecret(ctx, "ann", "another", "value", nil)
	check(t, err)
	page, next, err := s.Secrets(ctx, "ann", 1, "")
	check(t, err)
	last, none, err := s.Secrets(ctx, "ann", 1, next)
	check(t, err)
	same(t, []string{page[0].Name, last[0].Name, none}, []string{"another", "token", ""})

	// Whoever can write the database still cannot read a secret as another tenant.
	_, err = s.durable.ExecContext(ctx, `UPDATE secrets SET tenant = 'bob' WHERE name = 'token'`)
	check(t, err)
	if value, err = s.SecretValue(ctx, "bob", "token"); err == nil {
		t.Errorf("a moved secret gave %q", value)
	}
	check(t, s.DeleteSecret(ctx, "bob", "token"))
}

func runs(t *testing.T, s *Store) {
	ctx, start := t.Context(), now()
	for i, sandbox := range []string{"box", "", ""} {
		check(t, s.BeginRun(ctx, Run{ID: fmt.Sprint("run", i), Tenant: "ann", Sandbox: sandbox, RunID: "job", Started: start}))
	}
	check(t, s.EndRun(ctx, Ending{ID: "run0", At: start.Add(time.Second), Outcome: "exited", Reason: "it said \x00\xff"}))
	found, err := s.Run(ctx, "ann", "box")
	check(t, err)
	same(t, found, Run{"run0", "ann", "box", "", "job", start, start.Add(time.Second), "exited", "it said \uFFFD\uFFFD"})
	for tenant, id := range map[string]string{"bob": "run0", "ann": ""} {
		_, err = s.Run(ctx, tenant, id)
		want(t, id, err, ErrNotFound)
	}
	abandoned, err := s.Unended(ctx)
	check(t, err)
	page, next, err := s.Runs(ctx, "ann", 2, "")
	check(t, err)
	last, none, err := s.Runs(ctx, "ann", 2, next)
	check(t, err)
	same(t, fmt.Sprintln(len(abandoned), page[0].ID, page[1].Outcome == "", len(last), last[0].Outcome, none), "2 run2 true 1 exited \n")
	for i, left := range []int{3, 2} {
		check(t, s.ExpireRuns(ctx, start.Add(time.Duration(2*i)*time.Second)))
		page, _, err = s.Runs(ctx, "ann", 10, "")
		check(t, err)
		same(t, len(page), left)
	}
}

func TestManyOpenAtOnce(t *testing.T) {
	dir := t.TempDir()
	var opening sync.WaitGroup
	for range 8 {
		opening.Go(func() {
			s, err := Open(t.Context(), dir)
			if err == nil {
				_, _, err = s.CreateKey(t.Context(), "ann")
				err = errors.Join(err, s.Close())
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	opening.Wait()
}

func TestOpenWaitsForWhoeverIsMakingTheDatabase(t *testing.T) {
	dir := t.TempDir()
	other, err := sql.Open("sqlite3", "file:"+filepath.Join(dir, Database)+"?_txlock=immediate")
	check(t, err)
	defer other.Close()
	tx, err := other.BeginTx(t.Context(), nil)
	check(t, err)
	time.AfterFunc(200*time.Millisecond, func() { _ = tx.Rollback() })
	open(t, dir)
}

// copyOf returns a state directory as the release with a format left it.
func copyOf(t *testing.T, format string) string {
	dir := t.TempDir()
	check(t, os.CopyFS(dir, os.DirFS(filepath.Join("testdata", format))))
	return dir
}

func TestFormat1OpensWhole(t *testing.T) {
	s := open(t, copyOf(t, "v1"))
	key, keyErr := s.Authenticate(t.Context(), "e2b_"+strings.Repeat("1", 40))
	value, valueErr := s.SecretValue(t.Context(), "ann", "token")
	run, runErr := s.Run(t.Context(), "ann", "box")
	check(t, errors.Join(keyErr, valueErr, runErr))
	same(t, fmt.Sprintln(key.Tenant, value, run.ID, run.Template, run.Outcome, run.Ended.Year()), "ann a value run base timeout 2026\n")
}

func TestANewerFormatIsRefused(t *testing.T) {
	dir := t.TempDir()
	_, err := open(t, dir).durable.Exec(`INSERT INTO migrations VALUES (999, 0)`)
	check(t, err)
	if _, err := Open(t.Context(), dir); err == nil || !strings.Contains(err.Error(), "upgrade hotcell") {
		t.Errorf("got %v", err)
	}
}

func TestALostKeyIsNotReplaced(t *testing.T) {
	dir := copyOf(t, "v1")
	check(t, os.Remove(filepath.Join(dir, "secrets.key")))
	s := open(t, dir)
	if _, err := s.CreateSecret(t.Context(), "ann", "new", "value", nil); err == nil || !strings.Contains(err.Error(), "restore it") {
		t.Errorf("got %v", err)
	}
	check(t, s.DeleteSecret(t.Context(), "ann", "token"))
	_, err := s.CreateSecret(t.Context(), "ann", "new", "value", nil)
	check(t, err)
}
