package store

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/audit"
)

// This file, directory.go and holdings.go are for a shared store alone.

// clock is the database's, in microseconds. Replicas never compare their own.
const clock = `(extract(epoch FROM clock_timestamp()) * 1000000)::bigint`

// A State says what a replica takes on. They are stored.
type State string

// The states. One that is closed serves the sandboxes that it has. A fourth, 'dead', is
// set only in SQL, and no replica comes back from it.
const (
	Admitting State = "admitting"
	Closed    State = "closed"
	Contained State = "contained"
)

// A Replica is one start of a server. A command that needs a lease too has an ID and no more.
type Replica struct {
	ID string
	// Name outlasts a restart, and Disk is the id of its state directory.
	Name, Disk string
	// Address is where the others reach it. Without one it must be alone.
	Address string
	// Terms are the settings on which all must agree.
	Terms string
	State State
	// Room is how many more sandboxes it would take.
	Room int64
	// Silent is the time since it renewed its lease.
	Silent time.Duration
}

const selectLiving = `SELECT id, name, disk, address, terms, state, room, ` + clock + ` - renewed FROM replicas WHERE state <> 'dead' ORDER BY name, id`

func scanReplica(row scanner) (r Replica, err error) {
	err = row.Scan(&r.ID, &r.Name, &r.Disk, &r.Address, &r.Terms, &r.State, &r.Room, &r.Silent)
	r.Silent *= time.Microsecond
	return r, err
}

const expire = `UPDATE replicas SET state = 'dead' WHERE state <> 'dead' AND expires < ` + clock

// Join gives this process a lease, if agree accepts the others who live. It must hold its state
// directory, which shows that an earlier one of its name there is dead, and it takes over that one's runs.
// It comes before any concurrent use.
func (s *Store) Join(ctx context.Context, r Replica, lease time.Duration, agree func(others []Replica) error) error {
	err := s.change(ctx, func(tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, `WITH earlier AS (UPDATE replicas SET state = 'dead' WHERE disk = $1 AND disk <> '' AND name = $3 RETURNING id)
			UPDATE runs SET replica = $2 WHERE ended = 0 AND replica IN (SELECT id FROM earlier)`, r.Disk, r.ID, r.Name)
		if err == nil {
			_, err = tx.ExecContext(ctx, expire)
		}
		if err != nil {
			return err
		}
		others, err := all(ctx, tx, scanReplica, selectLiving)
		if err == nil {
			err = agree(others)
		}
		if err == nil {
			_, err = tx.ExecContext(ctx, `INSERT INTO replicas VALUES ($1, $2, $3, $4, $5, 'closed', 0, `+clock+`, `+clock+` + $6)`,
				r.ID, r.Name, r.Disk, r.Address, r.Terms, lease.Microseconds())
		}
		return err
	})
	if err == nil {
		s.replica, s.replicaName = r.ID, r.Name
	}
	return err
}

// ErrDead is for a replica whose lease has expired.
var ErrDead = errors.New("the other replicas have taken this one for dead")

// Renew extends the lease, and returns all who live. It waits for no other change.
func (s *Store) Renew(ctx context.Context, state State, room int64, lease time.Duration) ([]Replica, error) {
	count, err := affected(s.upkeep.ExecContext(ctx, `UPDATE replicas SET state = $2, room = $3, renewed = `+clock+`, expires = `+clock+` + $4
		WHERE id = $1 AND state <> 'dead'`, s.replica, string(state), room, lease.Microseconds()))
	if err != nil {
		return nil, err
	} else if count == 0 {
		return nil, ErrDead
	}
	return all(ctx, s.upkeep, scanReplica, selectLiving)
}

// Living returns the replicas that have not been found dead, by name.
func (s *Store) Living(ctx context.Context) ([]Replica, error) {
	return all(ctx, s.reads, scanReplica, selectLiving)
}

// Leave gives up the lease.
func (s *Store) Leave(ctx context.Context) error {
	_, err := s.upkeep.ExecContext(ctx, `UPDATE replicas SET state = 'dead' WHERE id = $1`, s.replica)
	return err
}

