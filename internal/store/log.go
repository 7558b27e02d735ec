package store

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"

	"github.com/hotcell-sandbox/hotcell/internal/audit"
	"github.com/hotcell-sandbox/hotcell/internal/signing"
)

// These bound one step of a long change, for which commands have to wait.
const batchSize, batchBytes = 1000, 1 << 20

const entryColumns = `seq, at, tenant, sandbox, run_id, kind, body, hash`

func scanEntry(row scanner) (e audit.Entry, err error) {
	err = row.Scan(&e.Seq, &e.Time, &e.Tenant, &e.Sandbox, &e.Run, &e.Kind, &e.Body, &e.Hash)
	return e, err
}

// The statements of an append. PostgreSQL takes arrays, so that its round trips do not grow with the entries.
const (
	readHead   = `SELECT seq, hash, signer, signature, (SELECT COALESCE(MAX(seq), 0) FROM events) FROM log`
	isTenant   = `SELECT EXISTS (SELECT 1 FROM tenants WHERE name = $1)`
	areTenants = `SELECT name FROM tenants WHERE name = ANY ($1)`
	addEntry   = `INSERT INTO events VALUES ($1, $2, $3, $4, $5, $6, $7, $8)`
	addEntries = `INSERT INTO events SELECT * FROM unnest($1::bigint[], $2::bigint[], $3::text[], $4::text[], $5::text[], $6::text[], $7::text[], $8::text[])`
	setHead    = `UPDATE log SET seq = $1, hash = $2, signer = $3, signature = $4`
)

func (s *Store) appendQueries() [4]string {
	if s.shared {
		return [...]string{readHead, areTenants, addEntries, setHead}
	}
	return [...]string{readHead, isTenant, addEntry, setHead}
}

// A doubt is what is known of a batch whose commit had no answer. Its next try begins with the same entries.
type doubt struct {
	entries []audit.Entry
	// So many of them are written. The rest are too, if the log has head.
	written int
	head    audit.Head
}

// Append is that of an [audit.Log]. It outlasts the process at once. On SQLite it outlasts the
// host at the next [Store.Sync], unless synced is set. To try again repeats no entry.
func (s *Store) Append(entries []audit.Entry, synced bool) error {
	ctx, db := context.Background(), s.quick
	if synced {
		db = s.durable
	}
	s.writing.Lock()
	defer s.writing.Unlock()
	err := s.transact(ctx, db, func(tx *sql.Tx) error {
		written, err := s.doubt.settle(ctx, tx, entries)
		if err == nil && written < len(entries) {
			if err = s.extend(ctx, tx, entries[written:]); err == nil {
				s.doubt = doubt{entries, written, *s.signed.Load()}
			}
		}
		return err
	})
	if err == nil {
		s.doubt = doubt{}
	} else {
		s.doubt.entries = slices.Clone(s.doubt.entries) // they are the caller's
	}
	return err
}

// settle returns how many at the start of a batch are in the log already.
func (d *doubt) settle(ctx context.Context, tx *sql.Tx, entries []audit.Entry) (written int, _ error) {
	if d.entries == nil {
		return 0, nil
	}
	var committed bool
	err := tx.QueryRowContext(ctx, `SELECT EXISTS (SELECT 1 FROM events WHERE seq = $1 AND hash = $2)`, d.head.Seq, d.head.Hash).Scan(&committed)
	if committed {
		d.written = len(d.entries)
	}
	for written < min(d.written, len(entries)) && entries[written] == d.entries[written] {
		written++
	}
	return written, err
}

// record puts an event in the log along with the change that it tells of.
func (s *Store) record(ctx context.Context, tx *sql.Tx, e audit.Event) error {
	e.Key = audit.CallerOf(ctx).Key
	return s.extend(ctx, tx, []audit.Entry{audit.NewEntry(&e)})
}

