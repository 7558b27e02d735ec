package store

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"errors"
	"fmt"
	"strings"
)

// A Listing is a sandbox's entry in the directory.
type Listing struct {
	ID, Tenant string
	// Position orders a tenant's, and Labels are what a search can ask for.
	Position string
	Labels   []string
	Paused   bool
	Body     string
}

// hashed gives each label a fixed length, and no character that LIKE would read.
func hashed(labels []string, format string) (words []string) {
	for _, label := range labels {
		words = append(words, fmt.Sprintf(format, sha256.Sum256([]byte(label))))
	}
	return words
}

// Publish enters one of this replica's sandboxes, or brings its entry up to date.
func (s *Store) Publish(ctx context.Context, l *Listing) error {
	_, err := s.durable.ExecContext(ctx, `INSERT INTO sandboxes VALUES ($1, $2, $3, $4, $5, $6, $7)
		ON CONFLICT (id) DO UPDATE SET paused = $5, body = $7 WHERE sandboxes.replica = $3`,
		l.ID, l.Tenant, s.replica, l.Position, l.Paused, strings.Join(hashed(l.Labels, "%.12x"), " "), l.Body)
	return err
}

// Withdraw removes the entry of one of this replica's.
func (s *Store) Withdraw(ctx context.Context, id string) error {
	_, err := s.durable.ExecContext(ctx, `DELETE FROM sandboxes WHERE id = $1 AND replica = $2`, id, s.replica)
	return err
}

// Locate returns a sandbox's tenant, and its replica, which is empty for one that is paused and has none.
func (s *Store) Locate(ctx context.Context, id string) (tenant, replica string, err error) {
	err = s.reads.QueryRowContext(ctx, `SELECT tenant, replica FROM sandboxes WHERE id = $1`, storable(id)).Scan(&tenant, &replica)
	if errors.Is(err, sql.ErrNoRows) {
		err = ErrNotFound
	}
	return tenant, replica, err
}

// Move gives a sandbox to another replica, and reports whether it was still the first's.
func (s *Store) Move(ctx context.Context, id, from, to string) (bool, error) {
	count, err := affected(s.durable.ExecContext(ctx, `UPDATE sandboxes SET replica = $3 WHERE id = $1 AND replica = $2`, id, from, to))
	return count > 0, err
}

// SavedAs returns the id of the snapshot of a sandbox's pause, or "".
func (s *Store) SavedAs(ctx context.Context, id string) (snapshot string, err error) {
	err = s.reads.QueryRowContext(ctx, `SELECT COALESCE(MAX(id), '') FROM kept WHERE sandbox = $1 AND sandbox <> ''`, id).Scan(&snapshot)
	return snapshot, err
}

// Strays returns the ids of some sandboxes that have no replica.
func (s *Store) Strays(ctx context.Context) ([]string, error) {
	return all(ctx, s.searches, scanText, `SELECT id FROM (SELECT id FROM sandboxes WHERE replica = '' LIMIT 1000) some_of_them ORDER BY random() LIMIT 100`)
}

// A Search chooses a page of a tenant's sandboxes.
type Search struct {
	// Each has all of Labels, a position from Least on, and one of the states.
	Labels          []string
	Least           string
	Running, Paused bool
	// After, if set, is the position of the last of the page before.
	After    string
	Backward bool
	Limit    int
}

// Search returns a page, with only Paused and Body set, and how many are running on all pages.
func (s *Store) Search(ctx context.Context, tenant string, q *Search) (page []Listing, running int, err error) {
	const chosen = ` FROM sandboxes WHERE tenant = $1 AND labels LIKE ALL ($2) AND position >= $3 AND ((NOT paused AND $4) OR (paused AND $5))`
	args := []any{tenant, append([]string{"%"}, hashed(q.Labels, "%%%.12x%%")...), q.Least, q.Running, q.Paused}
	if err := s.searches.QueryRowContext(ctx, `SELECT COUNT(*)`+chosen+` AND NOT paused`, args...).Scan(&running); err != nil {
		return nil, 0, err
	}
	order := ` AND position > $6 ORDER BY position LIMIT $7`
	if q.Backward {
		order = ` AND ($6 = '' OR position < $6) ORDER BY position DESC LIMIT $7`
	}
	page, err = all(ctx, s.searches, func(row scanner) (l Listing, err error) {
		err = row.Scan(&l.Paused, &l.Body)
		return l, err
	}, `SELECT paused, body`+chosen+order, append(args, storable(q.After), q.Limit)...)
	return page, running, err
}

// Home returns the name of the replica that has something of a tenant's, or "".
func (s *Store) Home(ctx context.Context, tenant, kind string) (replica string, err error) {
	err = s.reads.QueryRowContext(ctx, `SELECT COALESCE(MAX(replica), '') FROM homes WHERE tenant = $1 AND kind = $2`, storable(tenant), kind).Scan(&replica)
	return replica, err
}

// SetHome replaces the home that [Store.Home] gave, unless another replica has just done so. It returns the one that stands.
func (s *Store) SetHome(ctx context.Context, tenant, kind, old, replica string) (home string, err error) {
	err = s.durable.QueryRowContext(ctx, `INSERT INTO homes VALUES ($1, $2, $3, 0) ON CONFLICT (tenant, kind)
		DO UPDATE SET replica = CASE homes.replica WHEN $4 THEN $3 ELSE homes.replica END RETURNING replica`, tenant, kind, replica, old).Scan(&home)
	return home, err
}

// SetHomeBytes records how much a tenant has here, if this replica is that home.
func (s *Store) SetHomeBytes(ctx context.Context, tenant, kind string, bytes int64) error {
	_, err := s.durable.ExecContext(ctx, `UPDATE homes SET bytes = $4 WHERE tenant = $1 AND kind = $2 AND replica = $3`, tenant, kind, s.replicaName, bytes)
	return err
}
