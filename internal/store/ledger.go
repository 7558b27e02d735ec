package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/audit"
	"github.com/hotcell-sandbox/hotcell/internal/broker"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
)

// What is in this file makes a Store a [broker.Ledger].

const selectRows = `SELECT id, kind, tenant, sandbox, receipt, state, created, owner, due, grouped, sealed, body FROM ledger `

func scanRow(row scanner) (r broker.Row, err error) {
	err = row.Scan(&r.ID, &r.Kind, &r.Tenant, &r.Sandbox, &r.Receipt, &r.State, (*moment)(&r.Created), &r.Owner, (*moment)(&r.Due), &r.Group, &r.Sealed, &r.Body)
	return r, err
}

// Change implements [broker.Ledger].
func (s *Store) Change(ctx context.Context, id string, durable bool, apply func(*broker.Row) (*broker.Row, *audit.Event, error)) error {
	db := s.quick
	if durable {
		db = s.durable
	}
	s.writing.Lock()
	defer s.writing.Unlock()
	return s.transact(ctx, db, func(tx *sql.Tx) error {
		found, err := all(ctx, tx, scanRow, selectRows+`WHERE id = $1`, id)
		if err != nil {
			return err
		}
		var old *broker.Row
		if len(found) > 0 {
			old = &found[0]
		}
		s.changing = tx
		r, e, err := apply(old)
		if r == nil || err != nil {
			return err
		} else if err := putRow(ctx, tx, old, r); err != nil || e == nil {
			return err
		}
		return s.extend(ctx, tx, []audit.Entry{audit.NewEntry(e)})
	})
}

func putRow(ctx context.Context, tx *sql.Tx, old, r *broker.Row) error {
	var due int64
	if !r.Due.IsZero() {
		due = r.Due.UnixMicro()
	}
	if old != nil {
		// A grant's count changes at each use, and need not touch an index.
		if old.Body = r.Body; *old == *r {
			_, err := tx.ExecContext(ctx, `UPDATE ledger SET updated = $1, body = $2 WHERE id = $3`, now().UnixMicro(), r.Body, r.ID)
			return err
		} else if _, err := tx.ExecContext(ctx, `DELETE FROM ledger WHERE id = $1`, r.ID); err != nil {
			return err
		}
	}
	_, err := tx.ExecContext(ctx, `INSERT INTO ledger VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13)`,
		r.ID, string(r.Kind), r.Tenant, r.Sandbox, r.Receipt, string(r.State), r.Created.UnixMicro(), now().UnixMicro(), r.Owner, due, r.Group, r.Sealed, r.Body)
	return err
}

// Find implements [broker.Ledger].
func (s *Store) Find(ctx context.Context, f broker.Filter) ([]broker.Row, error) {
	switch query, args, err := ledgerQuery(f); {
	case err != nil:
		return nil, err
	case f.Changing:
		return all(context.WithoutCancel(ctx), s.changing, scanRow, query, args...)
	case isNarrow(f) || f.Receipt != "":
		return all(ctx, s.reads, scanRow, query, args...)
	default:
		return all(ctx, s.searches, scanRow, query, args...)
	}
}

// isNarrow reports whether a filter chooses few rows, however many there are.
func isNarrow(f broker.Filter) bool { return !f.Due.IsZero() || f.ID+f.Group+f.Owner != "" }

func ledgerQuery(f broker.Filter) (query string, args []any, _ error) {
	var terms []string
	where := func(term string, values ...any) {
		for _, value := range values {
			args = append(args, value)
			term = strings.Replace(term, "?", "$"+strconv.Itoa(len(args)), 1)
		}
		terms = append(terms, term)
	}
	if !f.Due.IsZero() {
		where(`due <> 0 AND due <= ?`, f.Due.UnixMicro())
	}
	// The narrowest is first. The rest are expressions, so that no other index is chosen: one on
	// kind or tenant would make each look-up grow with the ledger.
	for _, c := range [...]struct{ column, value string }{
		{"id", f.ID}, {"grouped", f.Group}, {"owner", f.Owner}, {"receipt", f.Receipt}, {"sandbox", f.Sandbox},
		{"tenant", f.Tenant}, {"state", string(f.State)}, {"kind", string(f.Kind)},
	} {
		switch paired := c.column == "kind" && !isNarrow(f) || c.column == "state" && f.Group+f.Owner != ""; {
		case c.value == "":
		case len(terms) == 0 || paired:
			where(c.column+` <> '' AND `+c.column+` = ?`, storable(c.value))
		default:
			where(c.column+` || '' = ?`, storable(c.value))
		}
	}
	if f.After != "" {
		micros, id, _ := strings.Cut(storable(f.After), ".")
		created, err := strconv.ParseInt(micros, 10, 64)
		if err != nil {
			return "", nil, errToken()
		}
		where(`(created, id) < (?, ?)`, created, id)
	}
	order := ` ORDER BY created DESC, id DESC`
	if !f.Due.IsZero() {
		order = ` ORDER BY due`
	}
	query = selectRows + `WHERE ` + strings.Join(terms, ` AND `) + order
	if f.Limit > 0 {
		query += fmt.Sprint(` LIMIT `, f.Limit)
	}
	return query, args, nil
}

// Owners implements [broker.Ledger].
func (s *Store) Owners(ctx context.Context) ([]string, error) {
	return all(ctx, s.reads, scanText, `SELECT DISTINCT owner FROM ledger WHERE owner <> ''`)
}

func scanText(row scanner) (text string, err error) {
	err = row.Scan(&text)
	return text, err
}

// CountLedger returns how many records of a kind are in any of some states.
func (s *Store) CountLedger(ctx context.Context, kind audit.Kind, states ...receipt.Standing) (sum int64, err error) {
	for _, state := range states {
		var count int64
		if err := s.reads.QueryRowContext(ctx, `SELECT COUNT(*) FROM ledger WHERE state = $1 AND kind = $2`, string(state), string(kind)).Scan(&count); err != nil {
			return 0, err
		}
		sum += count
	}
	return sum, nil
}

// ExpireLedger forgets the records that have been settled since before a time. A grant is kept
// for longer by life, since a sandbox that is paused may come back to it.
func (s *Store) ExpireLedger(ctx context.Context, before time.Time, life time.Duration) error {
	const settled = `state IN ('confirmed', 'failed', 'closed', 'expired', 'revoked', 'resolved') AND kind = $1 AND created < $2 AND updated < $2 AND owner = ''`
	return errors.Join(s.deleteFrom(ctx, "ledger", settled, string(audit.KindGrant), before.Add(-life).UnixMicro()),
		s.deleteFrom(ctx, "ledger", settled, string(audit.KindLease), before.UnixMicro()),
		s.deleteFrom(ctx, "ledger", settled, string(audit.KindEffect), before.UnixMicro()))
}
