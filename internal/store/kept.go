package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// A KeptState is how far a snapshot's life has come. Its row is there before any of its objects,
// and until the last is gone.
type KeptState string

// The states in which a snapshot can be used. Before them it is "making", and after them "doomed" and then "gone".
// Only that of a pause is ever taken, and it can be put back.
const (
	KeptWhole KeptState = "whole"
	KeptTaken KeptState = "taken"
)

// ErrOvertaken is for a change to a catalog that another process's has ruled out.
var ErrOvertaken = errors.New("another server has changed the snapshot meanwhile")

// keptNames is the id of the row that has a tenant's names. No snapshot's is like it.
const keptNames = ".names"

// tombstones is for how many of a tenant's changes a removal is remembered.
const tombstones = 1000

// A KeptID names a row.
type KeptID struct{ Tenant, ID string }

// changeKept gives a change the tenant's next version.
func (s *Store) changeKept(ctx context.Context, tenant string, apply func(tx *sql.Tx, version int64) error) error {
	return s.change(ctx, func(tx *sql.Tx) error {
		var version int64
		err := tx.QueryRowContext(ctx, `UPDATE catalogs SET version = version + 1 WHERE tenant = $1 RETURNING version`, tenant).Scan(&version)
		if errors.Is(err, sql.ErrNoRows) {
			return ErrOvertaken
		} else if err != nil {
			return err
		}
		return apply(tx, version)
	})
}

// mustAffect is for a statement whose condition another process can spoil.
func mustAffect(result sql.Result, err error) error {
	count, err := affected(result, err)
	if err == nil && count == 0 {
		return ErrOvertaken
	}
	return err
}

// BeginKept notes that a process is about to write a snapshot's objects. It returns the name of each
// layer's: one that the tenant has already or, if the name ends in the id, one that is to be written.
func (s *Store) BeginKept(ctx context.Context, k KeptID, owner string, digests []string) (objects map[string]string, _ error) {
	objects = map[string]string{}
	return objects, s.change(ctx, func(tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, `INSERT INTO catalogs VALUES ($1, $2, 0, 0) ON CONFLICT DO NOTHING`, k.Tenant, randomHex(8))
		if err == nil {
			_, err = tx.ExecContext(ctx, `INSERT INTO kept VALUES ($1, $2, 0, 'making', '', $3, 0, '')`, k.Tenant, k.ID, owner)
		}
		for i := 0; i < len(digests) && err == nil; i++ {
			object := strings.ReplaceAll(digests[i], ":", "-") + "." + k.ID
			err = tx.QueryRowContext(ctx, `SELECT object FROM kept_layers l JOIN kept k ON k.tenant = l.tenant AND k.id = l.kept
				WHERE l.tenant = $1 AND digest = $2 AND state = 'whole' LIMIT 1`, k.Tenant, digests[i]).Scan(&object)
			if objects[digests[i]] = object; err == nil || errors.Is(err, sql.ErrNoRows) {
				_, err = tx.ExecContext(ctx, `INSERT INTO kept_layers VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING`, k.Tenant, k.ID, digests[i], object)
			}
		}
		return err
	})
}

// CommitKept makes a snapshot whole, and seals its body. sandbox is that of a pause, which is safe
// to repeat. One that is unnamed goes with its process, unless [Store.SetKeptNames] comes first.
func (s *Store) CommitKept(ctx context.Context, k KeptID, sandbox string, unnamed bool, body []byte) error {
	return s.changeKept(ctx, k.Tenant, func(tx *sql.Tx, version int64) error {
		sealed, err := s.seal(ctx, tx, k.Tenant, "kept "+k.ID, string(body))
		if err != nil {
			return err
		}
		return mustAffect(tx.ExecContext(ctx, `UPDATE kept SET version = $1, state = 'whole', sandbox = $2, owner = CASE WHEN $3 THEN owner ELSE '' END, used = $4, body = $5
			WHERE tenant = $6 AND id = $7 AND (state = 'making' OR state = 'whole' AND sandbox = $2 AND $2 <> '')`, version, sandbox, unnamed, now().UnixMicro(), sealed, k.Tenant, k.ID))
	})
}

// TouchKept notes a use.
func (s *Store) TouchKept(ctx context.Context, k KeptID, used time.Time) error {
	return s.changeKept(ctx, k.Tenant, func(tx *sql.Tx, version int64) error {
		return mustAffect(tx.ExecContext(ctx, `UPDATE kept SET version = $1, used = $2 WHERE tenant = $3 AND id = $4 AND state = 'whole'`, version, used.UnixMicro(), k.Tenant, k.ID))
	})
}

// TakeKept gives a pause to the one process that may let its sandbox go on. It is safe for that one to repeat.
func (s *Store) TakeKept(ctx context.Context, k KeptID, owner string) error {
	return s.changeKept(ctx, k.Tenant, func(tx *sql.Tx, version int64) error {
		return mustAffect(tx.ExecContext(ctx, `UPDATE kept SET version = $1, state = 'taken', sandbox = '', owner = $2
			WHERE tenant = $3 AND id = $4 AND (state = 'whole' OR state = 'taken' AND owner = $2)`, version, owner, k.Tenant, k.ID))
	})
}