func (s *Store) extend(ctx context.Context, tx *sql.Tx, entries []audit.Entry) (err error) {
	var ready [4]*sql.Stmt
	for i, query := range s.appendQueries() {
		if s.isQuick {
			ready[i] = tx.StmtContext(ctx, s.appending[query])
		} else if ready[i], err = tx.PrepareContext(ctx, query); err != nil {
			return err
		}
	}
	read, exists, add, set := ready[0], ready[1], ready[2], ready[3]
	head, last := audit.Head{Signature: signing.Signature{Algorithm: signing.Algorithm}}, int64(0)
	if err := read.QueryRowContext(ctx).Scan(&head.Seq, &head.Hash, &head.Key, &head.Value, &last); err != nil {
		return fmt.Errorf("cannot read the head of the log: %w", err)
	}
	if fault, err := s.distrust(&head, last); err != nil {
		return err
	} else if fault != "" {
		head.Seq, entries = max(head.Seq, last), append([]audit.Entry{broken(fault)}, entries...)
	}
	known, err := s.tenantsOf(ctx, exists, entries)
	if err != nil {
		return err
	}
	chained := make([]audit.Entry, 0, len(entries))
	for _, e := range entries {
		there := known[e.Tenant]
		// A request that was under way must not leave something of a tenant that is erased.
		if !there {
			e = audit.NewEntry(&audit.Event{Kind: audit.KindLog, Action: audit.Lost, Count: 1, Reason: "its tenant had been erased"})
		}
		if head.Extend(&e); there && e.Kind == audit.KindLog && s.Alarm != nil {
			if event := e.Event(); event.Action == audit.Broken || event.Action == audit.Lost {
				s.Alarm(&event)
			}
		}
		chained = append(chained, e)
	}
	if err := errors.Join(s.insert(ctx, add, chained), head.Sign(s.signing)); err != nil {
		return err
	}
	s.signed.Store(&head)
	s.extended = head.Seq
	_, err = set.ExecContext(ctx, head.Seq, head.Hash, head.Key, head.Value)
	return err
}

// tenantsOf says which of the entries' tenants there are.
func (s *Store) tenantsOf(ctx context.Context, exists *sql.Stmt, entries []audit.Entry) (map[string]bool, error) {
	known := map[string]bool{"": true, audit.LocalTenant: true}
	var names []string
	for _, e := range entries {
		there, asked := known[e.Tenant]
		if !asked && s.shared {
			names = append(names, e.Tenant)
		} else if !asked {
			if err := exists.QueryRowContext(ctx, e.Tenant).Scan(&there); err != nil {
				return nil, err
			}
		}
		known[e.Tenant] = there
	}
	if len(names) == 0 {
		return known, nil
	}
	rows, err := exists.QueryContext(ctx, names)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for err == nil && rows.Next() {
		var name string
		name, err = scanText(rows)
		known[name] = true
	}
	return known, cmp.Or(err, rows.Err())
}

func (s *Store) insert(ctx context.Context, add *sql.Stmt, entries []audit.Entry) (err error) {
	var seqs, times []int64
	var tenants, sandboxes, runs, kinds, bodies, hashes []string
	for _, e := range entries {
		if s.shared {
			seqs, times, tenants, sandboxes = append(seqs, e.Seq), append(times, e.Time), append(tenants, e.Tenant), append(sandboxes, e.Sandbox)
			runs, kinds, bodies, hashes = append(runs, e.Run), append(kinds, string(e.Kind)), append(bodies, e.Body), append(hashes, e.Hash)
		} else if _, err := add.ExecContext(ctx, e.Seq, e.Time, e.Tenant, e.Sandbox, e.Run, string(e.Kind), e.Body, e.Hash); err != nil {
			return err
		}
	}
	if s.shared {
		_, err = add.ExecContext(ctx, seqs, times, tenants, sandboxes, runs, kinds, bodies, hashes)
	}
	return err
}

