package store

import (
	"context"
	"database/sql"
	"time"
)

// A Holding is what a tenant has on one replica. A replica only ever writes the whole of its own, so a
// write can be repeated, and one that is lost is mended by the next.
type Holding struct {
	Sandboxes, Memory, Disk, MilliCPUs int64
	// Writing is the bytes that are on their way to the bucket.
	Writing int64
}

// An Account is what the rest of the cluster knows of a tenant.
type Account struct {
	// Others is the sum over the other replicas that live.
	Others Holding
	// AtHome is the bytes that it has on the disks of other replicas, even of those that are down.
	AtHome int64
	// Owed is how long its creates so far take to be paid for, at its rate.
	Owed time.Duration
	// Stored is all the bytes that it has ever been let store.
	Stored int64
}

// SetHolding records this replica's.
func (s *Store) SetHolding(ctx context.Context, tenant string, h *Holding) error {
	return s.setHolding(ctx, s.durable, tenant, h)
}

func (s *Store) setHolding(ctx context.Context, db executor, tenant string, h *Holding) error {
	_, err := db.ExecContext(ctx, `INSERT INTO holdings SELECT name, $2, $3, $4, $5, $6, $7 FROM tenants WHERE name = $1
		ON CONFLICT (tenant, replica) DO UPDATE SET sandboxes = $3, memory = $4, disk = $5, milli_cpus = $6, writing = $7`,
		tenant, s.replica, h.Sandboxes, h.Memory, h.Disk, h.MilliCPUs, h.Writing)
	return err
}

// selectAccount reads a row for each replica, however many sandboxes there are.
const selectAccount = `SELECT COALESCE(SUM(sandboxes), 0)::bigint, COALESCE(SUM(memory), 0)::bigint, COALESCE(SUM(h.disk), 0)::bigint,
	COALESCE(SUM(milli_cpus), 0)::bigint, COALESCE(SUM(writing), 0)::bigint, (SELECT COALESCE(SUM(bytes), 0)::bigint FROM homes WHERE tenant = $1 AND replica <> $3),
	GREATEST((SELECT paid FROM quotas WHERE tenant = $1) - ` + clock + `, 0), COALESCE((SELECT stored FROM quotas WHERE tenant = $1), 0),
	EXISTS (SELECT 1 FROM replicas WHERE id = $2 AND state <> 'dead')
	FROM holdings h JOIN replicas r ON r.id = h.replica WHERE tenant = $1 AND replica <> $2 AND state <> 'dead'`

func scanAccount(row *sql.Row) (a Account, err error) {
	o, lives := &a.Others, false
	if err = row.Scan(&o.Sandboxes, &o.Memory, &o.Disk, &o.MilliCPUs, &o.Writing, &a.AtHome, &a.Owed, &a.Stored, &lives); err == nil && !lives {
		err = ErrDead
	}
	a.Owed *= time.Microsecond
	return a, err
}

// Account returns a tenant's.
func (s *Store) Account(ctx context.Context, tenant string) (Account, error) {
	return scanAccount(s.reads.QueryRowContext(ctx, selectAccount, tenant, s.replica, s.replicaName))
}

// Take records a larger holding, if allow accepts the tenant's account, in which it may raise Owed
// and Stored. No other replica takes any of that tenant's meanwhile.
func (s *Store) Take(ctx context.Context, tenant string, h *Holding, allow func(*Account) error) error {
	tx, err := s.durable.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // After a commit there is nothing to undo.
	if _, err := tx.ExecContext(ctx, `INSERT INTO quotas VALUES ($1, 0, 0) ON CONFLICT (tenant) DO UPDATE SET paid = 0 WHERE false`, tenant); err != nil {
		return err
	}
	was, err := scanAccount(tx.QueryRowContext(ctx, selectAccount, tenant, s.replica, s.replicaName))
	now := was
	if err == nil {
		err = allow(&now)
	}
	if err == nil && now != was {
		_, err = tx.ExecContext(ctx, `UPDATE quotas SET paid = `+clock+` + $2, stored = $3 WHERE tenant = $1`, tenant, now.Owed.Microseconds(), now.Stored)
	}
	if err == nil {
		err = s.setHolding(ctx, tx, tenant, h)
	}
	if err != nil {
		return err
	}
	return tx.Commit()
}
