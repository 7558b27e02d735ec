// Package store is a host's database: tenants, their keys and secrets, a record of each run,
// the broker's ledger and the audit log. It is SQLite in the state directory, or PostgreSQL, which
// replicas share. Both run the same SQL, but for what is about replicas.
package store

import (
	"context"
	"crypto/cipher"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	_ "github.com/ncruces/go-sqlite3/driver" // It needs no cgo, and adds nothing to each start.

	"github.com/hotcell-sandbox/hotcell/internal/audit"
	"github.com/hotcell-sandbox/hotcell/internal/signing"
)

// The kinds of error that are the caller's to mend.
var (
	ErrNotFound = errors.New("not found")
	ErrExists   = errors.New("exists already")
	ErrInvalid  = errors.New("invalid")
	ErrFull     = errors.New("too many")
)

type kindError struct {
	kind error
	text string
}

func (e *kindError) Error() string { return e.text }
func (e *kindError) Unwrap() error { return e.kind }

func fail(kind error, format string, args ...any) error {
	return &kindError{kind, fmt.Sprintf(format, args...)}
}

// A Store is safe for concurrent use, and by several processes.
type Store struct {
	// Alarm, if set before use, is told of each event that says that the log is not whole.
	Alarm func(*audit.Event)

	path string
	// shared is set for PostgreSQL. This process then has an id and a name, once it has joined.
	shared               bool
	replica, replicaName string
	// durable has synced a change when it returns. quick may lose the latest if the
	// host loses power. searches is for the reads that may take long, and upkeep for the file.
	durable, quick, reads, searches, upkeep *sql.DB
	// writing has this process's writers take turns. SQLite would have them sleep and try again.
	writing sync.Mutex
	// extended is the length that the present writer has given the log, if it has added to it.
	extended int64
	// isQuick is set if the present writer can use the statements that are prepared.
	isQuick bool
	// changing is its transaction, during a change to the ledger.
	changing *sql.Tx
	doubt    doubt
	// The statements that each create and command waits for.
	authenticate, beginRun *sql.Stmt
	appending              map[string]*sql.Stmt

	signing *signing.Keys
	// signed is the last head that this process has signed, which it need not verify.
	signed atomic.Pointer[audit.Head]
	// reached is a length that the log has had, and noted the last that was put on disk.
	reached atomic.Int64
	noted   int64
	tokens  cipher.Block

	keyFile string
	sealing sync.Mutex
	key     []byte
}

// The files of a store, in a state directory.
const (
	Database   = "hotcell.db"
	SecretsKey = "secrets.key"
)

// URLVariable names a shared database, for the server and for the commands that read its records.
const URLVariable = "HOTCELL_DATABASE"

// Shared reports whether it is one that replicas can share.
func (s *Store) Shared() bool { return s.shared }

// SigningKeys returns those that sign the log.
func (s *Store) SigningKeys() *signing.Keys { return s.signing }

// Open opens the database in a folder, and makes or upgrades it if need be.
func Open(ctx context.Context, dir string) (*Store, error) {
	path := filepath.Join(dir, Database)
	// Made here, to be private. SQLite gives its log the same mode.
	err := errors.Join(makePrivate(path), makePrivate(path+"-shm"))
	connect := func(connections int, pragmas ...string) (db *sql.DB) {
		settings := url.Values{"_txlock": {"immediate"}, "modeof": {path}, "_pragma": append([]string{"busy_timeout(10000)", "foreign_keys(on)", "secure_delete(on)"}, pragmas...)}
		if err == nil {
			db, err = sql.Open("sqlite3", (&url.URL{Scheme: "file", OmitHost: true, Path: filepath.ToSlash(path), RawQuery: strings.ReplaceAll(settings.Encode(), "+", "%20")}).String())
		}
		if err == nil {
			db.SetMaxOpenConns(connections)
			db.SetMaxIdleConns(connections)
		}
		return db
	}
	s := &Store{path: path, keyFile: filepath.Join(dir, SecretsKey), signing: signing.In(dir)}
	s.readReached()
	s.durable = connect(1, "journal_mode(wal)", "synchronous(full)", "journal_size_limit(67108864)")
	s.quick = connect(1, "synchronous(normal)", "wal_autocheckpoint(0)", "journal_size_limit(67108864)")
	s.reads, s.searches, s.upkeep = connect(4, "query_only(on)"), connect(2, "query_only(on)"), connect(1, "busy_timeout(50)")
	if err == nil {
		err = s.connectFirst(ctx)
	}
	if err == nil {
		err = s.prepare(ctx)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("cannot open %s: %w", path, err), s.Close())
	}
	return s, nil
}

