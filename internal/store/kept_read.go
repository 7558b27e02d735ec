package store

import (
	"context"
	"time"
)

// A KeptCursor is how much of a tenant's catalog a process knows. The zero one knows nothing.
type KeptCursor struct {
	Epoch   string
	Version int64
}

// A Kept is a snapshot's row, or that of the names.
type Kept struct {
	ID      string
	Version int64
	State   KeptState
	Used    time.Time
	// Body is set for one that is whole or taken, unless it cannot be unsealed.
	Body []byte
}

// KeptChanges bring a catalog from one cursor to the next.
type KeptChanges struct {
	KeptCursor
	// All is set if the cursor was of no use. Whatever is not here is then gone.
	All       bool
	Snapshots []Kept
	Names     *Kept
}

// KeptSince is one query, whose work follows the changes and not the size of the catalog.
func (s *Store) KeptSince(ctx context.Context, tenant string, since KeptCursor) (KeptChanges, error) {
	c := KeptChanges{All: true}
	rows, err := all(ctx, s.reads, func(row scanner) (k Kept, _ error) {
		var sealed string
		err := row.Scan(&c.Epoch, &c.Version, &c.All, &k.ID, &k.Version, &k.State, (*moment)(&k.Used), &sealed)
		if err == nil && sealed != "" {
			if body, unread := s.unseal(ctx, tenant, "kept "+k.ID, sealed); unread == nil {
				k.Body = []byte(body)
			}
		}
		return k, err
	}, `SELECT c.epoch, c.version, c.since = 0, COALESCE(id, ''), COALESCE(k.version, 0), COALESCE(state, ''), COALESCE(used, 0), COALESCE(body, '')
		FROM (SELECT tenant, epoch, version, CASE WHEN epoch = $1 AND horizon <= $2 AND version >= $2 THEN $2 ELSE 0 END AS since FROM catalogs WHERE tenant = $3) c
		LEFT JOIN kept k ON k.tenant = c.tenant AND k.version > c.since`, since.Epoch, since.Version, tenant)
	for _, k := range rows {
		if k.ID == keptNames {
			c.Names = &k
		} else if k.ID != "" {
			c.Snapshots = append(c.Snapshots, k)
		}
	}
	return c, err
}

// KeptTenants returns those that may have snapshots.
func (s *Store) KeptTenants(ctx context.Context) ([]string, error) {
	return all(ctx, s.reads, scanText, `SELECT tenant FROM catalogs`)
}

// KeptInHand returns, by their owners, the snapshots that are being made, named, resumed or removed.
func (s *Store) KeptInHand(ctx context.Context) (map[string][]KeptID, error) {
	found := map[string][]KeptID{}
	_, err := all(ctx, s.reads, func(row scanner) (k KeptID, _ error) {
		var owner string
		err := row.Scan(&owner, &k.Tenant, &k.ID)
		found[owner] = append(found[owner], k)
		return k, err
	}, `SELECT owner, tenant, id FROM kept WHERE owner <> ''`)
	return found, err
}