// PutBackKept undoes [Store.TakeKept], for a sandbox that has not gone on.
func (s *Store) PutBackKept(ctx context.Context, k KeptID, owner, sandbox string) error {
	return s.changeKept(ctx, k.Tenant, func(tx *sql.Tx, version int64) error {
		return mustAffect(tx.ExecContext(ctx, `UPDATE kept SET version = $1, state = 'whole', sandbox = $2, owner = ''
			WHERE tenant = $3 AND id = $4 AND state = 'taken' AND owner = $5`, version, sandbox, k.Tenant, k.ID, owner))
	})
}

// A Renaming replaces a tenant's names.
type Renaming struct {
	// Was is the version of the names on which it rests.
	Was  int64
	Body []byte
	// Named are the snapshots that get their first name. Orphans lose their last, and Owner is to remove them.
	Named, Orphans []string
	Owner          string
}

// SetKeptNames fails with [ErrOvertaken] if the names have changed, or one that is to be named is not whole.
func (s *Store) SetKeptNames(ctx context.Context, tenant string, r Renaming) error {
	return s.changeKept(ctx, tenant, func(tx *sql.Tx, version int64) error {
		sealed, err := s.seal(ctx, tx, tenant, "kept "+keptNames, string(r.Body))
		if err == nil {
			err = mustAffect(tx.ExecContext(ctx, `INSERT INTO kept VALUES ($1, $2, $3, 'whole', '', '', 0, $4)
				ON CONFLICT (tenant, id) DO UPDATE SET version = $3, body = $4 WHERE kept.version = $5`, tenant, keptNames, version, sealed, r.Was))
		}
		for i := 0; i < len(r.Named) && err == nil; i++ {
			err = mustAffect(tx.ExecContext(ctx, `UPDATE kept SET owner = '' WHERE tenant = $1 AND id = $2 AND state = 'whole'`, tenant, r.Named[i]))
		}
		// There may be thousands, so what they share is left to the [Store.DoomKept] of each.
		for some := range slices.Chunk(r.Orphans, batchSize) {
			args, places := []any{version, r.Owner, tenant}, []string{}
			for _, id := range some {
				args, places = append(args, id), append(places, fmt.Sprint("$", len(args)+1))
			}
			if err == nil {
				//nolint:gosec // Only placeholders are joined.
				_, err = tx.ExecContext(ctx, `UPDATE kept SET version = $1, state = 'doomed', owner = $2, body = ''
					WHERE tenant = $3 AND state = 'whole' AND id IN (`+strings.Join(places, ", ")+`)`, args...)
			}
		}
		return err
	})
}

// DoomKept takes a snapshot out of every catalog, and returns the objects of the layers that only it
// has. The owner is to remove those and its own, and then call [Store.BuryKept]. If from is set, that
// must still be its owner. One that is gone already gives [ErrOvertaken].
func (s *Store) DoomKept(ctx context.Context, k KeptID, owner, from string) (layers []string, _ error) {
	err := s.changeKept(ctx, k.Tenant, func(tx *sql.Tx, version int64) (err error) {
		if err = doomKept(ctx, tx, version, k, owner, from); err == nil {
			layers, err = all(ctx, tx, scanText, `SELECT object FROM kept_layers WHERE tenant = $1 AND kept = $2`, k.Tenant, k.ID)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return layers, nil
}

func doomKept(ctx context.Context, tx *sql.Tx, version int64, k KeptID, owner, from string) error {
	err := mustAffect(tx.ExecContext(ctx, `UPDATE kept SET version = $1, state = 'doomed', sandbox = '', owner = $2, body = ''
		WHERE tenant = $3 AND id = $4 AND state <> 'gone' AND ($5 = '' OR owner = $5)`, version, owner, k.Tenant, k.ID, from))
	if err == nil {
		// It lets go now of what it shares. Two that went together would otherwise each leave that to the other.
		_, err = tx.ExecContext(ctx, `DELETE FROM kept_layers WHERE tenant = $1 AND kept = $2 AND EXISTS (SELECT 1 FROM kept_layers other
			WHERE other.tenant = $1 AND other.digest = kept_layers.digest AND other.object = kept_layers.object AND other.kept <> $2)`, k.Tenant, k.ID)
	}
	return err
}

// BuryKept notes that a doomed snapshot's objects are gone.
func (s *Store) BuryKept(ctx context.Context, k KeptID) error {
	return s.changeKept(ctx, k.Tenant, func(tx *sql.Tx, version int64) error {
		err := mustAffect(tx.ExecContext(ctx, `UPDATE kept SET version = $1, state = 'gone', owner = '' WHERE tenant = $2 AND id = $3 AND state = 'doomed'`, version, k.Tenant, k.ID))
		if err == nil {
			_, err = tx.ExecContext(ctx, `DELETE FROM kept_layers WHERE tenant = $1 AND kept = $2`, k.Tenant, k.ID)
		}
		if err != nil || version <= tombstones {
			return err
		}
		_, err = tx.ExecContext(ctx, `DELETE FROM kept WHERE tenant = $1 AND state = 'gone' AND version > (SELECT horizon FROM catalogs WHERE tenant = $1) AND version <= $2`, k.Tenant, version-tombstones)
		if err == nil {
			_, err = tx.ExecContext(ctx, `UPDATE catalogs SET horizon = $1 WHERE tenant = $2`, version-tombstones, k.Tenant)
		}
		return err
	})
}
