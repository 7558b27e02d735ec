package store

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"database/sql"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/hotcell-sandbox/hotcell/internal/durable"
)

// sealFormat begins the key file and each sealed value: AES-256-GCM, with a random nonce.
const sealFormat = "v1:"

// sealer returns the cipher under the key file. Given a transaction in which there is no
// secret, it makes the file if it is missing.
func (s *Store) sealer(ctx context.Context, tx *sql.Tx) (cipher.AEAD, error) {
	s.sealing.Lock()
	defer s.sealing.Unlock()
	if s.key == nil {
		text, err := os.ReadFile(s.keyFile)
		var used bool
		if errors.Is(err, fs.ErrNotExist) && tx != nil && tx.QueryRowContext(ctx, `SELECT EXISTS (SELECT 1 FROM secrets) OR EXISTS (SELECT 1 FROM kept WHERE body <> '')`).Scan(&used) == nil && !used {
			text = []byte(sealFormat + randomHex(32) + "\n")
			err = durable.Create(s.keyFile, text) // nothing may be sealed under a key that a crash could lose
		}
		digits, known := strings.CutPrefix(strings.TrimSpace(string(text)), sealFormat)
		key, malformed := hex.DecodeString(digits)
		if err == nil && (!known || malformed != nil || len(key) != 32) {
			err = errors.New(s.keyFile + " is damaged, or is a newer hotcell's")
		}
		if err != nil {
			return nil, fmt.Errorf("cannot use the key of the secrets: %w: restore it, or delete every secret", err)
		}
		s.key = key
	}
	block, err := aes.NewCipher(s.key)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}

// place binds a sealed value to its row, so that it cannot be moved to another tenant's.
func place(tenant, name string) []byte { return []byte(tenant + "/" + name) }

func (s *Store) seal(ctx context.Context, tx *sql.Tx, tenant, name, value string) (string, error) {
	sealer, err := s.sealer(ctx, tx)
	if err != nil {
		return "", err
	}
	return sealFormat + base64.StdEncoding.EncodeToString(sealer.Seal(nil, nil, []byte(value), place(tenant, name))), nil
}

func (s *Store) unseal(ctx context.Context, tenant, name, sealed string) (string, error) {
	sealer, err := s.sealer(ctx, nil)
	if err != nil {
		return "", err
	}
	raw, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(sealed, sealFormat))
	if err == nil {
		raw, err = sealer.Open(nil, nil, raw, place(tenant, name))
	}
	if err != nil {
		return "", fmt.Errorf("the secret %s was not sealed with %s: restore that file, or set the secret again", name, s.keyFile)
	}
	return string(raw), nil
}

// Seal returns a value's JSON in a form that only [Store.Unseal] reads, for the same tenant and sandbox.
func (s *Store) Seal(ctx context.Context, tenant, sandbox string, value any) (sealed string, _ error) {
	text, err := json.Marshal(value)
	if err != nil {
		return "", err
	}
	err = s.change(ctx, func(tx *sql.Tx) (err error) {
		sealed, err = s.seal(ctx, tx, tenant, "of sandbox "+sandbox, string(text))
		return err
	})
	return sealed, err
}

// Unseal undoes [Store.Seal].
func (s *Store) Unseal(ctx context.Context, tenant, sandbox, sealed string, value any) error {
	text, err := s.unseal(ctx, tenant, "of sandbox "+sandbox, sealed)
	if err != nil {
		return err
	}
	return json.Unmarshal([]byte(text), value)
}