func makePrivate(path string) error {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	return file.Close()
}

func (s *Store) prepare(ctx context.Context) error {
	var tokenKey string
	err := s.change(ctx, func(tx *sql.Tx) error {
		err := migrate(ctx, tx)
		if err == nil {
			_, err = tx.ExecContext(ctx, `INSERT INTO log (id, token_key) VALUES (1, $1) ON CONFLICT DO NOTHING`, randomHex(16))
		}
		if err == nil {
			err = tx.QueryRowContext(ctx, `SELECT token_key FROM log`).Scan(&tokenKey)
		}
		return err
	})
	if err == nil {
		s.tokens, err = tokenCipher(tokenKey)
	}
	ready := func(db *sql.DB, query string) (statement *sql.Stmt) {
		if err == nil {
			statement, err = db.PrepareContext(ctx, query)
		}
		return statement
	}
	s.authenticate = ready(s.reads, selectKeys+`WHERE hash = $1 AND revoked = 0`)
	s.beginRun, s.appending = ready(s.quick, `INSERT INTO runs VALUES ($1, $2, $3, $4, $5, 0, '', '', $6, $7, '')`), map[string]*sql.Stmt{}
	for _, query := range s.appendQueries() {
		s.appending[query] = ready(s.quick, query)
	}
	return err
}

// Close closes the database.
func (s *Store) Close() (err error) {
	for _, db := range []*sql.DB{s.reads, s.searches, s.upkeep, s.quick, s.durable} {
		if db != nil {
			err = errors.Join(err, db.Close())
		}
	}
	return err
}

// change makes one that is durable, whole or not at all.
func (s *Store) change(ctx context.Context, apply func(*sql.Tx) error) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	return s.transact(ctx, s.durable, apply)
}

// The keys of PostgreSQL's advisory locks. They spell hotcell.
const (
	changeLock = 0x686f7463656c6c00 + iota
	eraseLock
)

// turn waits for one to write a single statement. PostgreSQL needs none.
func (s *Store) turn() (done func()) {
	if s.shared {
		return func() {}
	}
	s.writing.Lock()
	return s.writing.Unlock
}

// transact is called with the turn to write. No other process's transaction overlaps it.
func (s *Store) transact(ctx context.Context, db *sql.DB, apply func(*sql.Tx) error) error {
	s.extended, s.isQuick = 0, db == s.quick
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // After a commit there is nothing to undo.
	// By itself, since a statement does not see what is committed while it waits for a lock.
	if s.shared {
		if _, err := tx.ExecContext(ctx, `SELECT pg_advisory_xact_lock($1)`, int64(changeLock)); err != nil {
			return err
		}
	}
	if err := apply(tx); err != nil {
		return err
	}
	if err = tx.Commit(); err == nil && s.extended > 0 {
		s.reached.Store(s.extended)
	}
	return err
}

// affected returns how many rows a statement changed, which after an error is none.
func affected(result sql.Result, err error) (int64, error) {
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

type scanner interface{ Scan(into ...any) error }

type querier interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

// all returns the rows of a query. Its parameters are numbered in the order in which
// they first appear, since SQLite takes $1 for a name.
func all[T any](ctx context.Context, db querier, scan func(scanner) (T, error), query string, args ...any) ([]T, error) {
	rows, err := db.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	found := []T{}
	for rows.Next() {
		row, err := scan(rows)
		if err != nil {
			return nil, err
		}
		found = append(found, row)
	}
	return found, rows.Err()
}

// moment reads a stored time.
type moment time.Time

func (m *moment) Scan(value any) error {
	micros, ok := value.(int64)
	if !ok {
		return fmt.Errorf("a time is stored as a %T", value)
	} else if micros != 0 {
		*m = moment(time.UnixMicro(micros).UTC())
	}
	return nil
}

func now() time.Time { return time.Now().UTC().Truncate(time.Microsecond) }
