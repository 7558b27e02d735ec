//go:build linux

package store

import (
	"context"
	"database/sql"
	"fmt"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/audit"
)

// ExpireLog removes the events at the start of the log that are from before a time, and
// returns how many. An event that says so is where the chain then begins.
func (s *Store) ExpireLog(ctx context.Context, before time.Time) (removed int64, err error) {
	for more := true; more && err == nil; {
		err = s.change(ctx, func(tx *sql.Tx) error {
			count, err := s.expireSome(ctx, tx, before.UnixMicro())
			removed, more = removed+int64(count), count > 0
			return err
		})
	}
	return removed, err
}

// expiring returns the next events that are due. One from the future, whose clock was wrong,
// goes with the first after it that is due.
func expiring(ctx context.Context, tx *sql.Tx, before int64) (due []audit.Entry, err error) {
	var count, size int
	_, err = each(ctx, tx, func(e audit.Entry) bool {
		if due, size = append(due, e), size+len(e.Body); e.Time < before {
			count = len(due)
			return size < batchBytes
		}
		return e.Time > time.Now().Add(time.Hour).UnixMicro() && size < 64*batchBytes
	}, `SELECT `+entryColumns+` FROM events ORDER BY seq LIMIT $1`, batchSize)
	return due[:count], err
}

func (s *Store) expireSome(ctx context.Context, tx *sql.Tx, before int64) (count int, _ error) {
	var floor audit.Head
	if err := tx.QueryRowContext(ctx, `UPDATE log SET id = id RETURNING expired`).Scan(&floor.Hash); err != nil {
		return 0, err
	}
	due, err := expiring(ctx, tx, before)
	if err != nil || len(due) == 0 {
		return 0, err
	}
	var said []audit.Entry
	for _, e := range due {
		// Or an event that was made to look old would go, and the evidence with it.
		stored := e.Hash
		floor.Seq = e.Seq - 1
		if floor.Extend(&e); e.Hash != stored && said == nil {
			said = append(said, broken(fmt.Sprintf("event %d had been changed, and it then expired", e.Seq)))
		}
		floor.Hash = stored
	}
	said = append(said, audit.NewEntry(&audit.Event{Kind: audit.KindLog, Action: audit.Expired, Through: floor.Seq, SHA256: floor.Hash}))
	if err := s.extend(ctx, unprepared(ctx, tx), said); err != nil {
		return 0, err
	} else if _, err := tx.ExecContext(ctx, `UPDATE log SET expired = $1`, floor.Hash); err != nil {
		return 0, err
	}
	_, err = tx.ExecContext(ctx, `DELETE FROM events WHERE seq <= $1`, floor.Seq)
	return len(due), err
}