// distrust says what is wrong with a head. To sign on top of it without a word would make
// a forgery hotcell's own.
func (s *Store) distrust(head *audit.Head, last int64) (fault string, _ error) {
	if ours := s.signed.Load(); ours == nil || *ours != *head {
		keys, err := s.signing.Public()
		if err != nil {
			return "", err
		} else if err := head.Verify(keys); err != nil {
			return "the head of the log was not hotcell's: " + err.Error(), nil //nolint:nilerr // It is the fault.
		}
	}
	if reached := cmp.Or(s.extended, s.reached.Load()); head.Seq < reached {
		return fmt.Sprintf("the log had gone back from %d events to %d", reached, head.Seq), nil
	} else if last != head.Seq {
		return fmt.Sprintf("the log ended at event %d, and was signed up to %d", last, head.Seq), nil
	}
	return "", nil
}

func broken(fault string) audit.Entry {
	return audit.NewEntry(&audit.Event{Kind: audit.KindLog, Action: audit.Broken, Reason: fault})
}

// Head returns the end of the log.
func (s *Store) Head(ctx context.Context) (head audit.Head, err error) {
	err = s.reads.QueryRowContext(ctx, `SELECT seq, hash FROM log`).Scan(&head.Seq, &head.Hash)
	return head, err
}

// Drain moves the events of `hotcell run` into the log. They are a host's own, so a shared log takes none.
func (s *Store) Drain(ctx context.Context, spool *audit.Spool) error {
	if s.shared {
		return nil
	}
	return spool.Drain(func() (at audit.Place, err error) {
		err = s.reads.QueryRowContext(ctx, `SELECT spool_file, spool_offset FROM log`).Scan(&at.File, &at.Offset)
		return at, err
	}, func(entries []audit.Entry, at audit.Place) error {
		return s.change(ctx, func(tx *sql.Tx) error {
			_, err := tx.ExecContext(ctx, `UPDATE log SET spool_file = $1, spool_offset = $2`, at.File, at.Offset)
			return errors.Join(err, s.extend(ctx, tx, entries))
		})
	})
}

// CheckLog reads the whole log, as it is at one moment, into a checker.
func (s *Store) CheckLog(ctx context.Context, c *audit.Checker, keys signing.Ring) (audit.Report, error) {
	// One statement has one view. The head comes in the shape of an entry.
	const headKind = "head"
	c.Reached = s.reached.Load()
	rows, err := s.searches.QueryContext(ctx, `SELECT `+entryColumns+` FROM events
		UNION ALL SELECT seq, 0, signer, '', '', '`+headKind+`', signature, hash FROM log ORDER BY seq`)
	if err != nil {
		return audit.Report{}, err
	}
	defer rows.Close()
	var heads []audit.Head
	for rows.Next() {
		if e, err := scanEntry(rows); err != nil {
			return audit.Report{}, err
		} else if e.Kind == headKind {
			heads = append(heads, audit.Head{Seq: e.Seq, Hash: e.Hash, Signature: signing.Signature{Algorithm: signing.Algorithm, Key: e.Tenant, Value: e.Body}})
		} else {
			c.Add(e)
		}
	}
	if len(heads) != 1 {
		heads = []audit.Head{{Seq: -1}} // which no key has signed
	}
	return c.Finish(heads[0], keys), rows.Err()
}

// each gives the entries of a query to take, until that returns false. It must by the first
// that comes after so many bytes. each returns how many it gave.
func (s *Store) each(ctx context.Context, db querier, bytes int, backward bool, take func(audit.Entry) bool, query string, args ...any) (count int, _ error) {
	// PostgreSQL sends every row, whether or not it is read.
	if s.shared {
		query = fmt.Sprintf(`SELECT %s FROM (SELECT *, SUM(octet_length(body)) OVER (%s ROWS BETWEEN UNBOUNDED PRECEDING AND 2 PRECEDING) AS earlier
			FROM (%s) chosen) counted WHERE COALESCE(earlier, 0) <= %d %[2]s`,
			entryColumns, map[bool]string{false: "ORDER BY seq", true: "ORDER BY seq DESC"}[backward], query, bytes)
	}
	rows, err := db.QueryContext(ctx, query, args...)
	if err != nil {
		return 0, err
	}
	defer rows.Close()
	for more := true; more && rows.Next(); count++ {
		e, err := scanEntry(rows)
		if err != nil {
			return count, err
		}
		more = take(e)
	}
	return count, rows.Err()
}
