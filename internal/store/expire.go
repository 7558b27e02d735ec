package store

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/audit"
)

// ExpireLog removes the events at the start of the log that are from before a time, and
// returns how many. An event that says so is where the chain then begins.
func (s *Store) ExpireLog(ctx context.Context, before time.Time) (removed int64, err error) {
	d := dueDate{before: before.UnixMicro(), future: time.Now().Add(time.Hour).UnixMicro()}
	for last := int64(0); ; {
		// Not for each batch, nor while writers wait: a wrong clock may have left millions to pass.
		if last >= d.first {
			var at int64
			err := s.searches.QueryRowContext(ctx, `SELECT seq, at FROM events WHERE at <= $1 ORDER BY seq LIMIT 1`, d.future).Scan(&d.first, &at)
			if errors.Is(err, sql.ErrNoRows) || err == nil && at >= d.before {
				return removed, nil
			} else if err != nil {
				return removed, err
			}
		}
		var due []audit.Entry
		err := s.change(ctx, func(tx *sql.Tx) (err error) {
			due, err = s.expireSome(ctx, tx, d)
			return err
		})
		if err != nil || len(due) == 0 {
			return removed, err
		}
		removed, last = removed+int64(len(due)), due[len(due)-1].Seq
	}
}

// A dueDate says which events expire. One from the future, whose clock was wrong, goes with the
// first after it that is not, whose place is first.
type dueDate struct{ before, future, first int64 }

func (d dueDate) covers(e *audit.Entry) bool {
	return e.Time < d.before || e.Time > d.future && e.Seq < d.first
}

// floor returns where the log begins, or else what is wrong with that.
func (s *Store) floor(ctx context.Context, tx *sql.Tx) (floor audit.Floor, fault string, err error) {
	var text string
	if err := tx.QueryRowContext(ctx, `SELECT expired FROM log`).Scan(&text); err != nil {
		return floor, "", err
	}
	_ = json.Unmarshal([]byte(text), &floor) // without one, the log begins at its first event
	keys, err := s.signing.Public()
	if forged := floor.Verify(keys); forged != nil {
		fault = "the start of the log was not hotcell's: " + forged.Error()
	}
	return floor, fault, err
}

func (s *Store) expireSome(ctx context.Context, tx *sql.Tx, d dueDate) (due []audit.Entry, _ error) {
	floor, fault, err := s.floor(ctx, tx)
	if size := 0; err == nil {
		_, err = s.each(ctx, tx, batchBytes, false, func(e audit.Entry) bool {
			if !d.covers(&e) {
				return false
			}
			due, size = append(due, e), size+len(e.Body)
			return size < batchBytes
		}, `SELECT `+entryColumns+` FROM events ORDER BY seq LIMIT $1`, batchSize)
	}
	if err != nil || len(due) == 0 {
		return nil, err
	}
	for _, stored := range due {
		// Or an event that was made to look old would go, and the evidence with it.
		e := stored
		if floor.Extend(&e); e != stored && fault == "" {
			fault = fmt.Sprintf("event %d had been changed, or the one before it removed, and it then expired", stored.Seq)
		}
		floor.Seq, floor.Hash = stored.Seq, stored.Hash
	}
	said := []audit.Entry{audit.NewEntry(&audit.Event{Kind: audit.KindLog, Action: audit.Expired, Through: floor.Seq, SHA256: floor.Hash})}
	if fault != "" {
		said = append([]audit.Entry{broken(fault)}, said...)
	}
	if err := errors.Join(floor.Sign(s.signing), s.extend(ctx, tx, said)); err != nil {
		return nil, err
	}
	text, _ := json.Marshal(floor) // it always encodes
	if _, err = tx.ExecContext(ctx, `UPDATE log SET expired = $1`, string(text)); err == nil {
		_, err = tx.ExecContext(ctx, `DELETE FROM events WHERE seq <= $1`, floor.Seq)
	}
	return due, err
}