// Bury finds the replicas whose leases have expired, which frees their quota, and returns how many runs
// it has ended. lost says how each ends, and what the log is told. Any number may do this at once.
func (s *Store) Bury(ctx context.Context, lost func(*Run) (Ending, audit.Event)) (runs int, _ error) {
	if _, err := s.durable.ExecContext(ctx, expire); err != nil {
		return 0, err
	}
	// The dead are looked at again and again, since one that was only stopped may wake and write once more.
	unburied, err := all(ctx, s.searches, scanText, `SELECT id FROM replicas r WHERE state = 'dead' AND (
		(SELECT true FROM runs WHERE ended = 0 AND replica = r.id LIMIT 1) OR (SELECT true FROM sandboxes WHERE replica = r.id LIMIT 1))`)
	for i := 0; i < len(unburied) && err == nil; i++ {
		err = s.Disown(ctx, unburied[i])
		for ended := 1; ended > 0 && err == nil; runs += ended {
			ended, err = s.endSome(ctx, unburied[i], lost)
		}
	}
	return runs, err
}

// Disown removes a dead replica's sandboxes, but for those that a pause has saved.
func (s *Store) Disown(ctx context.Context, replica string) error {
	return s.change(ctx, func(tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, `UPDATE sandboxes b SET replica = '', paused = true
			WHERE replica = $1 AND EXISTS (SELECT 1 FROM kept WHERE sandbox = b.id AND sandbox <> '')`, replica)
		if err == nil {
			_, err = tx.ExecContext(ctx, `DELETE FROM sandboxes WHERE replica = $1`, replica)
		}
		return err
	})
}

func (s *Store) endSome(ctx context.Context, replica string, lost func(*Run) (Ending, audit.Event)) (ended int, _ error) {
	runs, err := all(ctx, s.searches, scanRun, `SELECT `+runColumns+` FROM runs WHERE ended = 0 AND replica = $1 ORDER BY random() LIMIT 100`, replica)
	if err != nil || len(runs) == 0 {
		return 0, err
	}
	endings, events := make([]Ending, len(runs)), make([]audit.Event, len(runs))
	for i := range runs {
		endings[i], events[i] = lost(&runs[i])
	}
	var entries []audit.Entry
	err = s.change(ctx, func(tx *sql.Tx) error {
		for i := range runs {
			if count, err := endRun(ctx, tx, &endings[i]); err != nil {
				return err
			} else if count > 0 {
				entries = append(entries, audit.NewEntry(&events[i]))
			}
		}
		return s.extend(ctx, tx, entries)
	})
	if err != nil {
		return 0, err
	}
	return len(entries), nil
}

// ForgetDead removes the rows of replicas that have been buried for a day.
func (s *Store) ForgetDead(ctx context.Context) error {
	_, err := s.durable.ExecContext(ctx, `WITH gone AS (
			DELETE FROM replicas r WHERE state = 'dead' AND expires < `+clock+` - $1
			AND NOT EXISTS (SELECT 1 FROM runs WHERE ended = 0 AND replica = r.id) AND NOT EXISTS (SELECT 1 FROM sandboxes WHERE replica = r.id) RETURNING id)
		DELETE FROM holdings WHERE replica IN (SELECT id FROM gone)`, (24 * time.Hour).Microseconds())
	return err
}

// LockErasures keeps other replicas from erasing, until done is called.
func (s *Store) LockErasures(ctx context.Context) (done func(), _ error) {
	if !s.shared {
		return func() {}, nil
	}
	conn, err := s.upkeep.Conn(ctx)
	if err != nil {
		return nil, err
	}
	// The lock goes with the connection, which this has the pool close.
	done = func() { _ = conn.Raw(func(any) error { return driver.ErrBadConn }) }
	if _, err := conn.ExecContext(ctx, `SELECT pg_advisory_lock($1)`, int64(eraseLock)); err != nil {
		done()
		return nil, err
	}
	return done, nil
}
