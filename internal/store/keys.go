package store

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"database/sql"
	"encoding/hex"
	"errors"
	"strings"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/audit"
)

// A Key is an API key, less the secret itself.
type Key struct {
	ID     string `json:"id"`
	Tenant string `json:"tenant"`
	// Operator marks a key that has no tenant, and manages them.
	Operator bool      `json:"operator,omitempty"`
	Created  time.Time `json:"created"`
	Revoked  time.Time `json:"revoked,omitzero"`
}

const selectKeys = `SELECT id, tenant, created, revoked FROM api_keys `

func scanKey(row scanner) (k Key, err error) {
	err = row.Scan(&k.ID, &k.Tenant, (*moment)(&k.Created), (*moment)(&k.Revoked))
	k.Operator = err == nil && k.Tenant == ""
	return k, err
}

func randomHex(bytes int) string {
	random := make([]byte, bytes)
	_, _ = rand.Read(random) // it never fails
	return hex.EncodeToString(random)
}

// hash needs no salt and no stretching, since a key is 160 random bits.
func hash(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return hex.EncodeToString(sum[:])
}

// CreateKey makes a key, and its tenant if need be. The secret cannot be had again.
func (s *Store) CreateKey(ctx context.Context, tenant string) (key Key, secret string, err error) {
	if err := CheckTenant(tenant); err != nil {
		return key, "", err
	}
	err = s.change(ctx, func(tx *sql.Tx) (err error) {
		if _, err = s.addTenant(ctx, tx, tenant); err == nil {
			key, secret, err = s.addKey(ctx, tx, tenant)
		}
		return err
	})
	return key, secret, err
}

// CreateOperatorKey is CreateKey for the operator.
func (s *Store) CreateOperatorKey(ctx context.Context) (key Key, secret string, err error) {
	err = s.change(ctx, func(tx *sql.Tx) (err error) {
		key, secret, err = s.addKey(ctx, tx, "")
		return err
	})
	return key, secret, err
}

func (s *Store) addKey(ctx context.Context, tx *sql.Tx, tenant string) (Key, string, error) {
	// E2B's clients accept no other form.
	key, secret := Key{ID: "key_" + randomHex(6), Tenant: tenant, Operator: tenant == "", Created: now()}, "e2b_"+randomHex(20)
	_, err := tx.ExecContext(ctx, `INSERT INTO api_keys VALUES ($1, $2, $3, $4, 0)`, key.ID, tenant, hash(secret), key.Created.UnixMicro())
	if err == nil {
		err = s.record(ctx, tx, audit.Event{Kind: audit.KindAccount, Action: "key-created", Tenant: tenant, Subject: key.ID})
	}
	return key, secret, err
}

// Keys returns every key, oldest first.
func (s *Store) Keys(ctx context.Context) ([]Key, error) {
	return all(ctx, s.reads, scanKey, selectKeys+`ORDER BY created, id`)
}

// RevokeKey takes a key's id, or the key itself. It is safe to repeat.
func (s *Store) RevokeKey(ctx context.Context, idOrSecret string) error {
	return s.change(ctx, func(tx *sql.Tx) error {
		keys, err := all(ctx, tx, scanKey, selectKeys+`WHERE id = $1 OR hash = $2`, storable(idOrSecret), hash(idOrSecret))
		if err != nil {
			return err
		} else if len(keys) == 0 {
			return fail(ErrNotFound, "there is no such key: `hotcell key list` gives their ids")
		}
		if count, err := affected(tx.ExecContext(ctx, `UPDATE api_keys SET revoked = $1 WHERE id = $2 AND revoked = 0`, now().UnixMicro(), keys[0].ID)); count == 0 {
			return err
		}
		return s.record(ctx, tx, audit.Event{Kind: audit.KindAccount, Action: "key-revoked", Tenant: keys[0].Tenant, Subject: keys[0].ID})
	})
}

// Authenticate returns the key with a secret, or [ErrNotFound] if it is unknown or revoked.
func (s *Store) Authenticate(ctx context.Context, secret string) (Key, error) {
	// Too short to be worth interrupting, which takes a goroutine.
	key, err := scanKey(s.authenticate.QueryRowContext(context.WithoutCancel(ctx), hash(secret)))
	if errors.Is(err, sql.ErrNoRows) {
		return key, ErrNotFound
	}
	return key, err
}

// storable makes text fit for PostgreSQL, which takes only UTF-8 with no NUL.
func storable(text string) string {
	return strings.ToValidUTF8(strings.ReplaceAll(text, "\x00", "\uFFFD"), "\uFFFD")
}
