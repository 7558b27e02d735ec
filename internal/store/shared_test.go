//go:build linux && postgres

package store

import (
	"database/sql"
	"path/filepath"
	"testing"

	_ "github.com/jackc/pgx/v5/stdlib"

	"github.com/hotcell-sandbox/hotcell/internal/signing"
	"github.com/hotcell-sandbox/hotcell/test/harness"
)

func TestPostgreSQL(t *testing.T) {
	owner := harness.PostgresOwner(t)
	owner.StartPostgres("")
	db, err := sql.Open("pgx", "user=tester dbname=postgres host="+owner.Dir)
	check(t, err)
	defer db.Close()
	s := &Store{durable: db, quick: db, reads: db, searches: db, signing: signing.In(t.TempDir()), keyFile: filepath.Join(t.TempDir(), "secrets.key")}
	// The second finds nothing to migrate.
	for range 2 {
		check(t, s.prepare(t.Context()))
	}
	everyStatement(t, s)
}
