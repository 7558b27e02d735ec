package store

import (
	"context"
	"database/sql"
	"strings"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/audit"
)

const (
	lowerAlphanumeric = "abcdefghijklmnopqrstuvwxyz0123456789"
	maxTenant         = 63
)

// A Tenant is one of a server's.
type Tenant struct {
	Name    string    `json:"name"`
	Created time.Time `json:"created"`
}

// CheckTenant refuses what cannot name a tenant.
func CheckTenant(name string) error {
	if name == "" || len(name) > maxTenant || strings.Trim(name, lowerAlphanumeric+"-_") != "" || strings.Trim(name[:1], lowerAlphanumeric) != "" {
		return fail(ErrInvalid, "%.100q cannot name a tenant: use up to %d lower-case letters and digits, and - or _ after the first", name, maxTenant)
	} else if name == audit.LocalTenant {
		return fail(ErrInvalid, "the tenant %s stands for the command line: choose another name", name)
	}
	return nil
}

// addTenant reports whether the tenant is new.
func (s *Store) addTenant(ctx context.Context, tx *sql.Tx, name string) (bool, error) {
	var erasing bool
	if err := tx.QueryRowContext(ctx, `SELECT EXISTS (SELECT 1 FROM erasures WHERE tenant = $1)`, name).Scan(&erasing); err != nil {
		return false, err
	} else if erasing {
		return false, fail(ErrExists, "the tenant %s is being erased: try again once that is done", name)
	}
	if count, err := affected(tx.ExecContext(ctx, `INSERT INTO tenants VALUES ($1, $2) ON CONFLICT DO NOTHING`, name, now().UnixMicro())); count == 0 {
		return false, err
	}
	return true, s.record(ctx, tx, audit.Event{Kind: audit.KindAccount, Action: "tenant-created", Tenant: name})
}

// CreateTenant makes one that is not there, with its first key.
func (s *Store) CreateTenant(ctx context.Context, name string) (key Key, secret string, err error) {
	if err := CheckTenant(name); err != nil {
		return key, "", err
	}
	err = s.change(ctx, func(tx *sql.Tx) error {
		fresh, err := s.addTenant(ctx, tx, name)
		if err == nil && !fresh {
			return fail(ErrExists, "the tenant %s exists already: choose another name", name)
		} else if err == nil {
			key, secret, err = s.addKey(ctx, tx, name)
		}
		return err
	})
	return key, secret, err
}

// Tenants returns them all, by name.
func (s *Store) Tenants(ctx context.Context) ([]Tenant, error) {
	return all(ctx, s.reads, func(row scanner) (t Tenant, err error) {
		err = row.Scan(&t.Name, (*moment)(&t.Created))
		return t, err
	}, `SELECT name, created FROM tenants WHERE name <> '' ORDER BY name`)
}

// BeginErasure takes a tenant's keys away, and notes that [Store.Erase] is due, until
// [Store.EndErasure]. Each is safe to repeat.
func (s *Store) BeginErasure(ctx context.Context, tenant string) error {
	return s.change(ctx, func(tx *sql.Tx) error {
		var known bool
		err := tx.QueryRowContext(ctx, `SELECT EXISTS (SELECT 1 FROM tenants WHERE name = $1 UNION SELECT 1 FROM erasures WHERE tenant = $1)`, storable(tenant)).Scan(&known)
		if err != nil {
			return err
		} else if !known || tenant == "" {
			return errNoTenant(tenant)
		} else if _, err = tx.ExecContext(ctx, `INSERT INTO erasures VALUES ($1) ON CONFLICT DO NOTHING`, tenant); err == nil {
			_, err = tx.ExecContext(ctx, `DELETE FROM api_keys WHERE tenant = $1`, tenant)
		}
		return err
	})
}

func errNoTenant(name string) error { return fail(ErrNotFound, "there is no tenant %.100q", name) }

// Erasures returns the tenants whose erasure has begun and not ended.
func (s *Store) Erasures(ctx context.Context) ([]string, error) {
	return all(ctx, s.reads, scanText, `SELECT tenant FROM erasures`)
}

// Erase removes a tenant's rows, and empties its events of all that the chain can do without.
func (s *Store) Erase(ctx context.Context, tenant string) error {
	for _, table := range []string{"runs", "ledger"} {
		if err := s.deleteFrom(ctx, table, `tenant = $1`, tenant); err != nil {
			return err
		}
	}
	err := s.change(ctx, func(tx *sql.Tx) error {
		if count, err := affected(tx.ExecContext(ctx, `DELETE FROM tenants WHERE name = $1`, tenant)); count == 0 {
			return err
		}
		return s.record(ctx, tx, audit.Event{Kind: audit.KindLog, Action: audit.Erased, Subject: tenant})
	})
	for after, more := int64(0), true; more && err == nil; {
		err = s.change(ctx, func(tx *sql.Tx) (err error) {
			var places []int64
			var digests []string
			var size int
			_, err = s.each(ctx, tx, batchBytes, false, func(e audit.Entry) bool {
				after, places, digests = e.Seq, append(places, e.Seq), append(digests, e.Digest())
				size += len(e.Body)
				return size < batchBytes
			}, `SELECT `+entryColumns+` FROM events WHERE tenant = $1 AND seq > $2 ORDER BY seq LIMIT $3`, tenant, after, batchSize)
			if more = len(digests) > 0; err != nil {
				return err
			}
			return s.empty(ctx, tx, places, digests)
		})
	}
	return err
}

// empty leaves of some events only their digests.
func (s *Store) empty(ctx context.Context, tx *sql.Tx, places []int64, digests []string) (err error) {
	const emptied = `UPDATE events SET sandbox = '', run_id = '', kind = '', `
	if s.shared {
		_, err = tx.ExecContext(ctx, emptied+`body = digest FROM unnest($1::text[], $2::bigint[]) given (digest, place) WHERE seq = place`, digests, places)
		return err
	}
	for i := 0; i < len(places) && err == nil; i++ {
		_, err = tx.ExecContext(ctx, emptied+`body = $1 WHERE seq = $2`, digests[i], places[i])
	}
	return err
}

// EndErasure frees the tenant's name.
func (s *Store) EndErasure(ctx context.Context, tenant string) error {
	return s.change(ctx, func(tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, `DELETE FROM erasures WHERE tenant = $1`, tenant)
		return err
	})
}
