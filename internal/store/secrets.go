package store

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"strings"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/audit"
)

// The bounds on secrets. Those on metadata are E2B's.
const (
	mostSecrets   = 1000
	maxSecretName = 128
	maxSecret     = 16 << 10

	mostMetadata, maxMetadata = 32, 8 << 10
)

const secretPrefix = "sec_"

// A Secret is one of a tenant's, less its value. Only the newest version is kept.
type Secret struct {
	ID, Name         string
	Version          int
	Metadata         map[string]string
	Created, Updated time.Time
}

const selectSecrets = `SELECT id, name, version, metadata, created, updated FROM secrets WHERE tenant = $1 ` //nolint:gosec // It is no secret itself.

func scanSecret(row scanner) (s Secret, err error) {
	var metadata []byte
	if err = row.Scan(&s.ID, &s.Name, &s.Version, &metadata, (*moment)(&s.Created), (*moment)(&s.Updated)); err == nil {
		err = json.Unmarshal(metadata, &s.Metadata)
	}
	return s, err
}

func isSecretName(name string) bool {
	return name != "" && len(name) <= maxSecretName && strings.Trim(name, lowerAlphanumeric+"-_") == "" && !strings.HasPrefix(name, secretPrefix)
}

// encode checks a version's content, and returns its metadata as it is stored.
func encode(value string, metadata map[string]string) (string, error) {
	size := 0
	for key, text := range metadata {
		size += len(key) + len(text)
	}
	switch {
	case value == "" || len(value) > maxSecret:
		return "", fail(ErrInvalid, "a secret's value has 1 to %d bytes", maxSecret)
	case len(metadata) > mostMetadata || size > maxMetadata:
		return "", fail(ErrInvalid, "a secret's metadata may have %d keys and %d bytes", mostMetadata, maxMetadata)
	case len(metadata) == 0:
		return "{}", nil
	}
	encoded, err := json.Marshal(metadata)
	return string(encoded), err
}

func findSecret(ctx context.Context, db querier, tenant, idOrName string) (Secret, error) {
	key := storable(strings.ToLower(idOrName))
	found, err := all(ctx, db, scanSecret, selectSecrets+`AND (id = $2 OR name = $3)`, tenant, key, key)
	if err != nil {
		return Secret{}, err
	} else if len(found) == 0 {
		return Secret{}, fail(ErrNotFound, "there is no secret %.128q", idOrName)
	}
	return found[0], nil
}

// CreateSecret keeps a value, encrypted, under a name in lower case.
func (s *Store) CreateSecret(ctx context.Context, tenant, name, value string, metadata map[string]string) (made Secret, err error) {
	if name = strings.ToLower(name); !isSecretName(name) {
		return made, fail(ErrInvalid, "a secret's name has up to %d letters, digits, - and _, and does not begin with %s", maxSecretName, secretPrefix)
	}
	encoded, err := encode(value, metadata)
	if err != nil {
		return made, err
	}
	err = s.change(ctx, func(tx *sql.Tx) error {
		var count int
		if _, err := findSecret(ctx, tx, tenant, name); err == nil {
			return fail(ErrExists, "the secret %s exists already: update it, or choose another name", name)
		} else if err := tx.QueryRowContext(ctx, `SELECT COUNT(*) FROM secrets WHERE tenant = $1`, tenant).Scan(&count); err != nil {
			return err
		} else if count >= mostSecrets {
			return fail(ErrFull, "a tenant may have %d secrets: delete some", mostSecrets)
		}
		sealed, err := s.seal(ctx, tx, tenant, name, value)
		if at := now().UnixMicro(); err == nil {
			_, err = tx.ExecContext(ctx, `INSERT INTO secrets VALUES ($1, $2, $3, 1, $4, $5, $6, $7)`, secretPrefix+randomHex(12), tenant, name, sealed, encoded, at, at)
		}
		if err == nil {
			made, err = findSecret(ctx, tx, tenant, name)
		}
		return s.recordSecret(ctx, tx, "secret-created", tenant, name, err)
	})
	return made, err
}

// UpdateSecret replaces a secret's value, and its metadata unless that is nil.
func (s *Store) UpdateSecret(ctx context.Context, tenant, idOrName, value string, metadata map[string]string) (secret Secret, err error) {
	err = s.change(ctx, func(tx *sql.Tx) (err error) {
		if secret, err = findSecret(ctx, tx, tenant, idOrName); err != nil {
			return err
		}
		if secret.Version, secret.Updated = secret.Version+1, now(); metadata != nil {
			secret.Metadata = metadata
		}
		encoded, err := encode(value, secret.Metadata)
		if err != nil {
			return err
		}
		sealed, err := s.seal(ctx, tx, tenant, secret.Name, value)
		if err == nil {
			_, err = tx.ExecContext(ctx, `UPDATE secrets SET version = $1, sealed = $2, metadata = $3, updated = $4 WHERE id = $5`,
				secret.Version, sealed, encoded, secret.Updated.UnixMicro(), secret.ID)
		}
		return s.recordSecret(ctx, tx, "secret-updated", tenant, secret.Name, err)
	})
	return secret, err
}

// DeleteSecret deletes one of a tenant's secrets.
func (s *Store) DeleteSecret(ctx context.Context, tenant, idOrName string) error {
	return s.change(ctx, func(tx *sql.Tx) error {
		secret, err := findSecret(ctx, tx, tenant, idOrName)
		if err == nil {
			_, err = tx.ExecContext(ctx, `DELETE FROM secrets WHERE id = $1`, secret.ID)
		}
		return s.recordSecret(ctx, tx, "secret-deleted", tenant, secret.Name, err)
	})
}

// recordSecret records a change to one, unless it has failed.
func (s *Store) recordSecret(ctx context.Context, tx *sql.Tx, action, tenant, name string, failure error) error {
	if failure != nil {
		return failure
	}
	return s.record(ctx, tx, audit.Event{Kind: audit.KindAccount, Action: action, Tenant: tenant, Subject: name})
}

// Secret returns one of a tenant's.
func (s *Store) Secret(ctx context.Context, tenant, idOrName string) (Secret, error) {
	return findSecret(ctx, s.reads, tenant, idOrName)
}

// SecretValue returns the newest value of one of a tenant's secrets.
func (s *Store) SecretValue(ctx context.Context, tenant, name string) (string, error) {
	var sealed string
	name = storable(strings.ToLower(name))
	err := s.reads.QueryRowContext(ctx, `SELECT sealed FROM secrets WHERE tenant = $1 AND name = $2`, tenant, name).Scan(&sealed)
	if errors.Is(err, sql.ErrNoRows) {
		return "", fail(ErrNotFound, "there is no secret %.128q", name)
	} else if err != nil {
		return "", err
	}
	return s.unseal(ctx, tenant, name, sealed)
}

// Secrets returns a page of a tenant's, by name, and the token of the next if there is one.
func (s *Store) Secrets(ctx context.Context, tenant string, limit int, token string) (page []Secret, next string, err error) {
	if token != "" && !isSecretName(token) {
		return nil, "", errToken()
	}
	page, err = all(ctx, s.reads, scanSecret, selectSecrets+`AND name > $2 ORDER BY name LIMIT $3`, tenant, token, limit+1)
	if len(page) > limit {
		page, next = page[:limit], page[limit-1].Name
	}
	return page, next, err
}

func errToken() error {
	return fail(ErrInvalid, "nextToken is not one that this server gave: list again from the start")
}
