package store

import (
	"context"
	"database/sql"
	"strconv"
	"strings"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/audit"
)

// A browser's session is its key's id and an expiry, sealed. So every replica can read it, it is of no use
// as a key, and it ends with the key. No tenant has the empty name, so no secret can pass for one.
const sessionPlace = "console session"

// SignIn records that a key has begun a session, and returns its token.
func (s *Store) SignIn(ctx context.Context, key Key, expires time.Time) (token string, _ error) {
	err := s.change(ctx, func(tx *sql.Tx) (err error) {
		if token, err = s.seal(ctx, tx, "", sessionPlace, key.ID+" "+strconv.FormatInt(expires.Unix(), 10)); err != nil {
			return err
		}
		return s.record(ctx, tx, audit.Event{Kind: audit.KindAccount, Action: "signed-in", Tenant: key.Tenant, Subject: key.ID})
	})
	return token, err
}

// SignedIn returns the key of a session, or [ErrNotFound] if that is forged or over.
func (s *Store) SignedIn(ctx context.Context, token string) (Key, error) {
	text, forged := s.unseal(ctx, "", sessionPlace, token)
	id, until, _ := strings.Cut(text, " ")
	if expires, _ := strconv.ParseInt(until, 10, 64); forged != nil || time.Now().Unix() >= expires {
		return Key{}, ErrNotFound
	}
	keys, err := all(ctx, s.reads, scanKey, selectKeys+`WHERE id = $1 AND revoked = 0`, id)
	if err != nil {
		return Key{}, err
	} else if len(keys) == 0 {
		return Key{}, ErrNotFound
	}
	return keys[0], nil
}
